"""Writing a user's dataset back with other labels."""

import os
import shutil
import tempfile
from pathlib import Path

from reground_core.datasets.base import Dataset
from reground_core.datasets.changes import Changes, Labels
from reground_core.datasets.discovery import FORMATS, Location, open_dataset
from reground_core.datasets.documents import expecting
from reground_core.datasets.folders import absolute
from reground_core.errors import InputError


def write_dataset(dataset: Dataset, labels: Labels, out: Location) -> None:
    """Copy the annotation files to `out` with only these labels changed. It appears whole or not at all.

    `out` becomes a folder in the dataset's layout, or the file itself where the dataset is one file with that suffix.
    """
    out = absolute(out)
    write = getattr(FORMATS.get(dataset.format), "write", None)
    if write is None:
        raise InputError(f"{dataset.format} has no label for each region that could be rewritten: export to .jsonl")
    _check_target(dataset, out)
    changes = Changes(dataset, labels)
    one_file = list(dataset.files) == [dataset.path] and out.suffix.lower() == dataset.path.suffix.lower()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as scratch:
            draft = Path(scratch, out.name)
            targets = {file: draft if one_file else draft / dataset.place(file) for file in dataset.files}
            for folder in {target.parent for target in targets.values()}:
                folder.mkdir(parents=True, exist_ok=True)
            with expecting(dataset.format, dataset.path):
                for file, text in write(dataset, changes):
                    targets.pop(file).write_bytes(text.encode())
            for file, target in targets.items():
                shutil.copyfile(file, target)
            _check_result(dataset, draft)
            _check_target(dataset, out)
            draft.rename(out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None


def _check_target(dataset: Dataset, out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} exists already, and an export overwrites nothing")
    folders = {dataset.path, *(file.parent for _, file in dataset.labelled())}
    real = Path(os.path.realpath(out))
    for folder in sorted(folders):
        if real.is_relative_to(folder.resolve()):
            raise InputError(f"{out} lies inside the dataset's label folder {folder}: choose a place outside it")


def _check_result(dataset: Dataset, draft: Path) -> None:
    """A name can be too long for a class list, or hold a character that the format cannot."""
    try:
        result = open_dataset(draft, dataset.images, format=dataset.format)
    except InputError as error:
        raise InputError(f"the new labels do not fit the {dataset.format} format: {error}") from None
    if len(result.entries) != len(dataset.entries):
        raise InputError(f"a new label holds a character that the {dataset.format} format cannot")
