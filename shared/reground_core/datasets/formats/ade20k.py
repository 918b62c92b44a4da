"""ADE20k-150: one PNG of class indices for each image, and the class table objectInfo150.txt."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from reground_core.datasets.base import Annotation, Entry, Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.folders import IMAGE_FOLDERS, LABEL_FOLDERS, listing, mirrored, nearby, upright_wh
from reground_core.errors import InputError
from reground_core.files import read_text
from reground_core.images import opened
from reground_core.regions import Region, Shape

CLASS_TABLE = "objectInfo150.txt"
UNLABELLED = (0, 255)


def read(builder: Builder) -> None:
    table = nearby(builder.folder, [CLASS_TABLE], builder.root)
    if table is None:
        raise InputError(f"the label maps in {builder.path} need {CLASS_TABLE} in a folder above them")
    rows = [line.split(maxsplit=4) for line in read_text(builder.use(table)).splitlines()]
    names = {int(row[0]): first_name(row[4]) for row in rows if len(row) == 5 and row[0].isdecimal()}
    if not names:
        raise InputError(f"{table} has no rows of Idx, Ratio, Train, Val and Name with tabs between them")
    builder.folder = table.parent
    builder.declare((value, {"id": value, "name": name}) for value, name in names.items())
    categories = {value: index for index, value in enumerate(names)}
    files = listing(builder.path, ".png", builder.root)
    places = [place for name in IMAGE_FOLDERS if (place := mirrored(builder.path, LABEL_FOLDERS, name))]
    builder.locate_images([str(builder.relative(file)) for file in files], by_stem=True, places=places)
    for file in files:
        try:
            label_map = LabelMap(builder.use(file), categories)
        except InputError as error:
            builder.problems.append(Problem(str(error), file.name))
            continue
        image = builder.pair(file)
        name = builder.name_image(file.stem, image)
        builder.entries.append(Entry(name, image, label_map, label_map.regions, label_map.size_wh, file.stem, file))
    builder.report_unlabelled()


def first_name(names: str) -> str:
    return re.split("[,;]", names)[0].strip()


class LabelMap(Sequence[Annotation]):
    """The classes in one PNG, which is decoded only when they are asked for."""

    def __init__(self, file: Path, categories: dict[int, int]) -> None:
        self._file, self._categories = file, categories
        self.size_wh = upright_wh(file)

    def __len__(self) -> int:
        return len(self._annotations)

    def __getitem__(self, index: Any) -> Any:
        return self._annotations[index]

    def regions(self) -> list[Region]:
        values = np.asfortranarray(self._values())
        masks = (values == annotation.id for annotation in self)
        return [Region(box_xyxy=Shape.from_mask(mask).box_xyxy, rle=Region.from_mask(mask).rle) for mask in masks]

    @cached_property
    def _annotations(self) -> list[Annotation]:
        try:
            areas = np.bincount(self._values().ravel())
        except InputError:
            # One region stands for the damaged map, and fails with the cause when its geometry is loaded.
            return [Annotation(0, math.prod(self.size_wh))]
        values = [value for value in np.flatnonzero(areas).tolist() if value not in UNLABELLED]
        return [Annotation(value, int(areas[value]), self._categories.get(value)) for value in values]

    def _values(self) -> np.ndarray:
        with opened(self._file) as image:
            values = np.asarray(image)
        if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
            raise InputError(f"{self._file.name} holds colours, not class indices")
        return values if values.ndim == 2 else values[..., 0]
