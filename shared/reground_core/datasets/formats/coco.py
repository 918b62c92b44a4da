"""COCO instances: one JSON file of images, annotations and categories."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from reground_core.datasets.base import Dataset, Problem
from reground_core.datasets.builder import Builder, Sheet, key_of
from reground_core.datasets.changes import Changes
from reground_core.datasets.documents import load_json
from reground_core.datasets.marks import Mark, number, size_wh, xywh_to_xyxy

CATEGORY_FIELDS = ("id", "name", "isthing", "description")


def read(builder: Builder) -> None:
    document = load_json(builder.use(builder.path))
    found = sheets(document)
    builder.declare(classes(document, found))
    builder.add_sheets(found)
    builder.problems += strays(document)


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    yield dataset.path, relabelled(dataset, changes, sheets)


def sheets(document: Any, records: Callable[[Any], Sequence[Any]] = lambda annotation: [annotation]) -> list[Sheet]:
    marks: dict[str, list[Mark]] = defaultdict(list)
    for annotation in document["annotations"]:
        marks[key_of(annotation.get("image_id"))] += [
            mark(record, record.get("category_id")) for record in records(annotation)
        ]
    return [
        Sheet(
            marks.pop(key_of(image["id"]), []),
            str(image["file_name"]),
            size_wh(image.get("width"), image.get("height")),
            image["id"],
        )
        for image in document["images"]
    ]


def mark(record: Any, label: Any) -> Mark:
    outline = record.get("segmentation") or None
    rle, polygon = (outline, None) if isinstance(outline, dict) else (None, outline)
    if isinstance(polygon, list):
        polygon = _parts(polygon)
    crowd = bool(number(record.get("iscrowd")))
    return Mark(
        record, label, xywh_to_xyxy(record.get("bbox")), polygon, rle, record.get("id"), record.get("area"), crowd
    )


def classes(document: Any, found: Sequence[Sheet]) -> list[tuple[Any, dict[str, Any]]]:
    """The categories, without an unused one that only heads others, as Roboflow writes it."""
    used = {key_of(mark.label) for sheet in found for mark in sheet.marks}
    parents = {str(category.get("supercategory")) for category in document["categories"]}
    return [
        (category["id"], {field: category[field] for field in CATEGORY_FIELDS if field in category})
        for category in document["categories"]
        if key_of(category["id"]) in used
        or str(category["name"]) not in parents
        or category["name"] == category.get("supercategory")
    ]


def strays(document: Any) -> list[Problem]:
    """Annotations that belong to no image, or to one of several."""
    problems, ids = [], set()
    for image in document["images"]:
        if key_of(image["id"]) in ids:
            message = f"the image id {image['id']!r} is used twice; its annotations go to the first image"
            problems.append(Problem(message, str(image["file_name"])))
        ids.add(key_of(image["id"]))
    return problems + [
        Problem(f"the annotation's image {item.get('image_id')!r} is not in the list of images", None, item.get("id"))
        for item in document["annotations"]
        if key_of(item.get("image_id")) not in ids
    ]


def relabelled(dataset: Dataset, changes: Changes, sheets: Callable[[Any], list[Sheet]], **defaults: Any) -> str:
    document = load_json(dataset.path)
    found, categories = sheets(document), document["categories"]
    ids = [category.id for category in changes.classes]
    # An id that annotations use but the list lacks must not come to mean a new class.
    taken = [category["id"] for category in categories] + [mark.label for sheet in found for mark in sheet.marks]
    first = int(max((number(id) or 0 for id in taken), default=0)) + 1
    as_id = str if categories and isinstance(categories[0]["id"], str) else int
    if any("supercategory" in category for category in categories):
        defaults["supercategory"] = ""
    for id, name in enumerate(changes.added, first):
        ids.append(as_id(id))
        categories.append({"id": ids[-1], "name": name, **defaults})
    for entry, sheet in zip(dataset.entries, found, strict=True):
        for record, change in changes.of(entry, sheet.marks):
            change.apply(record, "category_id", ids[change.index])
    return json.dumps(document)


def _parts(polygon: list[Any]) -> list[Any] | None:
    """COCO's list of flat parts, also from the bare part or the list of points that some tools write."""
    if not isinstance(polygon[0], list):
        return [polygon]
    if all(isinstance(point, list) and len(point) == 2 for point in polygon):
        return [[value for point in polygon for value in point]]
    return polygon if any(polygon) else None
