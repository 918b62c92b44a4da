"""Label Studio's JSON: a list of tasks, whose regions are in percent of the image as a browser shows it."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from reground_core.datasets.base import Dataset, Part
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.documents import load_json, without
from reground_core.datasets.formats import brush
from reground_core.datasets.geometry import bounds, ellipse, rectangle, rotated, size_wh
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.lookup import as_path
from reground_core.datasets.plain import Created, PlainImage, PlainRegion, size_of
from reground_core.datasets.raw import RawImage, RawRegion, outlined
from reground_core.errors import InputError
from reground_core.images import SUFFIXES, read_header
from reground_core.regions import Region

ALLOWS_UNNAMED = True
SHAPES = ("rectangle", "polygon", "ellipse", "brush")
LABEL_FIELDS = (*(f"{shape}labels" for shape in SHAPES), "labels", "choices")
# For each shape that a conversion writes, the name and the tag of its control.
CONTROLS = {
    "rectangle": ("label", "RectangleLabels"),
    "polygon": ("polygon", "PolygonLabels"),
    "brush": ("mask", "BrushLabels"),
}
NEW_CONTROLS = {shape: {"from_name": name, "to_name": "image"} for shape, (name, _) in CONTROLS.items()}


def read(builder: Builder) -> None:
    raws = _parse(load_json(builder.use(builder.path)))
    # The tasks' fractions become pixels once the image is known.
    for raw, image in zip(raws, builder.find_all(raws), strict=True):
        image_wh = raw.declared_wh
        if image and raw.regions:
            with suppress(InputError):
                image_wh = read_header(image).upright_wh
        raw.declared_wh = None if image else raw.declared_wh
        for region in raw.regions:
            _measure(region, image_wh)
        raw.subset = raw.node["data"].get("split") if isinstance(raw.node["data"].get("split"), str) else None
        builder.add(raw, image, raw.geometry)


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for part, entries in dataset.by_part():
        tasks = load_json(part.path)
        raws = _parse(tasks)
        shapes = (region.node[0] for raw in raws for region in raw.regions)
        controls = {
            str(_shape(result)): {name: result.get(name) for name in ("from_name", "to_name")}
            for result in shapes
            if result["type"].endswith("labels")
        }
        for entry in entries:
            raw = raws[entry.place]
            for results, change in changes.relabel(entry, raw.regions):
                if change.differs:
                    _set_label(results, change.name)
                if change.differs or change.confidence is not None:
                    _set_meta(results[0], {CONFIDENCE: change.confidence})
            for results, attributes in changes.annotate(entry, raw.regions):
                _set_meta(results[0], attributes)
            for results, new in changes.reshape(entry, raw.regions):
                _reshape(results, new, size_of(entry))
            for new in changes.additions(entry):
                if _results(raw.node)[0] is None:
                    raw.node["annotations"] = [*(raw.node.get("annotations") or ()), {"result": []}]
                _results(raw.node)[0].append(_result(new, _new_id(), size_of(entry), changes.names, controls))
            if removed := [result for results in changes.remove(entry, raw.regions) for result in results]:
                ids = {result.get("id") for result in removed} - {None}
                every = _results(raw.node)[0]
                every[:] = [
                    item for item in without(every, removed) if not {item.get("from_id"), item.get("to_id")} & ids
                ]
        skipped = (raws[entry.place].node for entry in entries if entry.name in changes.skipped)
        yield part.path, json.dumps(without(tasks, skipped))


def create(images: Sequence[PlainImage], changes: Changes, one_file: bool) -> Created:
    created, tasks = Created(), list[Any]()
    for image in images:
        split = image.entry.split
        folder = Path("images", split if split in ("train", "val", "test") else "")
        name = image.name if one_file else (folder / created.place(folder, image.name, image)).as_posix()
        ids = [_new_id() if region.id is None else str(region.id) for region in image.regions]
        results = [
            _result(region, id, image.size_wh, changes.names, NEW_CONTROLS)
            for region, id in zip(image.regions, ids, strict=True)
        ]
        data = {"image": f"/data/local-files/?d={quote(name)}"} | ({"split": split} if split else {})
        tasks.append({"data": data, "annotations": [{"result": results}]})
    created.files[Path("tasks.json")] = json.dumps(tasks)
    created.parts.append((Part("label-studio", Path("tasks.json")), images))
    if not one_file:
        used = {result["type"] for task in tasks for result in task["annotations"][0]["result"]}
        created.files[Path("labeling-config.xml")] = _config(changes.names, used)
    return created


def region_of(result: Any, image_wh: tuple[int, int]) -> Region | None:
    """One item of a `result` in upright pixels, or None if it is no region. A choice is the whole image."""
    if not _shape(result) and result.get("type") != "choices":
        return None
    _measure(raw := RawRegion([result], None), image_wh)
    return None if raw.error else raw.region()


def _parse(tasks: Any) -> list[RawImage]:
    """Regions have their label and their results as `node`, and no geometry yet."""
    if any("data" not in task for task in tasks):
        raise InputError("this is Label Studio's JSON-MIN, which drops the regions' ids: export the project as JSON")
    chosen = [(results or [], notes) for results, notes in map(_results, tasks)]
    # In a project with no regions at all, a choice is the class of the whole image.
    whole = not any(_shape(result) for results, _ in chosen for result in results)
    raws = []
    for task, (results, notes) in zip(tasks, chosen, strict=True):
        # A shape and its label may be two results with one id.
        groups: dict[Any, list[Any]] = {}
        for place, result in enumerate(results):
            groups.setdefault(result.get("id") or (place,), []).append(result)
        regions: list[RawRegion] = []
        for group in groups.values():
            group.sort(key=lambda result: not _shape(result))
            if _shape(group[0]) or (whole and not regions and group[0].get("type") == "choices"):
                names = next((values for _, values in _label_lists(group) if values), [None])
                regions.append(RawRegion(group, names[0], id=group[0].get("id")))
            elif "original_width" in group[0]:
                notes.append(f"a result of the type {group[0].get('type')} is not a region, and is left as it is")
        sizes = (size_wh(result.get("original_width"), result.get("original_height")) for result in results)
        declared_wh = next(filter(None, sizes), None)
        raws.append(RawImage(regions, _image_name(task), declared_wh, task.get("id"), notes, task, fractions=True))
    return raws


def _results(task: Any) -> tuple[Any, list[str]]:
    """Those of the task's ground truth, or else of its last annotation, or else of its last prediction."""
    done = [item for item in task.get("annotations") or task.get("completions") or [] if not item.get("was_cancelled")]
    # An export lists only the ids of predictions unless it is asked for them.
    predicted = [item for item in task.get("predictions") or [] if isinstance(item, dict)]
    truths = [item for item in done if item.get("ground_truth")]
    notes = [f"the task has {len(done)} annotations; the last is used"] if len(done) > 1 and not truths else []
    return (truths or done or predicted or [{}])[-1].get("result"), notes


