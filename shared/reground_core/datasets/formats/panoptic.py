"""COCO panoptic: a JSON file, and beside it a folder of PNGs whose colours are segment ids."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder, Sheet, key_of
from reground_core.datasets.changes import Changes
from reground_core.datasets.documents import load_json
from reground_core.datasets.folders import ImageFolder, confine
from reground_core.datasets.formats import coco
from reground_core.datasets.formats.ade20k import first_name
from reground_core.datasets.marks import number
from reground_core.errors import InputError
from reground_core.images import opened
from reground_core.regions import Region
from reground_core.vocabulary import built_in


def read(builder: Builder) -> None:
    document = load_json(builder.use(builder.path))
    sheets = _sheets(document)
    builder.declare(_shorten(coco.classes(document, sheets)))
    builder.locate_images([sheet.image for sheet in sheets])
    maps = ImageFolder(confine(builder.path.with_suffix(""), builder.root), builder.root)
    if not maps.path.is_dir():
        raise InputError(f"the segment PNGs of {builder.path} belong in {maps.path}, which is missing")
    map_names = {key_of(item.get("image_id")): str(item["file_name"]) for item in document["annotations"]}
    for sheet in sheets:
        file = maps.find(map_names.get(key_of(sheet.id), ""))
        if file:
            builder.use(file)
        elif sheet.marks:
            sheet = replace(sheet, notes=["the segment PNG is missing"])
        builder.add(sheet, builder.images.find(sheet.image), partial(_regions, sheet, file), file)
    builder.problems += coco.strays(document)


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    yield dataset.path, coco.relabelled(dataset, changes, _sheets, isthing=1)


def _sheets(document: Any) -> list[Sheet]:
    return coco.sheets(document, lambda annotation: annotation["segments_info"])


def _shorten(classes: list[tuple[Any, dict[str, Any]]]) -> list[tuple[Any, dict[str, Any]]]:
    """ADE20k's conversion lists all of a class's names. In any other dataset, a comma is part of the name."""
    firsts = Counter(first_name(str(record["name"])) for _, record in classes)
    if len(firsts.keys() & {category.name for category in built_in("ade20k").categories}) < max(20, len(classes) / 2):
        return classes
    for _, record in classes:
        if firsts[first := first_name(str(record["name"]))] == 1:
            record["name"] = first
    return classes


def _regions(sheet: Sheet, file: Path | None) -> list[Region]:
    if not sheet.marks:
        return []
    if file is None:
        raise InputError("the segment PNG is missing")
    with opened(file) as image:
        ids = np.asfortranarray(np.asarray(image.convert("RGB"), np.int32) @ np.array([1, 256, 256**2], np.int32))
    return [Region(box_xyxy=mark.box_xyxy, rle=Region.from_mask(ids == number(mark.id)).rle) for mark in sheet.marks]
