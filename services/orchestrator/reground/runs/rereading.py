"""Reading a dataset that has changed since its run's last command. A large one is read once, whoever asks."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from reground.runs.contents import Contents, read_contents
from reground.runs.folder import load
from reground.runs.snapshot import LazySource
from reground_core.errors import InputError
from reground_core.files import write_atomically

SINCE = "contents.since.json"
WORTH_KEEPING = 5000


class _Reading(BaseModel):
    follows: str
    contents: Contents


def read_since(folder: Path, source: LazySource, earlier: Contents) -> Contents:
    """`contents.json` is left to the commands, which count what was kept, added and dropped against it."""
    with suppress(InputError):
        kept = load(folder / SINCE, _Reading)
        if kept.follows == earlier.basis and kept.contents.is_current(source.address):
            return kept.contents
    contents = read_contents(source(), earlier)
    if len(contents) >= WORTH_KEEPING:
        with suppress(OSError):
            write_atomically(folder / SINCE, _Reading(follows=earlier.basis, contents=contents).model_dump_json())
    return contents
