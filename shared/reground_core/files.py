"""Reading users' text files, and writing files that a crash cannot leave half done."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from reground_core.errors import InputError

SCRATCH = ".reground-export-"
CHANGES = ".changes.csv"
"""Added to the name of an export, it names the list of changes beside it."""


def read_text(path: Path) -> str:
    """UTF-8, with or without a BOM, and any line ends."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one, even after a power cut."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with draft.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, and an export overwrites nothing")


@contextmanager
def appearing(out: Path) -> Iterator[Path]:
    """Where to make a file or folder that then becomes `out`, whole or not at all. Nothing is overwritten.

    What a killed process left unfinished in the same folder is cleared first.
    """
    try:
        _clear_abandoned(out.parent)
        refuse_existing(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=SCRATCH, dir=out.parent, ignore_cleanup_errors=True) as scratch,
            FileLock(Path(scratch, "lock")),
        ):
            draft = Path(scratch, "draft", out.name)
            draft.parent.mkdir()
            yield draft
            refuse_existing(out)
            draft.rename(out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None


def _clear_abandoned(folder: Path) -> None:
    # A draft is begun under its lock, and the system frees the lock of a process that dies.
    for draft in folder.glob(f"{SCRATCH}*/draft"):
        with suppress(OSError):
            with FileLock(draft.with_name("lock"), blocking=False):
                shutil.rmtree(draft)
            shutil.rmtree(draft.parent)
