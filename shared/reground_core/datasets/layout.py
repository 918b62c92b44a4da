"""Where an export puts each file. Every place is relative to the export's top."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from reground_core.datasets.base import Dataset, Part
from reground_core.datasets.changes import Changes
from reground_core.images import is_embedded

Images = Literal["link", "copy", "none"]
Rewritten = Iterator[tuple[Path, str | bytes | None]]
"""What a writer gives: a file of the dataset with its new content or None to leave it out, or a new file's place."""


@dataclass
class Layout:
    files: dict[Path, Path] = field(default_factory=dict)
    """For each label or class file, its place."""
    images: dict[Path, Path] = field(default_factory=dict)
    """For each place, the image that goes there."""
    parts: list[Part] = field(default_factory=list)
    """The dataset's parts as they are to be read back."""
    notes: list[str] = field(default_factory=list)


def same_layout(dataset: Dataset, changes: Changes) -> Layout:
    """As the dataset's own. Images from outside it go to `images`."""
    layout = Layout({file: dataset.place(file) for file in dataset.files})
    for entry in dataset.entries:
        if entry.name in changes.skipped:
            layout.files.pop(entry.file or Path(), None)
        elif entry.path and dataset.folder and dataset.images and not is_embedded(entry.path):
            inside = entry.path.is_relative_to(dataset.folder)
            place = dataset.place(entry.path) if inside else "images" / entry.path.relative_to(dataset.images)
            layout.images[place] = entry.path
    for part in dataset.parts:
        class_file = layout.files.get(part.class_file or Path())
        layout.parts.append(replace(part, path=dataset.place(part.path), class_file=class_file))
    return layout


def put(target: Path, content: str | bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.encode() if isinstance(content, str) else content)


def bring(source: Path, target: Path, link: bool) -> None:
    """A hard link costs no space and, unlike a symbolic one, survives moving, zipping and mounting the export."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(target):
        return None
    if link:
        try:
            return os.link(os.path.realpath(source), target)
        except OSError:
            pass  # Another disk, or a file system without links.
    shutil.copyfile(source, target)
    return None
