"""Reading users' text files, and writing files that a crash cannot leave half done."""

import os
import uuid
from pathlib import Path

from reground_core.errors import InputError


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
