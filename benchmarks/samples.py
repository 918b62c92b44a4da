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
IMAGE_LISTS = Path(__file__).parent / "images"
# What is reported on, within a folder of datasets. Each has a list of its images in `IMAGE_LISTS`.
VALIDATION = {
    "coco-masks": "coco-panoptic/annotations/panoptic_val2017.json",
    "coco-boxes": "coco-instances/annotations/instances_val2017.json",
    "ade20k": "ade20k",
    "aquarium": "domains/aquarium/val.json",
    "chess": "domains/chess/val.json",
    "blood": "domains/blood/val.json",
}


@dataclass(frozen=True)
class Sample:
    name: str
    photo: Photo
    regions: list[Region]
    truths: list[int]
    vocabulary: Vocabulary


def samples(
    path: Path, limit: int | None = None, names: Collection[str] | None = None, small: bool = False
) -> Iterator[Sample]:
    """The first `limit` images, or those in `names`, less crowds. Regions reach `MIN_AREA` or, if `small`, do not."""
    dataset = open_dataset(path)
    assert dataset.vocabulary is not None
    for entry in [entry for entry in dataset.entries if names is None or entry.name in names][:limit]:
        kept = [
            (region, annotation.category)
            for annotation, region in zip(entry.annotations, entry.regions(), strict=True)
            if (annotation.area < MIN_AREA) == small and not annotation.crowd and annotation.category is not None
        ]
        if kept and entry.path:
            photo = load_photo(entry.path, entry.declared_wh)
            yield Sample(
                entry.name, photo, [region for region, _ in kept], [truth for _, truth in kept], dataset.vocabulary
            )


def validation(data: Path, name: str, limit: int | None = None, small: bool = False) -> Iterator[Sample]:
    return samples(data / VALIDATION[name], limit, (IMAGE_LISTS / f"{name}.txt").read_text().splitlines(), small)


def rate(hits: Sequence[Collection[float]], difference: bool = False) -> str:
    """The mean of per-image lists, in percent, with a 95% interval from resampling the images."""
    mean = Bootstrap(range(len(hits))).ratio(list(map(sum, hits)), list(map(len, hits)))
    return figures.rate({"rate": mean.value, "rate_interval": mean.interval}, "rate", difference)
