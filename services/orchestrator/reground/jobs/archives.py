"""Datasets as archives: unpacking a user's, and zipping an export as it is sent."""

import io
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from reground_core.errors import InputError, LimitError

ARCHIVE_BYTES = 10 * 10**9
UNPACKED_BYTES = 20 * 10**9
MEMBERS = 500_000
DEPTH = 30
PACKED_ALREADY = (".jpg", ".jpeg", ".png", ".webp", ".heic")
UNREADABLE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)
ENCRYPTED = 1


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None
    """None for a folder."""


def unpack(archive: Path, folder: Path) -> None:
    """A zip or tar archive's files and folders. A link, or a path that leaves `folder`, refuses it whole."""
    folder.mkdir()
    free, total = shutil.disk_usage(folder).free, 0
    try:
        for count, member in enumerate(_members(archive), 1):
            total += member.size
            if count > MEMBERS:
                raise LimitError(f"the archive is over the limit of {MEMBERS:,} files")
            if total > UNPACKED_BYTES:
                raise LimitError(f"unpacked, the archive is over the limit of {UNPACKED_BYTES // 10**9} GB")
            if total > free / 2:
                raise LimitError("unpacked, the archive would take over half of the server's free disk space")
            if (place := _place(member.name)) and member.open:
                _write(member.open, folder, place)
    except UnicodeDecodeError:
        raise InputError("the archive's file names are not UTF-8: pack it again with UTF-8 names") from None
    except NotImplementedError:
        raise InputError("the archive's compression, such as Deflate64, cannot be read: pack it as tar") from None
    except UNREADABLE:
        raise InputError("the file is not a whole zip or tar archive") from None


def zipped(folder: Path) -> Iterator[bytes]:
    """A zip archive of what the folder holds, a file at a time."""
    sink = _Sink()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            level = 0 if path.suffix.lower() in PACKED_ALREADY else None
            archive.write(path, path.relative_to(folder), compresslevel=level)
            yield sink.drain()
    yield sink.drain()


class _Sink(io.RawIOBase):
    """It cannot seek, so `zipfile` writes each byte once."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, content: Any) -> int:
        self._parts.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def _members(archive: Path) -> Iterator[_Member]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive, encoding="utf-8", errors="strict") as tar:
            for item in tar:
                _refuse_special(item.name, not (item.isfile() or item.isdir()))
                yield _Member(item.name, item.size, partial(tar.extractfile, item) if item.isfile() else None)
        return
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zip:
        for info in zip.infolist():
            _refuse_special(info.filename, stat.S_ISLNK(info.external_attr >> 16))
            if info.flag_bits & ENCRYPTED:
                raise InputError("the archive has a password: pack it again without one")
            is_folder = info.filename.endswith(("/", "\\"))
            yield _Member(info.filename, info.file_size, None if is_folder else partial(zip.open, info))


def _refuse_special(name: str, is_special: bool) -> None:
    if is_special:
        raise InputError(f"{name!r} in the archive is a link or a device: pack the files themselves")


def _place(name: str) -> PurePosixPath | None:
    """None for what macOS adds to an archive."""
    place = PurePosixPath(name.replace("\\", "/"))
    if place.is_absolute() or ".." in place.parts or any(part[1:2] == ":" for part in place.parts):
        raise InputError(f"{name!r} in the archive lies outside its folder")
    if len(place.parts) > DEPTH:
        raise LimitError(f"the archive is over the limit of {DEPTH} folders within each other")
    return None if "__MACOSX" in place.parts or place.name.startswith("._") else place


def _write(source: Callable[[], IO[bytes]], folder: Path, place: PurePosixPath) -> None:
    try:
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        with source() as content, (folder / place).open("xb") as file:
            shutil.copyfileobj(content, file)
    except FileExistsError:
        raise InputError(f"the archive holds {str(place)!r} twice") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot unpack {str(place)!r}: {getattr(error, 'strerror', None) or error}") from None
