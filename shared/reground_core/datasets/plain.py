"""Regions and images in no format: what a writer makes records of, when it converts, adds or moves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from reground_core.datasets.base import Corners, Entry, Part
from reground_core.datasets.folders import SPLITS
from reground_core.datasets.geometry import corners, enclosed, rectangle
from reground_core.datasets.outlines import joined, traced
from reground_core.errors import InputError
from reground_core.images import read_header
from reground_core.regions import Region, Shape, polygon_parts, resolve

# How far a box's side may move, in pixels, when a mask becomes an outline or a number is rounded.
TOLERANCE = 2


@dataclass
class PlainRegion:
    box_xyxy: Corners
    area: float
    polygon: Sequence[np.ndarray] = ()
    """Parts of (n, 2) points."""
    mask: Shape | None = None
    """For a bitmap, and for a polygon of several parts."""
    id: int | str | None = None
    category: int | None = None
    """An index into the names of the `Changes`."""
    crowd: bool = False
    confidence: float | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def outline(self) -> np.ndarray:
        """As one polygon of (n, 2) points, for formats that have neither bitmaps nor parts."""
        parts = self.polygon or (traced(self.mask) if self.mask else [rectangle(*self.box_xyxy)])
        return joined(parts)

    def bitmap(self, size_wh: tuple[int, int]) -> np.ndarray:
        """Booleans of the whole image."""
        polygon = [part.ravel().tolist() for part in self.polygon] or None
        shape = self.mask or resolve(Region(box_xyxy=self.box_xyxy, polygon=polygon), size_wh)
        x1, y1, x2, y2 = shape.box_xyxy
        return np.pad(shape.mask(), [(y1, size_wh[1] - y2), (x1, size_wh[0] - x2)])


@dataclass
class PlainImage:
    entry: Entry
    name: str
    size_wh: tuple[int, int]
    saved_again: bool
    regions: list[PlainRegion]


@dataclass
class Created:
    """Places are relative to the export's top."""

    files: dict[Path, str] = field(default_factory=dict)
    images: dict[Path, PlainImage] = field(default_factory=dict)
    parts: list[tuple[Part, Sequence[PlainImage]]] = field(default_factory=list)
    """What to read back, each with its images in the order in which they will be read."""
    notes: list[str] = field(default_factory=list)

    def place(self, folder: Path, name: str, image: PlainImage) -> str:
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


def size_of(entry: Entry) -> tuple[int, int]:
    """Of the pixels that the entry's regions refer to."""
    if entry.declared_wh:
        return entry.declared_wh
    if entry.path is None:
        raise InputError("the image file is missing")
    return read_header(entry.path).upright_wh


def plain_region(region: Region, size_wh: tuple[int, int]) -> PlainRegion:
    """A box or a polygon keeps its fractions of a pixel."""
    shape = resolve(region, size_wh)
    if shape.counts is not None and region.polygon is None:
        return PlainRegion(shape.box_xyxy, shape.area, mask=shape)
    parts = [] if shape.counts is None else polygon_parts(region.polygon or ())
    points = np.concatenate(parts) if parts else np.reshape(corners(region.box_xyxy) or shape.box_xyxy, (2, 2))
    x1, y1, x2, y2 = np.clip([points.min(0), points.max(0)], 0, size_wh).ravel().tolist()
    x1, y1, x2, y2 = (x1, y1, x2, y2) if x2 > x1 and y2 > y1 else shape.box_xyxy
    area = sum(enclosed(part.ravel()) for part in parts) or (x2 - x1) * (y2 - y1)
    return PlainRegion((x1, y1, x2, y2), area, parts, shape if len(parts) > 1 else None)


def moved(region: PlainRegion, box_xyxy: Sequence[float], size_wh: tuple[int, int]) -> PlainRegion:
    """The region in another box, with its outline or mask scaled to fit."""
    target = Region(box_xyxy=box_xyxy)
    new = plain_region(target, size_wh)
    if region.polygon:
        (start, end), (new_start, new_end) = (np.reshape(item.box_xyxy, (2, 2)) for item in (region, new))
        scale = (new_end - new_start) / (end - start)
        parts = [((part - start) * scale + new_start).round(2).ravel().tolist() for part in region.polygon]
        return plain_region(Region(polygon=parts), size_wh)
    if region.mask:
        frame = resolve(target, size_wh)
        # Averaged, so that no thin edge is lost in shrinking.
        scaled = Image.fromarray(region.mask.mask()).convert("F").resize(frame.size_wh, Image.Resampling.BOX)
        shape = Shape.from_mask(np.asarray(scaled) > 0, *frame.box_xyxy[:2])
        return PlainRegion(shape.box_xyxy, shape.area, mask=shape)
    return new


def lies_at(region: Region, box_xyxy: Corners, size_wh: tuple[int, int]) -> bool:
    """Whether a region that was read back is where it was meant to be."""
    found = np.clip(corners(region.box_xyxy) or resolve(region, size_wh).box_xyxy, 0, size_wh * 2)
    return bool(np.abs(found - box_xyxy).max() <= TOLERANCE)


def by_split(images: Sequence[PlainImage]) -> dict[str, list[PlainImage]]:
    """Whatever is neither `val` nor `test` is `train`."""
    splits = defaultdict(list)
    for image in images:
        splits[image.entry.split if image.entry.split in SPLITS else "train"].append(image)
    return {split: splits[split] for split in SPLITS if split in splits}
