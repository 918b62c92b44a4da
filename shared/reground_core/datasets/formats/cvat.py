"""CVAT for images 1.1: one XML file of boxes, polygons, ellipses and masks."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder, Sheet
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.documents import dump_xml, load_xml, text_of
from reground_core.datasets.marks import Mark, ellipse, outlined, pasted, size_wh
from reground_core.errors import InputError
from reground_core.images import check_size

REGIONS = ("box", "polygon", "ellipse", "mask")
OTHER_SHAPES = ("polyline", "points", "cuboid", "skeleton")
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
    builder.declare(((name, name) for name in names), closed=False)
    builder.add_sheets(_sheets(document))


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    document = load_xml(dataset.path)
    scored = set()
    for entry, sheet in zip(dataset.entries, _sheets(document), strict=True):
        for node, change in changes.of(entry, sheet.marks):
            if change.differs:
                node.set("label", change.name)
            if change.differs or change.confidence is not None:
                node[:] = [child for child in node if child.get("name") != CONFIDENCE]
            if change.confidence is not None:
                SubElement(node, "attribute", name=CONFIDENCE).text = str(change.confidence)
                scored.add(change.name)
    for labels in document.findall("meta/*/labels"):
        for name in changes.added:
            _append(labels, "label", {"name": name, "attributes": ""})
        for label in labels.findall("label"):
            declared = [name.text for name in label.iterfind("attributes/attribute/name")]
            if text_of(label, "name") in scored and CONFIDENCE not in declared:
                attributes = label.findall("attributes") or [SubElement(label, "attributes")]
                _append(attributes[0], "attribute", CONFIDENCE_ATTRIBUTE)
    yield dataset.path, dump_xml(document)


def _append(parent: Element, tag: str, children: dict[str, str]) -> None:
    node = SubElement(parent, tag)
    for name, text in children.items():
        SubElement(node, name).text = text


def _sheets(document: Element) -> list[Sheet]:
    sheets = []
    for image in document.findall("image"):
        image_wh, id = size_wh(image.get("width"), image.get("height")), image.get("id")
        marks = [_mark(node, image_wh) for node in image if node.tag in REGIONS]
        notes = [f"a {node.tag} is not a region, and is left as it is" for node in image if node.tag in OTHER_SHAPES]
        sheets.append(Sheet(marks, image.attrib["name"], image_wh, int(id) if id and id.isdecimal() else id, notes))
    return sheets


def _mark(node: Element, image_wh: tuple[int, int] | None) -> Mark:
    try:
        return _mask(node, image_wh) if node.tag == "mask" else _outline(node)
    except (KeyError, ValueError, OverflowError, InputError):
        return Mark(node, node.get("label"), error=f"the {node.tag}'s coordinates are missing or are not numbers")


def _numbers(node: Element, *names: str) -> list[float]:
    return [float(node.attrib[name]) for name in names]


def _outline(node: Element) -> Mark:
    label, angle = node.get("label"), math.radians(float(node.get("rotation") or 0))
    if node.tag == "polygon":
        points = np.array([point.split(",") for point in node.attrib["points"].strip("; ").split(";")], float)
        return outlined(node, label, [points.reshape(-1, 2)])
    if node.tag == "ellipse":
        points = ellipse(_numbers(node, "cx", "cy"), _numbers(node, "rx", "ry"))
    else:
        x1, y1, x2, y2 = _numbers(node, "xtl", "ytl", "xbr", "ybr")
        if not angle:
            return Mark(node, label, (x1, y1, x2, y2))
        points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    centre, cos, sin = points.mean(0), math.cos(angle), math.sin(angle)
    return outlined(node, label, [((points - centre) @ [[cos, sin], [-sin, cos]] + centre).round(2)])


def _mask(node: Element, image_wh: tuple[int, int] | None) -> Mark:
    """CVAT's runs go row by row through the mask's own box, starting with zeros."""
    left, top, width, height = map(int, _numbers(node, "left", "top", "width", "height"))
    check_size(width, height)
    mark = Mark(node, node.get("label"), (left, top, left + width, top + height))
    runs = [int(run) for run in node.attrib["rle"].split(",")]
    if image_wh is None:
        mark.error = "the mask's image declares no size; its box is used"
    elif sum(runs) != width * height or min(runs) < 0:
        mark.rle = {"size": image_wh[::-1], "counts": []}
    else:
        inside = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
        mark.rle, mark.area = pasted(inside, left, top, image_wh), sum(runs[1::2])
    return mark
