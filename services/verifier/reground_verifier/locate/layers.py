"""Choosing the layers that Grad-CAM reads, on a train split with boxes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from reground_core.datasets import Entry
from reground_core.errors import InputError
from reground_core.images import load_photo
from reground_verifier.locate.finder import Finder, peak
from reground_verifier.locate.matchers.base import Matcher

MOST_LAYERS = 4

Traced = tuple[Tensor, np.ndarray]
"""A phrase's maps, (layers, rows, columns), and its boxes as fractions of the image, (boxes, 2, 2)."""


@dataclass(frozen=True)
class Choice:
    layers: list[int]
    accuracy: float
    alone: list[float]
    """The accuracy of each layer by itself."""
    phrases: int
    skipped: list[str]


def choose(matcher: Matcher, entries: Iterable[Entry]) -> Choice:
    """The layers that point best alone, as many of them as point best together."""
    depth = range(len(matcher.blocks))
    finder, traced, skipped = Finder(matcher, depth), [], []
    for entry in entries:
        try:
            traced += _trace(finder, entry)
        except InputError as error:
            skipped.append(f"{entry.name}: {error}")
    if not traced:
        raise InputError("; ".join(["the dataset has no phrase with a box and an image", *skipped[:1]]))
    accuracy = partial(_accuracy, traced)
    alone = [accuracy([layer]) for layer in depth]
    ranked = sorted(depth, key=lambda layer: -alone[layer])
    best = max((sorted(ranked[: count + 1]) for count in range(MOST_LAYERS)), key=accuracy)
    return Choice(best, accuracy(best), alone, len(traced), skipped)


def _trace(finder: Finder, entry: Entry) -> list[Traced]:
    if not (
        phrases := [(item.phrase, item.boxes_xyxy) for item in entry.annotations if item.phrase and item.boxes_xyxy]
    ):
        return []
    if entry.path is None:
        raise InputError("the image is missing")
    photo = load_photo(entry.path, entry.declared_wh)
    maps = finder.maps(photo, [text for text, _ in phrases])
    return [
        (each, np.reshape(boxes, (-1, 2, 2)) / photo.size_wh) for each, (_, boxes) in zip(maps, phrases, strict=True)
    ]


def _accuracy(traced: Sequence[Traced], layers: list[int]) -> float:
    points = ((peak(maps[layers].sum(0))[1], boxes) for maps, boxes in traced)
    return float(np.mean([((boxes[:, 0] < point) & (point < boxes[:, 1])).all(1).any() for point, boxes in points]))
