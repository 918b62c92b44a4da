"""Uploaded datasets. They lie beside the jobs, where the orchestrator writes and every worker reads."""

import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from reground.jobs.archives import ARCHIVE_BYTES, unpack
from reground.runs.folder import names_in, stamp
from reground_core.errors import InputError, LimitError, UnavailableError
from reground_core.files import appearing, read_text

ID = re.compile(r"[A-Za-z0-9][\w-]{0,40}-[0-9a-f]{8}", re.ASCII)
ABANDONED_SECONDS = 24 * 3600


class NoUploadError(InputError):
    status = 404


@dataclass(frozen=True)
class Uploads:
    runs_dir: Path

    @property
    def root(self) -> Path:
        return self.runs_dir / "uploads"

    def all(self) -> list[str]:
        return sorted(filter(ID.fullmatch, names_in(self.root)))

    def folder(self, id: str) -> Path:
        if not ID.fullmatch(id) or not (self.root / id).is_dir():
            raise NoUploadError(f"there is no upload {id[:60]!r}")
        return self.root / id

    def begin(self, name: str, size: int) -> str:
        """The id of an archive that will come in pieces."""
        if size > ARCHIVE_BYTES:
            raise LimitError(f"the archive is over the limit of {ARCHIVE_BYTES // 10**9} GB")
        stem = "-".join(re.findall(r"[A-Za-z0-9]+", name.partition(".")[0]))[:40] or "dataset"
        id = f"{stem}-{secrets.token_hex(4)}"
        with self._writing():
            self.root.mkdir(parents=True, exist_ok=True)
            for file in self.root.glob("*.part*"):
                if (seen := stamp(file)) and time.time() - seen[1] / 1e9 > ABANDONED_SECONDS:
                    file.unlink(missing_ok=True)
            if 3 * size > shutil.disk_usage(self.root).free:
                raise LimitError("the server has too little free disk space for this archive")
            (self.root / f"{id}.part.size").write_text(str(size))
            (self.root / f"{id}.part").touch()
        return id

    def add(self, id: str, offset: int, piece: bytes) -> None:
        """A piece may be sent again."""
        with self._writing(), self._archive(id) as archive, archive.open("r+b") as file:
            if offset > (size := archive.stat().st_size):
                raise InputError(f"the upload has {size:,} bytes so far, so the next piece starts there")
            if offset + len(piece) > self._announced(id):
                raise LimitError("the archive is larger than it was announced to be")
            file.seek(offset)
            file.write(piece)

    def finish(self, id: str) -> None:
        """The folder appears whole or not at all, and the archive goes either way."""
        with self._writing(), self._archive(id) as archive:
            if (size := archive.stat().st_size) < self._announced(id):
                raise InputError(f"only {size:,} bytes of the archive have come")
            try:
                with appearing(self.root / id) as draft:
                    unpack(archive, draft)
            finally:
                archive.unlink()
                (self.root / f"{id}.part.size").unlink()

    def delete(self, id: str) -> None:
        with self._writing():
            shutil.rmtree(self.folder(id))

    def _announced(self, id: str) -> int:
        return int(read_text(self.root / f"{id}.part.size"))

    @contextmanager
    def _archive(self, id: str) -> Iterator[Path]:
        if not ID.fullmatch(id) or not (archive := self.root / f"{id}.part").is_file():
            raise NoUploadError(f"no upload {id[:60]!r} is under way")
        with FileLock(self.root / f"{id}.part.lock"):
            if not archive.is_file():
                raise NoUploadError(f"the upload {id!r} has ended")
            yield archive

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"cannot write to the runs folder {self.runs_dir}: {error.strerror}") from None