def _new_id() -> str:
    return uuid.uuid4().hex[:10]


def _image_name(task: Any) -> str:
    texts = [value for value in task["data"].values() if isinstance(value, str)]
    named = (text for text in texts if Path(as_path(text)).suffix.lower() in SUFFIXES)
    return str(task["data"].get("image") or next(named, texts[0] if texts else ""))


def _shape(result: Any) -> str | None:
    shape = str(result.get("type")).removesuffix("labels")
    return shape if shape in SHAPES else None


def _label_lists(results: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    values = [result.get("value") or {} for result in results]
    return [(name, value[name]) for name in LABEL_FIELDS for value in values if isinstance(value.get(name), list)]


def _measure(region: RawRegion, image_wh: tuple[int, int] | None) -> None:
    result = region.node[0]
    shape, value, scale = _shape(result), result.get("value"), np.array(image_wh or (0, 0)) / 100

    def pixels(*names: str) -> np.ndarray:
        return np.array([value[name] for name in names], float) * scale

    try:
        if shape is None:
            region.box_xyxy = (0, 0, *(image_wh or (0, 0)))
            return
        if shape == "brush":
            mask_wh = int(result["original_width"]), int(result["original_height"])
            load: Callable[[], np.ndarray] = partial(brush.decode, value["rle"], mask_wh)
            region.mask, region.area = load, int(load().sum())
            return
        degrees = float(value.get("rotation") or 0)
        if shape == "polygon":
            points = (np.array(value["points"], float).reshape(-1, 2) * scale).round(2)
        elif shape == "ellipse":
            points = rotated(ellipse(pixels("x", "y"), pixels("radiusX", "radiusY")), degrees)
        else:
            # A rectangle turns about its first corner.
            corner = pixels("x", "y")
            points = rotated(rectangle(*corner, *corner + pixels("width", "height")), degrees, corner)
        found = outlined(None, None, [points])
        is_box = shape == "rectangle" and not degrees
        region.box_xyxy, region.polygon = (bounds(points), None) if is_box else (found.box_xyxy, found.polygon)
    except KeyError, TypeError, ValueError, AttributeError, OverflowError, InputError:
        region.mask, region.error = None, f"the {shape} cannot be read"


def _set_label(results: Sequence[Any], name: str) -> None:
    lists = _label_lists(results)
    if not lists:
        results[0]["value"][f"{_shape(results[0])}labels"] = [name]
        return
    # The first list that has a name is the one that was read.
    values = next((values for _, values in lists if values), lists[0][1])
    values[:1] = [name]


def _set_meta(result: dict[str, Any], values: Mapping[str, Any]) -> None:
    """As lines of the text that Label Studio shows with a region. None removes a line."""
    meta = result.get("meta") or {}
    lines = [line for line in meta.get("text", []) if str(line).partition(": ")[0] not in values]
    lines += [f"{name}: {value}" for name, value in values.items() if value is not None]
    if lines or "text" in meta:
        result["meta"] = meta | {"text": lines}


def _value(region: PlainRegion, image_wh: tuple[int, int], shape: str) -> dict[str, Any]:
    if shape == "brush":
        return {"format": "rle", "rle": brush.encode(region.bitmap(image_wh))}
    if shape == "polygon":
        return {"points": (region.outline() / image_wh * 100).tolist(), "closed": True}
    left, top, right, bottom = (np.array(region.box_xyxy) / (image_wh * 2) * 100).tolist()
    return {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}


def _result(
    region: PlainRegion, id: str, image_wh: tuple[int, int], names: Sequence[str], controls: Mapping[str, Any]
) -> dict[str, Any]:
    """`controls` has, for each shape that the project can show, its `from_name` and `to_name`."""
    wanted = ["brush", "polygon"] if region.mask else ["polygon", "brush"] if region.polygon else []
    shape = next((shape for shape in (*wanted, "rectangle", "polygon", "brush") if shape in controls), "rectangle")
    result = {
        "id": id,
        "type": f"{shape}labels",
        **controls.get(shape, NEW_CONTROLS[shape]),
        "original_width": image_wh[0],
        "original_height": image_wh[1],
        "image_rotation": 0,
        "value": _value(region, image_wh, shape),
    }
    result["value"][f"{shape}labels"] = [] if region.category is None else [names[region.category]]
    _set_meta(result, {CONFIDENCE: region.confidence, **region.attributes})
    return result


def _reshape(results: Sequence[Any], region: PlainRegion, image_wh: tuple[int, int]) -> None:
    """The shape must stay one that its control can show."""
    shape = _shape(results[0])
    if shape not in CONTROLS or (shape == "rectangle" and region.polygon):
        raise InputError("a choice, an ellipse or a rotated rectangle cannot be moved: use --format coco")
    for result in results:
        if "original_width" in result:
            result["value"].update(_value(region, image_wh, shape))
            result.update(original_width=image_wh[0], original_height=image_wh[1])


def _config(names: Sequence[str], types: set[str]) -> str:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")
    for shape, (name, tag) in CONTROLS.items():
        if f"{shape}labels" in types or (shape == "rectangle" and not types):
            control = SubElement(view, tag, name=name, toName="image")
            for label in dict.fromkeys(names):
                SubElement(control, "Label", value=label)
    indent(view)
    return tostring(view, encoding="unicode") + "\n"
