"""What the phrase readers share."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from reground_core.datasets.base import Annotation, Corners, Entry
from reground_core.datasets.builder import Builder, Unique
from reground_core.datasets.geometry import rectangle
from reground_core.datasets.raw import outlined
from reground_core.errors import InputError
from reground_core.regions import Region


def phrase(id: int | str, text: str, boxes_xyxy: Sequence[Corners], entity: object = None) -> Annotation:
    area = sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in boxes_xyxy)
    entity = None if entity is None else str(entity)
    return Annotation(id, area, phrase=text.strip(), entity=entity, boxes_xyxy=tuple(boxes_xyxy))


def regions(phrases: Iterable[Annotation]) -> list[Region]:
    """For each phrase, the union of its boxes."""
    return [_union(item.boxes_xyxy) for item in phrases]


def add(
    builder: Builder,
    image_name: str,
    image: Path | None,
    phrases: Iterable[Annotation],
    declared_wh: tuple[int, int] | None = None,
    id: int | str | None = None,
) -> None:
    unique = Unique()
    phrases = [replace(item, id=unique(item.id)) for item in phrases]
    name = builder.name_image(image_name, image)
    builder.entries.append(Entry(name, image, phrases, partial(regions, phrases), declared_wh, id))


def check_split(split: str | None, splits: Collection[str], path: Path) -> None:
    """Train and test are never pooled by accident."""
    listed = ", ".join(sorted(splits))
    if split is None and len(splits) > 1:
        raise InputError(f"{path} has several splits; choose one with --split: {listed}")
    if split is not None and split not in splits:
        raise InputError(f"{path} has no split {split!r}; it has {listed or 'none'}")


def _union(boxes_xyxy: Sequence[Corners]) -> Region:
    if len(boxes_xyxy) == 1:
        return Region(box_xyxy=boxes_xyxy[0])
    return outlined(None, None, [rectangle(*box) for box in boxes_xyxy]).region()
