"""DOTA: one text file for each image, with a line of four corners in pixels, a name and a difficulty."""

import re
from pathlib import Path

import numpy as np

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import Changes
from reground_core.datasets.formats.yolo.names import OTHER_TEXT
from reground_core.datasets.geometry import number
from reground_core.datasets.layout import Rewritten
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
        for (index, (start, end)), change in changes.relabel(entry, regions):
            if change.differs:
                # DOTA's tools split a line at every space, and an underscore is a space to the models.
                lines[index] = lines[index][:start] + "_".join(change.name.split()) + lines[index][end:]
        removed = {index for index, _ in changes.remove(entry, regions)}
        yield file, "\n".join(line for index, line in enumerate(lines) if index not in removed)


def _parse(lines: list[str], file: Path) -> RawImage:
    regions, notes = [], []
    for index, line in enumerate(lines):
        row = ROW.fullmatch(line)
        if row and None not in (values := list(map(number, row["corners"].split()))):
            regions.append(outlined((index, row.span("name")), row["name"], [np.array(values, float).reshape(4, 2)]))
            regions[-1].id = index + 1
        elif line.strip() and not line.startswith(HEADERS):
            notes.append(f"line {index + 1} is not eight coordinates and a name, and is left as it is")
    if notes and not regions:
        raise InputError(f"{file} holds no DOTA labels: {notes[0]}")
    return RawImage(regions, notes=notes)
