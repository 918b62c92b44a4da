"""DOTA: one text file for each image, with a line of four corners in pixels, a name and a difficulty."""

import re
from pathlib import Path

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import Changes
from reground_core.datasets.documents import edited_lines
from reground_core.datasets.formats.yolo.names import OTHER_TEXT
from reground_core.datasets.geometry import decimal, number, rectangle
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import PlainRegion
from reground_core.datasets.raw import RawImage, outlined
from reground_core.errors import InputError
from reground_core.files import read_text

ROW = re.compile(r"\s*(?P<corners>(?:\S+\s+){8})(?P<name>\S.*?)(?:\s+\d)?\s*")
HEADERS = ("imagesource:", "gsd:")


def read(builder: Builder) -> None:
    files = [file for file in builder.listing(".txt") if not OTHER_TEXT.fullmatch(file.name)]
    builder.add_files(files, lambda file: _parse(read_text(file).split("\n"), file))
    builder.report_unlabelled()


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for entry, file in dataset.labelled():
        if not changes.touches(entry):
            continue
        lines = read_text(file).split("\n")
        regions = _parse(lines, file).regions
        rows = {region.node: ROW.fullmatch(lines[region.node]) for region in regions}
        # The name comes after the corners, so that changing it leaves their place as it is.
        edits = [
            (index, "name", _word(change.name)) for index, change in changes.relabel(entry, regions) if change.differs
        ]
        edits += [(index, "corners", _corners(new)) for index, new in changes.reshape(entry, regions)]
        for index, field, text in edits:
            if row := rows[index]:
                lines[index] = lines[index][: row.start(field)] + text + lines[index][row.end(field) :]
        added = [f"{_corners(new)}{_word(changes.name_of(new))} 0" for new in changes.additions(entry)]
        yield file, edited_lines(lines, changes.remove(entry, regions), added)


def _word(name: str) -> str:
    """DOTA's tools split a line at every space, and an underscore is a space to the models."""
    return "_".join(name.split())


def _corners(region: PlainRegion) -> str:
    points = region.outline() if [len(part) for part in region.polygon] == [4] else rectangle(*region.box_xyxy)
    return "".join(f"{decimal(value)} " for value in points.flat)


def _parse(lines: list[str], file: Path) -> RawImage:
    regions, notes = [], []
    for index, line in enumerate(lines):
        row = ROW.fullmatch(line)
        if row and None not in (values := list(map(number, row["corners"].split()))):
            regions.append(outlined(index, row["name"], [np.array(values, float).reshape(4, 2)]))
            regions[-1].id = index + 1
        elif line.strip() and not line.startswith(HEADERS):
            notes.append(f"line {index + 1} is not eight coordinates and a name, and is left as it is")
    if notes and not regions:
        raise InputError(f"{file} holds no DOTA labels: {notes[0]}")
    return RawImage(regions, notes=notes)
