"""LabelMe: one JSON file of shapes for each image."""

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
from reground_core.datasets.marks import Mark, bounds, ellipse, outlined, pasted, size_wh
from reground_core.errors import InputError
from reground_core.images import from_base64, opened

OTHER_SHAPES = ("point", "points", "line", "linestrip")
IGNORED = "__ignore__"


def read(builder: Builder) -> None:
    builder.add_files(listing(builder.path, ".json", builder.root), lambda file: _sheet(load_json(file)))


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    for entry, file in dataset.labelled():
        document = load_json(file)
        edits = list(changes.of(entry, _sheet(document).marks))
        for shapes, change in edits:
            for shape in shapes:
                change.apply(shape, "label", change.name)
        if edits:
            yield file, json.dumps(document, indent=2)


def _sheet(document: Any) -> Sheet:
    image_wh = size_wh(document.get("imageWidth"), document.get("imageHeight"))
    groups: dict[Any, tuple[int, list[Any]]] = {}
    notes = []
    for place, shape in enumerate(document["shapes"], 1):
        if _kind(shape) in OTHER_SHAPES:
            notes.append(f"a {_kind(shape)} is not a region, and is left as it is")
        elif shape.get("label") != IGNORED:
            # Polygons with one label and one group are the parts of one object.
            grouped = _kind(shape) == "polygon" and shape.get("group_id") is not None
            key = (shape.get("label"), shape["group_id"]) if grouped else place
            groups.setdefault(key, (place, []))[1].append(shape)
    marks = []
    for place, shapes in groups.values():
        try:
            marks.append(_mark(shapes, image_wh))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, InputError):
            marks.append(Mark(shapes, shapes[0].get("label"), error=f"the {_kind(shapes[0])} cannot be read"))
        marks[-1].id = place
    return Sheet(marks, str(document.get("imagePath") or ""), image_wh, notes=notes)


def _kind(shape: Any) -> str:
    return shape.get("shape_type") or "polygon"


def _mark(shapes: list[Any], image_wh: tuple[int, int] | None) -> Mark:
    label, kind = shapes[0].get("label"), _kind(shapes[0])
    parts = [np.array(shape["points"], float).reshape(-1, 2) for shape in shapes]
    if kind == "circle":
        centre, edge = parts[0]
        return outlined(shapes, label, [ellipse(centre, np.linalg.norm(edge - centre))])
    if kind not in ("rectangle", "mask"):
        return outlined(shapes, label, parts)
    # A rectangle's corners come in the order in which they were drawn.
    x1, y1, x2, y2 = bounds(parts[0])
    if kind == "rectangle" or image_wh is None:
        return Mark(shapes, label, (x1, y1, x2, y2))
    with opened(from_base64(shapes[0]["mask"])) as image:
        inside = np.asarray(image.convert("L")) != 0
    left, top = int(x1), int(y1)
    box_xyxy = (left, top, left + inside.shape[1], top + inside.shape[0])
    return Mark(shapes, label, box_xyxy, rle=pasted(inside, left, top, image_wh), area=int(inside.sum()))
