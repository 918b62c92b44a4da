"""What a conversion hands to a format's `create`, and what it gets back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from reground_core.datasets.base import Corners, Entry, Part
from reground_core.datasets.folders import SPLITS
from reground_core.regions import Shape


@dataclass
class NewRegion:
    box_xyxy: Corners
    area: float
    polygon: Sequence[np.ndarray] = ()
    """Parts of (n, 2) points."""
    mask: Shape | None = None
    """For a bitmap, and for a polygon of several parts."""
    id: int | str = 0
    category: int | None = None
    """An index into the names of the `Changes`."""
    crowd: bool = False
    confidence: float | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class NewImage:
    entry: Entry
    name: str
    size_wh: tuple[int, int]
    saved_again: bool
    regions: list[NewRegion]


@dataclass
class Created:
    """Places are relative to the export's top."""

    files: dict[Path, str] = field(default_factory=dict)
    images: dict[Path, NewImage] = field(default_factory=dict)
    parts: list[tuple[Part, Sequence[NewImage]]] = field(default_factory=list)
    """What to read back, each with its images in the order in which they will be read."""
    notes: list[str] = field(default_factory=list)

    def place(self, folder: Path, name: str, image: NewImage) -> str:
        """Give the image a place in the folder, under a stem that no other has even where case does not count."""
        wanted = PurePosixPath(name)
        stem = wanted.stem.lstrip(".") or "image"
        self._stems[key := (folder, wanted.with_name(stem).as_posix().lower())] += 1
        if self._stems[key] > 1:
            return self.place(folder, str(wanted.with_name(f"{stem}-{self._stems[key]}{wanted.suffix}")), image)
        name = str(wanted.with_name(stem + wanted.suffix))
        self.images[folder / name] = image
        return name

    def __post_init__(self) -> None:
        self._stems: dict[tuple[Path, str], int] = defaultdict(int)


def by_split(images: Sequence[NewImage]) -> dict[str, list[NewImage]]:
    """Whatever is neither `val` nor `test` is `train`."""
    splits = defaultdict(list)
    for image in images:
        splits[image.entry.split if image.entry.split in SPLITS else "train"].append(image)
    return {split: splits[split] for split in SPLITS if split in splits}
