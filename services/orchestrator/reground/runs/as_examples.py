"""A reviewed run as examples for another. Only what people decided counts."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reground.examples.example import Example
from reground.runs.evidence_store import evidence_key
from reground.runs.reviews import REMOVED, Reviews
from reground.runs.snapshot import Snapshot, evidence_store
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.regions import Shape


def decided_examples(snapshot: Snapshot, reviews: Reviews) -> Iterator[Example]:
    contents, store = snapshot.contents, evidence_store(snapshot.folder, snapshot.settings)
    decided = (reviews.labels >= 0) | (reviews.labels == REMOVED)
    for image in np.unique(contents.image_of[decided]).tolist():
        boxes_only = snapshot.settings.selection.boxes_only
        keys = {row: evidence_key(contents.keys[row], boxes_only) for row in contents.rows(image) if decided[row]}
        evidence, likeness = store.read(contents.images[image].picture, keys.values()), snapshot.appearance(image)[1]
        for row, key in keys.items():
            label, decision = reviews.labels[row], reviews.standing(row)
            if (own := likeness or (decision.region.likeness if decision else None)) is not None:
                category = None if label == REMOVED else reviews.classes[label]
                yield Example(category, own, evidence[key].vectors, partial(_pixels, snapshot, image, row))


def _pixels(snapshot: Snapshot, image: int, row: int) -> tuple[Photo, Shape]:
    photo, regions = snapshot.photo(image), snapshot.regions(image)
    if row not in regions:
        raise InputError("the region has left the dataset")
    return photo, snapshot.shape(regions[row], photo)
