"""Whole photos with their objects, which teach a finder what is an object and what is background."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from reground_core.datasets import Dataset, Entry
from reground_core.errors import InputError
from reground_core.images import Photo, load_photo
from reground_core.regions import Region, Shape, resolve


@dataclass(frozen=True)
class LabelledPhoto:
    load: Callable[[], tuple[Photo, list[Shape]]]
    """The photo and its objects. It may raise `InputError`."""
    fold: int = 0
    complete: bool = True
    """Whether those are all of its objects, so that the rest is background."""
    rejected: Callable[[], Iterable[Region]] = tuple
    """What a person said is not an object."""


def dataset_photos(dataset: Dataset) -> list[LabelledPhoto]:
    """A folder for each class shows no background, and an image with no region may only be waiting for its labels."""
    return [
        LabelledPhoto(partial(_load, entry), complete=not any(item.crowd for item in entry.annotations))
        for entry in dataset.entries
        if dataset.format != "folders"
        and entry.path
        and any(item.category is not None and not item.crowd for item in entry.annotations)
    ]


def usable_shapes(regions: Iterable[Region], photo: Photo) -> list[Shape]:
    shapes = []
    for region in regions:
        with suppress(InputError):
            shapes.append(resolve(region, photo.size_wh))
    return shapes


def _load(entry: Entry) -> tuple[Photo, list[Shape]]:
    photo = load_photo(entry.path or b"", entry.declared_wh)
    single = (region for region, item in zip(entry.regions(), entry.annotations, strict=True) if not item.crowd)
    return photo, usable_shapes(single, photo)
