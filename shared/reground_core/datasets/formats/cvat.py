"""CVAT for images 1.1: one XML file of boxes, polygons, ellipses and masks."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

from reground_core.datasets.base import Dataset, Entry
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import CONFIDENCE, Change, Changes
from reground_core.datasets.documents import append_element, dump_xml, load_xml, text_of, without
from reground_core.datasets.geometry import decimal, ellipse, pasted, rectangle, rotated, size_wh
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import PlainRegion
from reground_core.datasets.raw import RawImage, RawRegion, outlined
from reground_core.errors import InputError
from reground_core.images import check_size

REGIONS = ("box", "polygon", "ellipse", "mask")
OTHER_SHAPES = ("polyline", "points", "cuboid", "skeleton")
BOX = ("xtl", "ytl", "xbr", "ybr")
GEOMETRY = (*BOX, "rotation", "points", "cx", "cy", "rx", "ry", "rle", "left", "top", "width", "height")
CONFIDENCE_ATTRIBUTE = {
    "name": CONFIDENCE,
    "mutable": "False",
    "input_type": "text",
    "default_value": "",
    "values": "",
}


def read(builder: Builder) -> None:
    document = load_xml(builder.use(builder.path))
    if document.find("track") is not None:
        raise InputError(f"{builder.path} holds video tracks: export it again as 'CVAT for images'")
    names = [
        text_of(label, "name") for label in document.iterfind("meta/*/labels/label") if not text_of(label, "parent")
    ]
    builder.classes.declare(((name, name) for name in names), closed=False)
    builder.add_all(_parse(document))


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for part, entries in dataset.by_part():
        yield part.path, dump_xml(_edited(load_xml(part.path), entries, changes))


def _edited(document: Element, entries: list[Entry], changes: Changes) -> Element:
    raws, scored, used = _parse(document), set(), dict[str, None]()
    for entry in entries:
        raw = raws[entry.place]
        drawn = changes.reshape(entry, raw.regions)
        edits = changes.relabel(entry, raw.regions)
        for new in changes.additions(entry):
            node = SubElement(raw.node, "box", source="auto", occluded="0", z_order="0")
            drawn.append((node, new))
            edits.append((node, Change(changes.name_of(new), new.category or 0, new.confidence, differs=True)))
        for node, new in drawn:
            _draw(node, new)
        for node, change in edits:
            if change.differs:
                node.set("label", change.name)
                used[change.name] = None
            if change.differs or change.confidence is not None:
                node[:] = [child for child in node if child.get("name") != CONFIDENCE]
            if change.confidence is not None:
                SubElement(node, "attribute", name=CONFIDENCE).text = str(change.confidence)
                scored.add(node.get("label"))
        raw.node[:] = without(raw.node, changes.remove(entry, raw.regions))
    document[:] = without(document, (raws[entry.place].node for entry in entries if entry.name in changes.skipped))
    for labels in document.findall("meta/*/labels"):
        listed = {text_of(label, "name") for label in labels.findall("label")}
        for name in dict.fromkeys([*changes.added, *used]):
            if name not in listed:
                append_element(labels, "label", {"name": name, "attributes": ""})
        for label in labels.findall("label"):
            declared = [name.text for name in label.iterfind("attributes/attribute/name")]
            if text_of(label, "name") in scored and CONFIDENCE not in declared:
                attributes = label.findall("attributes") or [SubElement(label, "attributes")]
                append_element(attributes[0], "attribute", CONFIDENCE_ATTRIBUTE)
    return document


def _draw(node: Element, region: PlainRegion) -> None:
    """In place of any geometry that the shape has."""
    for name in GEOMETRY:
        node.attrib.pop(name, None)
    if region.mask:
        inside, (left, top, _, _) = region.mask.mask(), region.mask.box_xyxy
        runs = pasted(inside.T, 0, 0, (inside.shape[0], inside.shape[1]))["counts"]
        node.tag, values = "mask", {"left": left, "top": top, "width": inside.shape[1], "height": inside.shape[0]}
        node.attrib.update({name: str(value) for name, value in values.items()}, rle=", ".join(map(str, runs)))
    elif region.polygon:
        node.tag = "polygon"
        node.set("points", ";".join(f"{decimal(x)},{decimal(y)}" for x, y in region.outline()))
    else:
        node.tag = "box"
        node.attrib.update(zip(BOX, map(decimal, region.box_xyxy), strict=True))


def _parse(document: Element) -> list[RawImage]:
    raws = []
    for image in document.findall("image"):
        image_wh, id = size_wh(image.get("width"), image.get("height")), image.get("id")
        regions = [_region(node, image_wh) for node in image if node.tag in REGIONS]
        notes = [f"a {node.tag} is not a region, and is left as it is" for node in image if node.tag in OTHER_SHAPES]
        number = int(id) if id and id.isdecimal() else id
        raws.append(RawImage(regions, image.attrib["name"], image_wh, number, notes, image, image.get("subset")))
    return raws


def _region(node: Element, image_wh: tuple[int, int] | None) -> RawRegion:
    try:
        return _mask(node, image_wh) if node.tag == "mask" else _outline(node)
    except KeyError, ValueError, OverflowError, InputError:
        return RawRegion(node, node.get("label"), error=f"the {node.tag}'s coordinates are missing or are not numbers")


def _numbers(node: Element, *names: str) -> list[float]:
    return [float(node.attrib[name]) for name in names]


def _outline(node: Element) -> RawRegion:
    label, degrees = node.get("label"), float(node.get("rotation") or 0)
    if node.tag == "polygon":
        points = np.array([point.split(",") for point in node.attrib["points"].strip("; ").split(";")], float)
        return outlined(node, label, [points.reshape(-1, 2)])
    if node.tag == "ellipse":
        points = ellipse(_numbers(node, "cx", "cy"), _numbers(node, "rx", "ry"))
    else:
        x1, y1, x2, y2 = _numbers(node, *BOX)
        if not degrees:
            return RawRegion(node, label, (x1, y1, x2, y2))
        points = rectangle(x1, y1, x2, y2)
    return outlined(node, label, [rotated(points, degrees)])


def _mask(node: Element, image_wh: tuple[int, int] | None) -> RawRegion:
    """CVAT's runs go row by row through the mask's own box, starting with zeros."""
    left, top, width, height = map(int, _numbers(node, "left", "top", "width", "height"))
    check_size(width, height)
    region = RawRegion(node, node.get("label"), (left, top, left + width, top + height))
    runs = [int(run) for run in node.attrib["rle"].split(",")]
    if image_wh is None:
        region.error = "the mask's image declares no size; its box is used"
    elif sum(runs) != width * height or min(runs) < 0:
        region.rle = {"size": image_wh[::-1], "counts": []}
    else:
        inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
        region.rle, region.area = pasted(inside, left, top, image_wh), sum(runs[1::2])
    return region
