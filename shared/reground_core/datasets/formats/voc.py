"""Pascal VOC: one XML file for each image, with the outlines and rotations that other tools have added to it."""

import math
import re
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.documents import append_element, dump_xml, load_xml, text_of, without
from reground_core.datasets.geometry import bounds, corners, decimal, number, rectangle, rotated, size_wh
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import PlainRegion
from reground_core.datasets.raw import RawImage, RawRegion, outlined

SIDES = ("xmin", "ymin", "xmax", "ymax")
# `x1`, LabelMe's `pt/x`, and `x_left_top` of the aerial datasets.
COORDINATE = re.compile(r"[xy](\d*|_(left|right)_\w+)")
OUTLINES = ("polygon", "robndbox", "bndbox", "points")


def read(builder: Builder) -> None:
    builder.add_files(builder.listing(".xml"), lambda file: parse(load_xml(file)))
    builder.report_unlabelled()


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for entry, file in dataset.labelled():
        if not changes.touches(entry):
            continue
        document = load_xml(file)
        regions = parse(document).regions
        for node, change in changes.relabel(entry, regions):
            if change.differs:
                _child(node, "name").text = change.name
                node[:] = [child for child in node if child.tag != CONFIDENCE]
            if change.confidence is not None:
                _child(node, CONFIDENCE).text = str(change.confidence)
        for node, new in changes.reshape(entry, regions):
            _draw(node, new)
        document[:] = without(document, changes.remove(entry, regions))
        for new in changes.additions(entry):
            fields = {"name": changes.name_of(new), "pose": "Unspecified", "truncated": "0", "difficult": "0"}
            fields |= {} if new.confidence is None else {CONFIDENCE: str(new.confidence)}
            _draw(append_element(document, "object", fields), new)
        yield file, dump_xml(document)


def parse(document: Element) -> RawImage:
    if document.tag != "annotation":
        raise ValueError(f"<{document.tag}> in place of <annotation>")
    regions, notes = [], []
    for place, node in enumerate(document.findall("object"), 1):
        # The LabelMe web tool keeps what was deleted.
        if text_of(node, "deleted") == "1":
            continue
        if region := _region(node):
            region.id = place
            regions.append(region)
        else:
            notes.append(f"object {place} has no box and no outline, and is left as it is")
    declared_wh = size_wh(text_of(document, "size/width"), text_of(document, "size/height")) or size_wh(
        text_of(document, "imagesize/ncols"), text_of(document, "imagesize/nrows")
    )
    return RawImage(regions, text_of(document, "filename"), declared_wh, notes=notes)


def _region(node: Element) -> RawRegion | None:
    label = text_of(node, "name")
    sides = next((item for tag in ("bndbox", "segm/box") if (item := node.find(tag)) is not None), None)
    box_xyxy = None if sides is None else [number(sides.findtext(side)) for side in SIDES]
    box = corners(box_xyxy)
    if (points := _outline(node)) is not None:
        if text_of(node, "type") == "bounding_box" and len(points) > 1:
            return RawRegion(node, label, bounds(points))
        region = outlined(node, label, [points])
        region.box_xyxy = box or region.box_xyxy
        return region
    if (turned := node.find("robndbox")) is not None:
        x, y, width, height, radians = (number(turned.findtext(tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        if x is None or y is None or width is None or height is None or radians is None:
            return RawRegion(node, label, box, error="the robndbox lacks a number for cx, cy, w, h or angle")
        upright = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return outlined(node, label, [rotated(upright, math.degrees(radians))])
    if box and (degrees := _rotation(node)):
        return outlined(node, label, [rotated(rectangle(*box), degrees)])
    return None if box_xyxy is None else RawRegion(node, label, box_xyxy)


def _outline(node: Element) -> np.ndarray | None:
    for child in (child for tag in OUTLINES for child in node.iterfind(tag)):
        leaves = [leaf for leaf in child.iter() if isinstance(leaf.tag, str) and COORDINATE.fullmatch(leaf.tag)]
        xs, ys = ([number(leaf.text) for leaf in leaves if leaf.tag[0] == axis] for axis in "xy")
        if xs and len(xs) == len(ys):
            return np.array([xs, ys], float).T
    return None


def _rotation(node: Element) -> float | None:
    """CVAT's, in degrees."""
    attributes = node.iterfind("attributes/attribute")
    return next((number(item.findtext("value")) for item in attributes if text_of(item, "name") == "rotation"), None)


def _draw(node: Element, region: PlainRegion) -> None:
    """In place of any geometry that the object has."""
    points = node.find("polygon/pt") is not None
    node[:] = [child for child in node if child.tag not in (*OUTLINES, "segm") and child.text != "robndbox"]
    for attribute in node.findall("attributes/attribute"):
        if text_of(attribute, "name") == "rotation":
            _child(attribute, "value").text = "0"
    # VOC's own tools take only whole pixels.
    append_element(
        node, "bndbox", {side: str(round(value)) for side, value in zip(SIDES, region.box_xyxy, strict=True)}
    )
    if points or region.polygon or region.mask:
        polygon = SubElement(node, "polygon")
        for place, (x, y) in enumerate(region.outline(), 1):
            if points:  # As the LabelMe web tool writes them.
                append_element(polygon, "pt", {"x": decimal(x), "y": decimal(y)})
            else:
                SubElement(polygon, f"x{place}").text, SubElement(polygon, f"y{place}").text = decimal(x), decimal(y)


def _child(node: Element, tag: str) -> Element:
    found = node.find(tag)
    return SubElement(node, tag) if found is None else found
