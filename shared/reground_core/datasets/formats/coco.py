"""COCO instances: one JSON file of images, annotations and categories."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from reground_core.datasets.base import Dataset, Entry, Part, Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.classes import key_of
from reground_core.datasets.documents import load_json, without
from reground_core.datasets.geometry import corners, enclosed, number, pasted, rectangle, rotated, size_wh, xywh_to_xyxy
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import Created, PlainImage, PlainRegion, by_split, size_of
from reground_core.datasets.raw import RawImage, RawRegion, outlined

CATEGORY_FIELDS = ("id", "name", "isthing", "description")
NAME_FIELDS = ("file_name", "coco_url", "url", "flickr_url", "path", "filename")


def read(builder: Builder) -> None:
    document = load_json(builder.use(builder.path))
    raws = parse(document)
    # Where all is a crowd, the flag only says that the mask is RLE.
    if all(region.crowd for raw in raws for region in raw.regions):
        for region in (region for raw in raws for region in raw.regions):
            region.crowd = False
    if isinstance(info := document.get("info"), dict) and info.get("contributor") == "Label Studio":
        builder.orientations.shown_upright.add(True)
    builder.classes.declare(classes(document, raws))
    builder.add_all(raws)
    builder.problems += strays(document)


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for part, entries in dataset.by_part():
        document = load_json(part.path)
        last = int(max((number(record.get("id")) or 0 for record in document["annotations"]), default=0))
        removed, added = edit(document, parse(document), part, entries, changes)
        added = [{"id": id} | record for id, record in enumerate(added, last + 1)]
        document["annotations"] = without(document["annotations"], removed) + added
        yield part.path, json.dumps(document)


def create(images: Sequence[PlainImage], changes: Changes, one_file: bool) -> Created:
    own = [category.id for category in changes.classes]
    category_ids = _ids(own) + list(range(start := max(_ids(own), default=0) + 1, start + len(changes.added)))
    categories = [{"id": id, "name": name} for id, name in zip(category_ids, changes.names, strict=True)]
    for record, category in zip(categories, changes.classes, strict=False):
        if category.description and changes.names.count(category.name) > 1:
            record["description"] = category.description
    created = Created()
    for split, members in {"": images}.items() if one_file else by_split(images).items():
        folder, file = Path("images", split), Path("annotations", f"instances_{split}.json")
        image_ids = _ids([image.entry.id for image in members])
        region_ids = iter(_region_ids([region for image in members for region in image.regions]))
        document: dict[str, Any] = {"info": {}, "licenses": [], "images": [], "annotations": []}
        for image_id, image in zip(image_ids, members, strict=True):
            name = image.name if one_file else created.place(folder, image.name, image)
            width, height = image.size_wh
            document["images"].append({"id": image_id, "file_name": name, "width": width, "height": height})
            for region in image.regions:
                id, category_id = next(region_ids), category_ids[region.category or 0]
                record = {"id": id, "image_id": image_id, "category_id": category_id} | new_record(
                    region, image.size_wh
                )
                document["annotations"].append(record if region.id in (id, None) else record | {"region_id": region.id})
        created.files[file] = json.dumps(document | {"categories": categories})
        created.parts.append((Part("coco", file, images=folder), members))
    return created


def parse(document: Any, records: Callable[[Any], Iterable[Any]] | None = None) -> list[RawImage]:
    """`records` gives the regions of an annotation that holds several."""
    regions: dict[str, list[RawRegion]] = defaultdict(list)
    for annotation in document["annotations"]:
        own = regions[key_of(annotation.get("image_id"))]
        for record in records(annotation) if records else (annotation,):
            own.append(region(record, record.get("category_id")))
    return [
        RawImage(
            regions.pop(key_of(image["id"]), []),
            _name(image),
            size_wh(image.get("width"), image.get("height")),
            image["id"],
            node=image,
        )
        for image in document["images"]
    ]


def region(record: Any, label: Any) -> RawRegion:
    outline = record.get("segmentation") or None
    rle, polygon = (outline, None) if isinstance(outline, dict) else (None, outline)
    if isinstance(polygon, list):
        polygon = _parts(polygon)
    box_xyxy, crowd = xywh_to_xyxy(record.get("bbox")), bool(number(record.get("iscrowd") or 0))
    if isinstance(attributes := record.get("attributes"), dict):
        # CVAT gives every shape `occluded`, and flags every mask as a crowd.
        crowd = crowd and "occluded" not in attributes
        degrees = number(attributes.get("rotation"))
        if degrees and box_xyxy and rle is None and _is_only_box(polygon, record["bbox"]):
            turned = outlined(record, label, [rotated(rectangle(*box_xyxy), degrees)])
            box_xyxy, polygon = corners(turned.box_xyxy), turned.polygon
    return RawRegion(record, label, box_xyxy, polygon, rle, record.get("id"), record.get("area"), crowd)


def classes(document: Any, raws: Sequence[RawImage]) -> list[tuple[Any, dict[str, Any]]]:
    """The categories, without an unused one that only heads others, as Roboflow writes it."""
    used = {key_of(region.label) for raw in raws for region in raw.regions}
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
            problems.append(Problem(message, _name(image)))
        ids.add(key_of(image["id"]))
    return problems + [
        Problem(f"the annotation's image {item.get('image_id')!r} is not in the list of images", None, item.get("id"))
        for item in document["annotations"]
        if key_of(item.get("image_id")) not in ids
    ]


def edit(
    document: Any, raws: Sequence[RawImage], part: Part, entries: Sequence[Entry], changes: Changes, **defaults: Any
) -> tuple[list[Any], list[Any]]:
    """Change the records, add the classes and drop the skipped images. Gives the records to remove and to add."""
    ids, removed, added = _category_ids(document, raws, part, entries, changes, defaults), [], []
    for entry in entries:
        regions = raws[entry.place].regions
        for record, change in changes.relabel(entry, regions):
            change.apply(record, "category_id", ids[change.index])
        for record, attributes in changes.annotate(entry, regions):
            own = record.get("attributes")
            record.update({"attributes": (own or {}) | attributes} if isinstance(own, dict | None) else attributes)
        for record, region in changes.reshape(entry, regions):
            reshape(record, region, size_of(entry))
        removed += changes.remove(entry, regions)
        for region in changes.additions(entry):
            place = {"image_id": raws[entry.place].id, "category_id": ids[region.category or 0]}
            added.append(place | new_record(region, size_of(entry)))
    skipped = [raws[entry.place] for entry in entries if entry.name in changes.skipped]
    skipped_ids = {key_of(raw.id) for raw in skipped}
    document["images"] = without(document["images"], (raw.node for raw in skipped))
    document["annotations"] = [
        item for item in document["annotations"] if key_of(item.get("image_id")) not in skipped_ids
    ]
    return removed, added


def reshape(record: dict[str, Any], region: PlainRegion, image_wh: tuple[int, int]) -> None:
    new = new_record(region, image_wh)
    record.update({field: new[field] for field in ("bbox", "area", "segmentation") if field in record or new[field]})
    # The new outline has the rotation in it.
    if isinstance(record.get("attributes"), dict) and "rotation" in record["attributes"]:
        record["attributes"]["rotation"] = 0


def _category_ids(
    document: Any, raws: Sequence[RawImage], part: Part, entries: Sequence[Entry], changes: Changes, defaults: dict
) -> dict[int, Any]:
    """What this file calls each class. One that it lacks joins it, under the id that other splits have if it can."""
    categories, ids = document["categories"], dict(part.class_keys)
    # An id that annotations use but the list lacks must not come to mean a new class.
    taken = [category["id"] for category in categories] + [region.label for raw in raws for region in raw.regions]
    keys = set(map(key_of, taken))
    last = int(max((number(id) or 0 for id in [*keys, *(category.id for category in changes.classes)]), default=0))
    as_id = str if categories and isinstance(categories[0]["id"], str) else int
    if any("supercategory" in category for category in categories):
        defaults = defaults | {"supercategory": ""}
    used = {index for entry in entries for _, _, index in changes.kept(entry) if index is not None}
    used |= {region.category or 0 for entry in entries for region in changes.additions(entry)}
    for index in [*range(len(changes.classes), len(changes.names)), *sorted(used)]:
        if index not in ids:
            elsewhere = changes.classes[index].id if index < len(changes.classes) else None
            is_free = elsewhere is not None and key_of(elsewhere) not in keys
            ids[index] = elsewhere if is_free else as_id(last := last + 1)
            keys.add(key_of(ids[index]))
            categories.append({"id": ids[index], "name": changes.names[index], **defaults})
    return ids


def _name(image: Any) -> str:
    return str(next(filter(None, map(image.get, NAME_FIELDS)), None) or image["file_name"])


def _parts(polygon: list[Any]) -> list[Any] | None:
    """COCO's list of flat parts, also from the bare part or the list of points that some tools write."""
    if not isinstance(polygon[0], list):
        return [polygon]
    if len(polygon[0]) == 2 and all(isinstance(point, list) and len(point) == 2 for point in polygon):
        return [[value for point in polygon for value in point]]
    return polygon if any(polygon) else None


