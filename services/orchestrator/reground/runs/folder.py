"""The run folder as a place: whose it is, who works on it, and reading its own files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from reground_core.errors import InputError, explain
from reground_core.files import read_text

SETTINGS = "run.json"
# What a folder may hold before it is a run: locks, drafts, and the state of the job that will make it.
EARLY = re.compile(r"\..*(lock|tmp)|\.DS_Store|job([.-].*)?")


def is_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


def check_free(folder: Path, mark: str = SETTINGS) -> None:
    """Refuse a folder that holds something else. `mark` is the file that shows it to be ours."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run is a folder")
    if not all(map(EARLY.fullmatch, names_in(folder))) and not (folder / mark).is_file():
        raise InputError(f"{folder} is not empty and is not a {Path(mark).stem}: choose another --out")


@contextmanager
def exclusively(folder: Path, mark: str = SETTINGS) -> Iterator[None]:
    """For a command that does a whole run. The lock goes with its process, however that ends."""
    check_free(folder, mark)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another command is working on {folder}") from None
    with held:
        yield


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def stamp(path: Path | str) -> tuple[int, int] | None:
    """It changes when a file is written, or a folder gains or loses an entry."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns


def load[Model: BaseModel](file: Path, kind: type[Model], remedy: str = "") -> Model:
    try:
        return kind.model_validate_json(read_text(file))
    except ValidationError as error:
        raise InputError(f"{file} is damaged: {explain(error)}{remedy and f'; {remedy}'}") from None
