"""Labelled regions for the benchmarks, read as `reground evaluate` reads them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from reground.evaluation.bootstrap import Bootstrap
from reground.evaluation.reports import figures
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


def rate(hits: Sequence[Collection[float]], difference: bool = False) -> str:
    """The mean of per-image lists, in percent, with a 95% interval from resampling the images."""
    mean = Bootstrap(range(len(hits))).ratio(list(map(sum, hits)), list(map(len, hits)))
    return figures.rate({"rate": mean.value, "rate_interval": mean.interval}, "rate", difference)
