"""LabelMe: one JSON file of shapes for each image."""

import json
from collections import Counter
from typing import Any

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.documents import load_json, without
from reground_core.datasets.geometry import bounds, ellipse, number, pasted, size_wh
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import PlainRegion
from reground_core.datasets.raw import RawImage, RawRegion, outlined
from reground_core.errors import InputError
from reground_core.images import from_base64, opened

OTHER_SHAPES = ("point", "points", "line", "linestrip")
IGNORED = "__ignore__"


def read(builder: Builder) -> None:
    builder.add_files(builder.listing(".json"), lambda file: _parse(load_json(file)))
    builder.report_unlabelled()


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for entry, file in dataset.labelled():
        if not changes.touches(entry):
            continue
        document = load_json(file)
        regions = _parse(document).regions
        removed, edits = changes.remove(entry, regions), changes.relabel(entry, regions)
        document["shapes"] = without(document["shapes"], (shape for shapes in removed for shape in shapes))
        for shapes, change in edits:
            for shape in shapes:
                change.apply(shape, "label", change.name)
        # Two objects of one group would merge under one name, so the one that was renamed gets a group of its own.
        objects = Counter(_object(shapes[0]) for shapes in without((region.node for region in regions), removed))
        last = int(max((number(shape.get("group_id")) or 0 for shape in document["shapes"]), default=0))
        for shapes, change in reversed(edits):
            if change.differs and (key := _object(shapes[0])) and objects[key] > 1:
                objects[key] -= 1
                last += 1
                for shape in shapes:
                    shape["group_id"] = last
        for shapes, new in changes.reshape(entry, regions):
            drawable = [shape for shape in shapes if len(shape.get("points") or ()) >= 3]
            for shape, part in zip(drawable, new.polygon, strict=True) if len(new.polygon) > 1 else ():
                shape["points"] = part.tolist()
            if len(new.polygon) < 2:
                shapes[0].update(_drawn(new))
        for new in changes.additions(entry):
            shape = {"label": changes.name_of(new), "group_id": None, "flags": {}} | _drawn(new)
            document["shapes"].append(shape | ({} if new.confidence is None else {CONFIDENCE: new.confidence}))
        yield file, json.dumps(document, indent=2)


def _drawn(region: PlainRegion) -> dict[str, Any]:
    """A mask is drawn as a polygon, which every version of LabelMe reads."""
    if region.polygon or region.mask:
        return {"shape_type": "polygon", "points": region.outline().tolist(), "mask": None}
    return {"shape_type": "rectangle", "points": np.reshape(region.box_xyxy, (2, 2)).tolist()}


def _parse(document: Any) -> RawImage:
    image_wh = size_wh(document.get("imageWidth"), document.get("imageHeight"))
    groups: dict[Any, tuple[int, list[Any]]] = {}
    notes = []
    for place, shape in enumerate(document["shapes"], 1):
        if _kind(shape) in OTHER_SHAPES:
            notes.append(f"a {_kind(shape)} is not a region, and is left as it is")
        elif shape.get("label") != IGNORED:
            groups.setdefault(_object(shape) or place, (place, []))[1].append(shape)
    regions = []
    for place, shapes in groups.values():
        try:
            regions.append(_region(shapes, image_wh))
        except KeyError, TypeError, ValueError, AttributeError, OverflowError, InputError:
            regions.append(RawRegion(shapes, shapes[0].get("label"), error=f"the {_kind(shapes[0])} cannot be read"))
        regions[-1].id = place
    name = str(document.get("imagePath") or "")
    return RawImage(regions, name, image_wh, notes=notes, embedded=bool(document.get("imageData")))


def _object(shape: Any) -> tuple[Any, Any] | None:
    """Polygons with one label and one group are the parts of one object."""
    grouped = _kind(shape) == "polygon" and shape.get("group_id") is not None
    return (shape.get("label"), shape["group_id"]) if grouped else None


def _kind(shape: Any) -> str:
    return shape.get("shape_type") or "polygon"


def _region(shapes: list[Any], image_wh: tuple[int, int] | None) -> RawRegion:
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
        return RawRegion(shapes, label, (x1, y1, x2, y2))
    with opened(from_base64(shapes[0]["mask"])) as image:
        inside = np.asarray(image.convert("L")) != 0
    left, top = int(x1), int(y1)
    box_xyxy = (left, top, left + inside.shape[1], top + inside.shape[0])
    return RawRegion(shapes, label, box_xyxy, rle=pasted(inside, left, top, image_wh), area=int(inside.sum()))
