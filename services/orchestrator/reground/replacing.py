"""An `--out` replaces only a file that Reground wrote."""

import os
from pathlib import Path

from reground_core.errors import InputError

START_BYTES = 65_536


def check_replaceable(out: Path, what: str, *marks: bytes) -> None:
    """`marks` are all found near the start of a file of that kind. An empty file has nothing to lose."""
    if not os.path.lexists(out):
        return
    if out.is_file() and not out.is_symlink():
        with out.open("rb") as file:
            start = file.read(START_BYTES)
        if not start or all(mark in start for mark in marks):
            return
    raise InputError(f"{out} exists and is not {what} of Reground's: choose another --out")
