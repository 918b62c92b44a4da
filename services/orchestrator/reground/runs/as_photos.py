"""A reviewed run as photos that teach a finder."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reground.examples.photos import LabelledPhoto, usable_shapes
from reground.runs.reviews import REMOVED, Reviews
from reground.runs.snapshot import Snapshot
from reground_core.images import Photo
from reground_core.regions import Region, Shape


def decided_photos(snapshot: Snapshot, reviews: Reviews) -> Iterator[LabelledPhoto]:
    """The photos that have a decision. One is complete if each of its regions is decided or came with a label."""
    removed, named = reviews.labels == REMOVED, reviews.labels >= 0
    objects = (named | (snapshot.given >= 0)) & ~removed
    for image in np.unique(snapshot.contents.image_of[named | removed]).tolist():
        rows = np.array(snapshot.contents.rows(image))
        yield LabelledPhoto(
            partial(_load, snapshot, image, rows[objects[rows]]),
            complete=bool((objects[rows] | removed[rows]).all()),
            rejected=partial(_regions, snapshot, image, rows[removed[rows]]),
        )


def _load(snapshot: Snapshot, image: int, rows: np.ndarray) -> tuple[Photo, list[Shape]]:
    photo = snapshot.photo(image)
    return photo, usable_shapes(_regions(snapshot, image, rows), photo)


def _regions(snapshot: Snapshot, image: int, rows: np.ndarray) -> list[Region]:
    regions = snapshot.regions(image)
    return [regions[row] for row in rows.tolist() if row in regions]
