"""Any labelled dataset as a phrase dataset, with its class names as the phrases."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from reground_core.datasets.base import Annotation, Corners, Dataset, Entry, LazyAnnotations
from reground_core.datasets.geometry import corners
from reground_core.datasets.phrases.base import phrase, regions
from reground_core.errors import InputError
from reground_core.regions import Region, resolve
from reground_core.vocabulary import Vocabulary


def class_phrases(dataset: Dataset, min_area: float = 0) -> Dataset:
    """One phrase for each class in an image, with the boxes of its instances of `min_area` or more, less crowds."""
    if (vocabulary := dataset.vocabulary) is None:
        raise InputError(f"{dataset.path} has no class names to use as phrases")

    def converted(entry: Entry) -> Entry:
        phrases = LazyAnnotations(partial(_phrases, entry, vocabulary, min_area))

        def load() -> list[Region]:
            if not all(item.boxes_xyxy for item in phrases):
                entry.regions()  # Raises the cause, if the whole image's geometry is unreadable.
            return regions(phrases)

        return replace(entry, annotations=phrases, regions=load)

    entries = [converted(entry) for entry in dataset.entries]
    return replace(dataset, format=f"{dataset.format}-phrases", entries=entries, vocabulary=None)


def _phrases(entry: Entry, vocabulary: Vocabulary, min_area: float) -> list[Annotation]:
    try:
        boxes = [_box(region, entry.declared_wh) for region in entry.regions()]
    except InputError:
        boxes = [None] * len(entry.annotations)
    classes = defaultdict(list)
    for annotation, box in zip(entry.annotations, boxes, strict=True):
        if annotation.category is not None and not annotation.crowd and annotation.area >= min_area:
            classes[annotation.category].append(box)
    return [
        phrase(index, vocabulary[index].wordings[0], [box for box in found if box], index)
        for index, found in classes.items()
    ]


def _box(region: Region, image_wh: tuple[int, int] | None) -> Corners | None:
    try:
        return corners(region.box_xyxy) or (image_wh and corners(resolve(region, image_wh).box_xyxy))
    except InputError:
        return None
