"""Pascal VOC: one XML file of boxes for each image."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder, Sheet
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.documents import dump_xml, load_xml, text_of
from reground_core.datasets.folders import listing
from reground_core.datasets.marks import Mark, number, size_wh

SIDES = ("xmin", "ymin", "xmax", "ymax")


def read(builder: Builder) -> None:
    builder.add_files(listing(builder.path, ".xml", builder.root), lambda file: sheet(load_xml(file)))


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    for entry, file in dataset.labelled():
        document = load_xml(file)
        edits = list(changes.of(entry, sheet(document).marks))
        for node, change in edits:
            if change.differs:
                _child(node, "name").text = change.name
                node[:] = [child for child in node if child.tag != CONFIDENCE]
            if change.confidence is not None:
                _child(node, CONFIDENCE).text = str(change.confidence)
        if edits:
            yield file, dump_xml(document)


def sheet(document: Element) -> Sheet:
    if document.tag != "annotation":
        raise ValueError(f"<{document.tag}> in place of <annotation>")
    marks = [
        Mark(node, text_of(node, "name"), [number(text_of(node, f"bndbox/{side}")) for side in SIDES])
        for node in document.findall("object")
    ]
    declared_wh = size_wh(text_of(document, "size/width"), text_of(document, "size/height"))
    return Sheet(marks, text_of(document, "filename"), declared_wh)


def _child(node: Element, tag: str) -> Element:
    found = node.find(tag)
    return SubElement(node, tag) if found is None else found
