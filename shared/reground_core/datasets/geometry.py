"""From the ways in which files give a shape to boxes, outlines and RLE."""

import math
from typing import Any

import numpy as np

from reground_core.datasets.base import Corners

ELLIPSE_POINTS = 64


def number(value: Any) -> float | None:
    """A finite number, from a number or its text."""
    try:
        return value if math.isfinite(value := float(value)) else None
    except TypeError, ValueError, OverflowError:
        return None


def decimal(pixels: float) -> str:
    """To a hundredth, and a whole number without a point, which some readers insist on."""
    return f"{pixels:.2f}".rstrip("0").rstrip(".")


def size_wh(width: Any, height: Any) -> tuple[int, int] | None:
    """A declared image size. Tools write 0 where they do not know it."""
    width, height = round(number(width) or 0), round(number(height) or 0)
    return (width, height) if width > 0 and height > 0 else None


def corners(values: Any) -> Corners | None:
    """Four finite numbers, if that is what `values` holds."""
    if not isinstance(values, (list, tuple)):
        return None
    try:
        x1, y1, x2, y2 = map(float, values)
    except TypeError, ValueError, OverflowError:
        return None
    return (x1, y1, x2, y2) if math.isfinite(x1 + y1 + x2 + y2) else None


def xywh_to_xyxy(values: Any) -> Corners | None:
    box = corners(values)
    return box and (box[0], box[1], box[0] + box[2], box[1] + box[3])


def bounds(points: np.ndarray) -> Corners:
    """Of (n, 2) points."""
    (x1, y1), (x2, y2) = points.min(0).tolist(), points.max(0).tolist()
    return x1, y1, x2, y2


def rectangle(x1: float, y1: float, x2: float, y2: float) -> np.ndarray:
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], float)


def ellipse(centre_xy: Any, radii_xy: Any) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS, endpoint=False)
    return np.stack([np.cos(angles), np.sin(angles)], 1) * radii_xy + centre_xy


def rotated(points: np.ndarray, degrees: float, pivot_xy: Any = None) -> np.ndarray:
    """Clockwise on the screen, about the points' centre unless a pivot is given."""
    pivot_xy = points.mean(0) if pivot_xy is None else pivot_xy
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return ((points - pivot_xy) @ [[cos, sin], [-sin, cos]] + pivot_xy).round(2)


def enclosed(part: Any) -> float:
    """The area within [x, y, x, y, ...]."""
    xs, ys = list(map(float, part[::2])), list(map(float, part[1::2]))
    pairs = zip(xs, ys, xs[1:] + xs[:1], ys[1:] + ys[:1], strict=True)
    return number(abs(sum(x1 * y2 - x2 * y1 for x1, y1, x2, y2 in pairs)) / 2) or 0


def pasted(inside: np.ndarray, left: int, top: int, image_wh: tuple[int, int]) -> dict[str, Any]:
    """The RLE of the whole image, for a mask that covers only a part of it."""
    width, height = image_wh
    columns, rows = np.nonzero(inside.T)
    columns, rows = columns + left, rows + top
    places = (columns * height + rows)[(columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)]
    starts, ends = places[np.diff(places, prepend=-2) > 1], places[np.diff(places, append=-1) != 1] + 1
    edges = np.stack([starts, ends], 1).ravel()
    return {"size": [height, width], "counts": np.diff(edges, prepend=0, append=width * height).tolist()}
