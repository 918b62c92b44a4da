"""Segment Anything's JSON, one file for each image: SA-1B's, or a dump of the automatic mask generator's list."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder, Sheet
from reground_core.datasets.changes import Changes
from reground_core.datasets.documents import load_json
from reground_core.datasets.folders import listing
from reground_core.datasets.formats import coco
from reground_core.datasets.marks import Mark, pasted, size_wh


def read(builder: Builder) -> None:
    builder.add_files(listing(builder.path, ".json", builder.root), lambda file: _sheet(load_json(file)))


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    for entry, file in dataset.labelled():
        document = load_json(file)
        for record, change in changes.of(entry, _sheet(document).marks):
            change.apply(record, "label", change.name)
        yield file, json.dumps(document)


def _sheet(document: Any) -> Sheet:
    if isinstance(document, list):
        return Sheet([_mark(record) for record in document])
    image = document["image"]
    marks = [_mark(record) for record in document["annotations"]]
    return Sheet(
        marks,
        str(image.get("file_name") or ""),
        size_wh(image.get("width"), image.get("height")),
        image.get("image_id"),
    )


def _mark(record: Any) -> Mark:
    mark = coco.mark(record, record.get("label"))
    if _is_bitmap(mark.polygon):
        inside = np.array(mark.polygon, bool)
        mark.polygon, mark.rle = None, pasted(inside, 0, 0, (inside.shape[1], inside.shape[0]))
    return mark


def _is_bitmap(rows: Any) -> bool:
    """The generator's default output is an array of booleans, which people dump as nested lists."""
    return isinstance(rows, list) and all(
        isinstance(row, list) and len(row) == len(rows[0]) and row.count(0) + row.count(1) == len(row) for row in rows
    )
