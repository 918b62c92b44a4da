"""Boxes as rows of x1, y1, x2, y2: their overlaps, their duplicates, and the tiles of a large image."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from reground_core.regions import BoxXYXY, Shape

TILE_OVERLAP = 0.2
# A box this near to a tile's edge, as a share of the tile, is taken to be cut by it.
EDGE = 0.01


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def intersections(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (np.minimum(some[:, None, 2:], others[:, 2:]) - np.maximum(some[:, None, :2], others[:, :2])).clip(0).prod(2)


def overlaps(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union, (some, others)."""
    shared = intersections(some, others)
    return shared / (areas(some)[:, None] + areas(others) - shared).clip(1e-9)


def distinct(boxes: np.ndarray, scores: np.ndarray, overlap: float, most: int) -> np.ndarray:
    """The places of the best boxes, best first, of which none overlaps a better one by more than `overlap`."""
    left, kept = np.argsort(-scores, kind="stable"), list[int]()
    while len(left) and len(kept) < most:
        kept.append(left[0])
        left = left[1:][overlaps(boxes[left[:1]], boxes[left[1:]])[0] <= overlap]
    return np.array(kept, int)


def box_shape(box_xyxy: Sequence[float], image_wh: tuple[int, int]) -> Shape:
    """In whole pixels, inside the image, and never empty."""
    x1, y1 = (min(max(round(box_xyxy[axis]), 0), image_wh[axis] - 1) for axis in (0, 1))
    x2, y2 = (min(max(round(box_xyxy[axis + 2]), low + 1), image_wh[axis]) for axis, low in enumerate((x1, y1)))
    return Shape(box_xyxy=(x1, y1, x2, y2), area=(x2 - x1) * (y2 - y1))


def tiles(image_wh: tuple[int, int], across: int) -> Iterator[BoxXYXY]:
    """Overlapping windows, `across` of them along the longer side."""
    side = math.ceil(max(image_wh) / (across - (across - 1) * TILE_OVERLAP))

    def spans(length: int) -> list[tuple[int, int]]:
        count = 1 + math.ceil(max(length - side, 0) / (side * (1 - TILE_OVERLAP)))
        starts = np.linspace(0, max(length - side, 0), count).round().astype(int).tolist()
        return [(start, min(start + side, length)) for start in starts]

    for (y1, y2), (x1, x2) in itertools.product(spans(image_wh[1]), spans(image_wh[0])):
        yield x1, y1, x2, y2


def whole_in(boxes: np.ndarray, tile: BoxXYXY, image_wh: tuple[int, int]) -> np.ndarray:
    """Which boxes keep clear of those edges of a tile that are not the image's own."""
    margin, edges = EDGE * max(tile[2] - tile[0], tile[3] - tile[1]), np.array(tile)
    return (((boxes - edges) * (1, 1, -1, -1) > margin) | (edges == (0, 0, *image_wh))).all(1)
