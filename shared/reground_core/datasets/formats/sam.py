"""Segment Anything's JSON, one file for each image: SA-1B's, or a dump of the automatic mask generator's list."""

import json
from typing import Any

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import Changes
from reground_core.datasets.documents import load_json, without
from reground_core.datasets.formats import coco
from reground_core.datasets.geometry import number, pasted, size_wh
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import size_of
from reground_core.datasets.raw import RawImage, RawRegion


def read(builder: Builder) -> None:
    builder.add_files(builder.listing(".json"), lambda file: _parse(load_json(file)))
    builder.report_unlabelled()


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for entry, file in dataset.labelled():
        if changes.touches(entry):
            document = load_json(file)
            raw = _parse(document)
            for record, change in changes.relabel(entry, raw.regions):
                change.apply(record, "label", change.name)
            for record, region in changes.reshape(entry, raw.regions):
                coco.reshape(record, region, size_of(entry))
            last = int(max((number(record.get("id")) or 0 for record in raw.node), default=0))
            raw.node[:] = without(raw.node, changes.remove(entry, raw.regions))
            for id, region in enumerate(changes.additions(entry), max(last, len(raw.regions)) + 1):
                label = {"id": id, "label": changes.name_of(region)}
                raw.node.append(label | coco.new_record(region, size_of(entry)))
            yield file, json.dumps(document)


def _parse(document: Any) -> RawImage:
    image, records = ({}, document) if isinstance(document, list) else (document["image"], document["annotations"])
    declared_wh = size_wh(image.get("width"), image.get("height"))
    name = str(image.get("file_name") or "")
    return RawImage(list(map(_region, records)), name, declared_wh, image.get("image_id"), node=records)


def _region(record: Any) -> RawRegion:
    region = coco.region(record, record.get("label"))
    if _is_bitmap(region.polygon):
        inside = np.array(region.polygon, bool)
        region.polygon, region.rle = None, pasted(inside, 0, 0, (inside.shape[1], inside.shape[0]))
    return region


def _is_bitmap(rows: Any) -> bool:
    """The generator's default output is an array of booleans, which people dump as nested lists."""
    return isinstance(rows, list) and all(
        isinstance(row, list) and len(row) == len(rows[0]) and row.count(0) + row.count(1) == len(row) for row in rows
    )