def _is_only_box(polygon: Any, box_xywh: Any) -> bool:
    """Some tools repeat the unturned box as an outline."""
    try:
        return polygon is None or math.isclose(sum(map(enclosed, polygon)), box_xywh[2] * box_xywh[3], rel_tol=1e-3)
    except TypeError, ValueError:
        return False


def _ids(own: Sequence[Any]) -> list[int]:
    """The dataset's own where COCO's tools can take them, as distinct whole numbers."""
    usable = all(type(id) is int for id in own) and len(set(own)) == len(own)
    return list(own) if usable else list(range(1, len(own) + 1))


def _region_ids(regions: Sequence[PlainRegion]) -> list[int]:
    """Added regions, which have none, come after all others."""
    own = _ids([region.id for region in regions if region.id is not None])
    kept, new = iter(own), itertools.count(max(own, default=0) + 1)
    return [next(new if region.id is None else kept) for region in regions]


def new_record(region: PlainRegion, image_wh: tuple[int, int]) -> dict[str, Any]:
    x1, y1, x2, y2 = region.box_xyxy
    outline: Any = [part.ravel().round(2).tolist() for part in region.polygon]
    if region.mask and not outline:
        runs = pasted(region.mask.mask(), *region.mask.box_xyxy[:2], image_wh)
        outline = {"size": runs["size"], "counts": coco_mask.frPyObjects(runs, *runs["size"])["counts"].decode()}
    record = {
        "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
        "area": round(region.area, 2),
        "segmentation": outline,
        "iscrowd": int(region.crowd),
        CONFIDENCE: region.confidence,
        "attributes": dict(region.attributes) or None,
    }
    return {field: value for field, value in record.items() if value is not None}
