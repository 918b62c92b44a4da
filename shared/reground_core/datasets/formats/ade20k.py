"""ADE20k-150: one PNG of class indices for each image, and the class table objectInfo150.txt."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from reground_core.datasets.base import Annotation, Entry, LazyAnnotations, Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.folders import IMAGE_FOLDERS, LABEL_FOLDERS, mirrored, nearby
from reground_core.errors import InputError
from reground_core.files import read_text
from reground_core.images import opened, read_header
from reground_core.regions import Region, Shape

CLASS_TABLE = "objectInfo150.txt"
UNLABELLED = (0, 255)


def read(builder: Builder) -> None:
    table = nearby(builder.folder, CLASS_TABLE, builder.root)
    if table is None:
        raise InputError(f"the label maps in {builder.path} need {CLASS_TABLE} in a folder above them")
    rows = [line.split(maxsplit=4) for line in read_text(builder.use(table)).splitlines()]
    names = {int(row[0]): first_name(row[4]) for row in rows if len(row) == 5 and row[0].isdecimal()}
    if not names:
        raise InputError(f"{table} has no rows of Idx, Ratio, Train, Val and Name with tabs between them")
    builder.folder, builder.part = table.parent, replace(builder.part, shapes="masks")
    builder.classes.declare((value, {"id": value, "name": name}) for value, name in names.items())
    categories = {value: builder.classes.index(value) for value in names}
    files = builder.listing(".png")
    places = [place for name in IMAGE_FOLDERS if (place := mirrored(builder.path, LABEL_FOLDERS, name))]
    builder.locate_images(list(map(builder.stem, files)), by_stem=True, places=places)
    for file in files:
        try:
            image_wh = read_header(builder.use(file)).upright_wh
        except InputError as error:
            builder.problems.append(Problem(str(error), file.name))
            continue
        image = builder.pair(file, builder.stem(file))
        name = builder.name_image(file.stem, image)
        annotations = LazyAnnotations(partial(_annotations, file, image_wh, categories))
        regions = partial(_regions, file)
        builder.entries.append(Entry(name, image, annotations, regions, image_wh, file.stem, file, builder.part.split))
    builder.report_unlabelled()


def first_name(names: str) -> str:
    return re.split("[,;]", names)[0].strip()


def _annotations(file: Path, image_wh: tuple[int, int], categories: dict[int, int | None]) -> list[Annotation]:
    try:
        areas = _areas(_values(file))
    except InputError:
        # One region stands for the damaged map, and fails with the cause when its geometry is loaded.
        return [Annotation(0, math.prod(image_wh))]
    return [Annotation(value, area, categories.get(value)) for value, area in areas.items()]


def _regions(file: Path) -> list[Region]:
    values = np.asfortranarray(_values(file))
    masks = (values == value for value in _areas(values))
    return [Region(box_xyxy=Shape.from_mask(mask).box_xyxy, rle=Region.from_mask(mask).rle) for mask in masks]


def _areas(values: np.ndarray) -> dict[int, int]:
    areas = np.bincount(values.ravel("K")).tolist()
    return {value: area for value, area in enumerate(areas) if area and value not in UNLABELLED}


def _values(file: Path) -> np.ndarray:
    with opened(file) as image:
        values = np.asarray(image)
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise InputError(f"{file.name} holds colours, not class indices")
    return values if values.ndim == 2 else values[..., 0]
