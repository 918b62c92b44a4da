"""From labelled photos to what a head is trained on: the scale, the views, and each patch's target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from reground_agent.finding.boxes import areas
from reground_agent.finding.dense import centres, grid_shape
from reground_agent.finding.lesson import MOST_SIDE
from reground_core.errors import InputError
from reground_core.finding import TeachingPhoto

# The median object gets WANTED patches a side, within the usual grids. A grid grows past them to give it LEAST.
WANTED, LEAST, USUAL_SIDES = 4, 2.5, (32, 60)
# The scale of each view of a photo, and whether it is mirrored. All photos get the first before any gets the second.
VIEWS = ((1, False), (0.6, False), (1, True))
MOST_PATCHES = 80_000
# In radii of the ellipse that fills a box.
CENTRE, NEAR = 0.6, 1.8
# Of a batch: patches at the centres of objects, patches around them and in rejected boxes, and any patch.
SHARES = (0.25, 0.35, 0.4)


@dataclass(frozen=True)
class View:
    source: TeachingPhoto
    side: int
    mirrored: bool

    def pixels(self) -> Image.Image:
        return ImageOps.mirror(self.source.photo.pixels) if self.mirrored else self.source.photo.pixels

    @property
    def shape(self) -> tuple[int, int]:
        return grid_shape(self.source.photo.size_wh, self.side)

    def in_patches(self, boxes: Sequence[Sequence[int]]) -> np.ndarray:
        shares = np.reshape(boxes, (-1, 4)) / (self.source.photo.size_wh * 2)
        if self.mirrored:
            shares[:, [0, 2]] = 1 - shares[:, [2, 0]]
        return (shares * (self.shape[::-1] * 2)).astype(np.float32)


class Targets(NamedTuple):
    """A row for each patch."""

    boxes: np.ndarray
    """The nearest object's, from the patch's centre."""
    distances: np.ndarray
    """From that object's centre."""
    kinds: np.ndarray
    """How much it counts toward each of `SHARES`. Every object counts the same, whatever its size."""


def choose_scale(photos: Sequence[TeachingPhoto]) -> tuple[int, float]:
    """The patches along a photo's longer side, and along the median object's."""
    sizes = [areas(np.reshape(one.objects, (-1, 4))).clip(1) ** 0.5 / max(one.photo.size_wh) for one in photos]
    if not sum(map(len, sizes)):
        raise InputError("the photos have no object to learn from")
    median = float(np.median(np.concatenate(sizes)))
    side = round(min(max(np.clip(WANTED / median, *USUAL_SIDES), LEAST / median), MOST_SIDE))
    return side, median * side


def choose_views(photos: Sequence[TeachingPhoto], side: int) -> Iterator[View]:
    patches = 0
    for view in (View(one, round(side * scale), mirrored) for scale, mirrored in VIEWS for one in photos):
        yield view
        if (patches := patches + view.shape[0] * view.shape[1]) >= MOST_PATCHES:
            return


def targets(view: View) -> Targets:
    points = centres(*view.shape)
    boxes, distances, owners = _nearest(points, view.in_patches(view.source.objects))
    _, from_rejected, rejected = _nearest(points, view.in_patches(view.source.rejected))
    # Where objects may be unlabelled, only what lies in a box is known.
    near = distances < (NEAR if view.source.complete else 1)
    hard = _shared_out(near, owners) + _shared_out(from_rejected < CENTRE, rejected)
    kinds = _shared_out(distances < CENTRE, owners), hard, np.full(len(points), view.source.complete)
    return Targets(boxes - np.tile(points, 2), distances, np.stack(kinds, 1))


def _nearest(points: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point the nearest box, its distance and its place. Even the smallest has a patch at its centre."""
    distances, owners = np.full(len(points), 1e3, np.float32), np.zeros(len(points), int)
    for place, box in enumerate(boxes):
        radii = ((box[2:] - box[:2]) / 2).clip(0.75 / CENTRE)
        own = np.linalg.norm((points - (box[:2] + box[2:]) / 2) / radii, axis=1)
        owners[own < distances], distances = place, np.minimum(own, distances)
    return boxes[owners] if len(boxes) else np.zeros((len(points), 4), np.float32), distances, owners


def _shared_out(chosen: np.ndarray, owners: np.ndarray) -> np.ndarray:
    return chosen / np.bincount(owners, chosen).clip(1)[owners]
