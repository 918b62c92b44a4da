"""A `Mark` is one annotation as its file has it: unchecked, and still tied to its place in the parsed file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from reground_core.datasets.base import Corners
from reground_core.errors import InputError
from reground_core.regions import Region, resolve

ELLIPSE_POINTS = 64


@dataclass(slots=True)
class Mark:
    node: Any
    """What a writer changes to give the mark another label."""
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

    def region(self) -> Region:
        """Never raises: broken geometry gives a region that `resolve` refuses, or replaces with its box."""
        if self.box_xyxy is None and self.polygon is None and self.rle is None:
            return Region(box_xyxy=[None] * 4)
        try:
            return Region(box_xyxy=self.box_xyxy, polygon=self.polygon, rle=self.rle)
        except ValidationError:
            return Region(box_xyxy=self.box_xyxy, polygon=[])

    def flaw(self, image_wh: tuple[int, int] | None) -> str | None:
        """What is wrong with the geometry, as far as that shows without drawing it."""
        flaw = self.error or self._mask_flaw(image_wh)
        if self.polygon is None and self.rle is None:
            return flaw or _box_flaw(self.box_xyxy, image_wh)
        return f"{flaw}; its box is used" if flaw and not _box_flaw(self.box_xyxy, image_wh) else flaw

    def measure(self) -> float:
        """The file's own area, or else the mask's, or else the box's."""
        if (own := number(self.area)) and own > 0:
            return own
        try:
            if self.rle is not None:
                height, width = self.rle["size"]
                return resolve(self.region(), (width, height)).area
            if self.polygon and (area := sum(map(_enclosed, self.polygon))) > 0:
                return area
        except (InputError, KeyError, TypeError, ValueError):
            pass
        x1, y1, x2, y2 = corners(self.box_xyxy) or (0, 0, 0, 0)
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    def _mask_flaw(self, image_wh: tuple[int, int] | None) -> str | None:
        try:
            if self.polygon is not None:
                if not any(len(part) >= 6 for part in self.polygon):
                    return "the polygon has fewer than three points"
                if any(len(part) % 2 or not math.isfinite(sum(map(float, part))) for part in self.polygon):
                    return "each point of the polygon needs a finite x and y"
            if self.rle is not None:
                (height, width), counts = self.rle["size"], self.rle["counts"]
                if image_wh and (width, height) != image_wh:
                    return f"the mask has {width}x{height} pixels and the image {image_wh[0]}x{image_wh[1]}"
                if not isinstance(counts, str) and sum(counts) != width * height:
                    return f"the RLE's runs do not add up to its {width * height} pixels"
        except (KeyError, TypeError, ValueError, OverflowError):
            return "the mask is neither a polygon nor RLE"
        return None


def number(value: Any) -> float | None:
    """A finite number, from a number or its text."""
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def size_wh(width: Any, height: Any) -> tuple[int, int] | None:
    """A declared image size. Tools write 0 where they do not know it."""
    width, height = round(number(width) or 0), round(number(height) or 0)
    return (width, height) if width > 0 and height > 0 else None


def corners(values: Any) -> Corners | None:
    """Four finite numbers, if that is what `values` holds."""
    numbers = [number(value) for value in values] if isinstance(values, list | tuple) else []
    match numbers:
        case [float(x1), float(y1), float(x2), float(y2)]:
            return x1, y1, x2, y2
    return None


def xywh_to_xyxy(values: Any) -> Corners | None:
    box = corners(values)
    return box and (box[0], box[1], box[0] + box[2], box[1] + box[3])


def bounds(points: np.ndarray) -> Corners:
    """Of (n, 2) points."""
    (x1, y1), (x2, y2) = points.min(0).tolist(), points.max(0).tolist()
    return x1, y1, x2, y2


def outlined(node: Any, label: Any, parts: Iterable[np.ndarray]) -> Mark:
    """A polygon of (n, 2) parts, with the box around it."""
    parts = list(parts)
    box_xyxy = bounds(np.concatenate(parts)) if any(len(part) >= 3 for part in parts) else None
    return Mark(node, label, box_xyxy, polygon=[part.ravel().tolist() for part in parts])


def ellipse(centre_xy: Any, radii_xy: Any) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS, endpoint=False)
    return np.stack([np.cos(angles), np.sin(angles)], 1) * radii_xy + centre_xy


def pasted(inside: np.ndarray, left: int, top: int, image_wh: tuple[int, int]) -> dict[str, Any]:
    """The RLE of the whole image, for a mask that covers only a part of it."""
    width, height = image_wh
    columns, rows = np.nonzero(inside.T)
    columns, rows = columns + left, rows + top
    places = (columns * height + rows)[(columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)]
    starts, ends = places[np.diff(places, prepend=-2) > 1], places[np.diff(places, append=-1) != 1] + 1
    edges = np.stack([starts, ends], 1).ravel()
    return {"size": [height, width], "counts": np.diff(edges, prepend=0, append=width * height).tolist()}


def _enclosed(part: Any) -> float:
    x, y = np.array(part, float).reshape(-1, 2).T
    return number(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2) or 0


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
