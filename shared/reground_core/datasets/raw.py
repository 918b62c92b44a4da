"""Regions and images as their file has them: unchecked, and still tied to their place in the parsed file."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from reground_core.datasets.geometry import bounds, corners, enclosed, number
from reground_core.errors import InputError
from reground_core.regions import Region, resolve


@dataclass(slots=True)
class RawRegion:
    node: Any
    """What a writer changes to give the region another label."""
    label: Any
    box_xyxy: Sequence[float | None] | None = None
    polygon: Any = None
    """A list of parts, each [x, y, x, y, ...]."""
    rle: Any = None
    id: Any = None
    area: Any = None
    crowd: bool = False
    error: str | None = None
    """What the reader found wrong with the geometry."""
    mask: Callable[[], np.ndarray] | None = None
    """Loads a bitmap of the whole image, where that is too slow to do on opening."""

    def region(self) -> Region:
        """Never raises: broken geometry gives a region that `resolve` refuses, or replaces with its box."""
        if self.mask:
            try:
                return Region(box_xyxy=self.box_xyxy, rle=Region.from_mask(self.mask()).rle)
            except InputError:
                return Region(box_xyxy=self.box_xyxy, rle={"size": [0, 0], "counts": []})
        if self.box_xyxy is None and self.polygon is None and self.rle is None:
            return Region(box_xyxy=[None] * 4)
        try:
            return Region(box_xyxy=self.box_xyxy, polygon=self.polygon, rle=self.rle)
        except ValidationError:
            return Region(box_xyxy=self.box_xyxy, polygon=[])

    def flaw(self, image_wh: tuple[int, int] | None) -> str | None:
        """What is wrong with the geometry, as far as that shows without drawing it."""
        if self.polygon is None and self.rle is None:
            return self.error or (None if self.mask else _box_flaw(self.box_xyxy, image_wh))
        flaw = self.error or self._mask_flaw(image_wh)
        return f"{flaw}; its box is used" if flaw and not _box_flaw(self.box_xyxy, image_wh) else flaw

    def measure(self) -> float:
        """The file's own area, or else the mask's, or else the box's."""
        if self.area is not None and (own := number(self.area)) and own > 0:
            return own
        try:
            if self.rle is not None:
                height, width = self.rle["size"]
                return resolve(self.region(), (width, height)).area
            if self.polygon and (area := sum(map(enclosed, self.polygon))) > 0:
                return area
        except InputError, KeyError, TypeError, ValueError:
            pass
        x1, y1, x2, y2 = corners(self.box_xyxy) or (0, 0, 0, 0)
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    def _mask_flaw(self, image_wh: tuple[int, int] | None) -> str | None:
        try:
            if self.polygon is not None:
                if max(map(len, self.polygon), default=0) < 6:
                    return "the polygon has fewer than three points"
                for part in self.polygon:
                    if len(part) % 2 or not math.isfinite(sum(map(float, part))):
                        return "each point of the polygon needs a finite x and y"
            if self.rle is not None:
                (height, width), counts = self.rle["size"], self.rle["counts"]
                if image_wh and (width, height) != image_wh:
                    return f"the mask has {width}x{height} pixels and the image {image_wh[0]}x{image_wh[1]}"
                if not isinstance(counts, str) and sum(counts) != width * height:
                    return f"the RLE's runs do not add up to its {width * height} pixels"
        except KeyError, TypeError, ValueError, OverflowError:
            return "the mask is neither a polygon nor RLE"
        return None


@dataclass(slots=True)
class RawImage:
    """What a file says about one image."""

    regions: Sequence[RawRegion]
    name: str = ""
    declared_wh: tuple[int, int] | None = None
    id: Any = None
    notes: Sequence[str] = ()
    node: Any = None
    subset: str | None = None
    fractions: bool = False
    """The coordinates were fractions of the upright image, so EXIF leaves nothing in doubt."""
    mask_wh: tuple[int, int] | None = None
    """The size of masks that are not loaded yet."""
    embedded: bool = False

    def geometry(self) -> list[Region]:
        return [raw.region() for raw in self.regions]


def outlined(node: Any, label: Any, parts: Iterable[np.ndarray]) -> RawRegion:
    """A polygon of (n, 2) parts, with the box around it."""
    parts = list(parts)
    box_xyxy = bounds(np.concatenate(parts)) if any(len(part) >= 3 for part in parts) else None
    return RawRegion(node, label, box_xyxy, polygon=[part.ravel().tolist() for part in parts])


def _box_flaw(box_xyxy: Any, image_wh: tuple[int, int] | None) -> str | None:
    box = corners(box_xyxy)
    if box is None:
        return "the box is not four numbers"
    x1, y1, x2, y2 = box
    if x2 < x1 or y2 < y1:
        return "the box has a negative width or height"
    if image_wh and (x1 >= image_wh[0] or y1 >= image_wh[1] or x2 < 0 or y2 < 0):
        return f"the box lies outside the {image_wh[0]}x{image_wh[1]} image"
    return None
