"""COCO panoptic: a JSON file, and beside it a folder of PNGs whose colours are segment ids."""

import json
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import Changes
from reground_core.datasets.classes import key_of
from reground_core.datasets.documents import load_json
from reground_core.datasets.folders import confine
from reground_core.datasets.formats import coco
from reground_core.datasets.formats.ade20k import first_name
from reground_core.datasets.geometry import number
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.lookup import ImageFolder
from reground_core.datasets.raw import RawImage
from reground_core.errors import InputError
from reground_core.images import opened, to_png
from reground_core.regions import Region
from reground_core.vocabulary import built_in


def read(builder: Builder) -> None:
    document = load_json(builder.use(builder.path))
    raws = _parse(document)
    builder.classes.declare(_shorten(coco.classes(document, raws)))
    images = builder.find_all(raws)
    maps = ImageFolder(confine(builder.path.with_suffix(""), builder.root), builder.root)
    if not maps.path.is_dir():
        raise InputError(f"the segment PNGs of {builder.path} belong in {maps.path}, which is missing")
    map_names = {key_of(item.get("image_id")): str(item["file_name"]) for item in document["annotations"]}
    for raw, image in zip(raws, images, strict=True):
        file = maps.find(map_names.get(key_of(raw.id), ""))
        if file:
            builder.use(file)
        elif raw.regions:
            raw.notes = ["the segment PNG is missing"]
        # The segments lie in a PNG of the declared size, so the boxes cannot overrule it.
        raw.mask_wh = raw.declared_wh
        builder.add(raw, image, partial(_regions, raw, file), file)
    builder.part = replace(builder.part, shapes="masks")
    builder.folders |= maps.folders
    builder.problems += coco.strays(document)


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for part, entries in dataset.by_part():
        document = load_json(part.path)
        raws = _parse(document)
        removed = set(map(id, coco.edit(document, raws, part, entries, changes, isthing=1)[0]))
        for annotation in document["annotations"] if removed else ():
            annotation["segments_info"] = [item for item in annotation["segments_info"] if id(item) not in removed]
        yield part.path, json.dumps(document)
        for entry in entries:
            if entry.file and (segments := changes.remove(entry, raws[entry.place].regions)):
                colours, ids = _load(entry.file)
                colours[np.isin(ids, [number(segment.get("id")) or 0 for segment in segments])] = 0
                yield entry.file, to_png(Image.fromarray(colours))


def _parse(document: Any) -> list[RawImage]:
    return coco.parse(document, lambda annotation: annotation["segments_info"])


def _shorten(classes: list[tuple[Any, dict[str, Any]]]) -> list[tuple[Any, dict[str, Any]]]:
    """ADE20k's conversion lists all of a class's names. In any other dataset, a comma is part of the name."""
    firsts = Counter(first_name(str(record["name"])) for _, record in classes)
    if len(firsts.keys() & {category.name for category in built_in("ade20k").categories}) < max(20, len(classes) / 2):
        return classes
    for _, record in classes:
        if firsts[first := first_name(str(record["name"]))] == 1:
            record["name"] = first
    return classes


def _load(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The colours, and the segment ids that they stand for."""
    with opened(file) as image:
        colours = np.array(image.convert("RGB"))
    return colours, np.asfortranarray(colours.astype(np.int32) @ np.array([1, 256, 256**2], np.int32))


def _regions(raw: RawImage, file: Path | None) -> list[Region]:
    if not raw.regions:
        return []
    if file is None:
        raise InputError("the segment PNG is missing")
    _, ids = _load(file)
    return [Region(box_xyxy=item.box_xyxy, rle=Region.from_mask(ids == number(item.id)).rle) for item in raw.regions]
