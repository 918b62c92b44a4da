"""Labelled regions for the benchmarks, read as `reground evaluate` reads them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reground_core.datasets import open_dataset
from reground_core.images import Photo, load_photo
from reground_core.regions import Region
from reground_core.vocabulary import Vocabulary

MIN_AREA = 1024


@dataclass(frozen=True)
class Sample:
    photo: Photo
    regions: list[Region]
    truths: list[int]
    vocabulary: Vocabulary


def samples(path: Path, limit: int | None = None, images: Path | None = None) -> Iterator[Sample]:
    """The first `limit` images, with their regions of at least `MIN_AREA` pixels, crowds left out."""
    dataset = open_dataset(path, images)
    assert dataset.vocabulary is not None
    for entry in list(dataset.entries)[:limit]:
        kept = [
            (region, annotation.category)
            for annotation, region in zip(entry.annotations, entry.regions(), strict=True)
            if annotation.area >= MIN_AREA and not annotation.crowd and annotation.category is not None
        ]
        if kept and entry.path:
            photo = load_photo(entry.path, entry.declared_wh)
            yield Sample(photo, [region for region, _ in kept], [truth for _, truth in kept], dataset.vocabulary)


def rate(hits: Sequence[Collection[float]]) -> str:
    """The mean of per-image lists, in percent, with a 95% interval from resampling the images."""
    sums, counts = np.array([(sum(image), len(image)) for image in hits]).T
    picks = np.random.default_rng(0).integers(len(hits), size=(2000, len(hits)))
    low, high = 100 * np.percentile(sums[picks].sum(1) / np.maximum(counts[picks].sum(1), 1), [2.5, 97.5])
    return f"{100 * sums.sum() / counts.sum():.1f} ({low:.1f} to {high:.1f})"
