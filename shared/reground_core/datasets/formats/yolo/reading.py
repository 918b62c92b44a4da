"""One split's label files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from reground_core.datasets.base import Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.folders import is_file, listing
from reground_core.datasets.formats.yolo import names, rows
from reground_core.datasets.raw import RawImage, RawRegion
from reground_core.datasets.signatures import sniff
from reground_core.errors import InputError
from reground_core.files import read_text
from reground_core.images import read_header


@dataclass(frozen=True)
class Dialect:
    columns: rows.Columns
    names: dict[int, str]


def read(builder: Builder) -> None:
    part, root = builder.part, builder.root
    labels = builder.folder
    class_file = part.class_file or names.find_class_file(labels, root)
    if part.listing:
        files = list(dict.fromkeys(file for _, file in part.listed if os.path.isfile(file)))
        builder.folders.update((file.parent, None) for _, file in part.listed)
    else:
        files = _label_files(builder.listing(".txt"), class_file, root)

    by_id: dict[int, str] = {}
    if class_file:
        if labels.is_relative_to(class_file.parent):
            builder.folder = class_file.parent
        by_id, doubt = names.load_names(builder.use(class_file), partial(_used_ids, builder, files))
        builder.classes.declare((id, {"id": id, "name": name}) for id, name in by_id.items())
        builder.problems += [Problem(doubt)] if doubt else []
    for file in filter(None, (part.settings, part.listing)):
        builder.use(file)
    columns = _columns(builder, labels, files, class_file)

    def load(file: Path) -> RawImage:
        lines, images, image_wh = read_text(file).split("\n"), builder.images.matches(builder.stem(file)), None
        notes = []
        if images and any(lines):
            try:
                image_wh = read_header(images[0]).upright_wh
            except InputError as error:
                notes.append(str(error))
        regions, faults = parse(lines, columns, image_wh)
        if faults and not regions:
            raise InputError(f"{file} holds no YOLO labels: {faults[0]}")
        for region in regions if not by_id else ():
            region.label = None
        return RawImage(regions, notes=notes + [f"{fault}; it is left as it is" for fault in faults], fractions=True)

    builder.add_files(files, load)
    wanted = [builder.images.name_of(image) for image, _ in part.listed if image.is_relative_to(builder.images.path)]
    unlabelled = builder.report_unlabelled(wanted if part.listing else None)
    stems = {builder.stem(file) for file in files} if unlabelled else set()
    # To a trainer, an image with no label file shows no object.
    for image in unlabelled:
        name = builder.images.name_of(image)
        if os.path.splitext(name)[0] not in stems and is_file(image, root):
            builder.add(RawImage([], name), image, list)
    builder.part = replace(builder.part, class_file=class_file, dialect=Dialect(columns, by_id))


def parse(
    lines: list[str], columns: rows.Columns, image_wh: tuple[int, int] | None = None
) -> tuple[list[RawRegion], list[str]]:
    """The regions, whose node is their line's index, and what is wrong with each other line."""
    regions, faults = [], []
    width, height = image_wh or (0, 0)
    for index, line in enumerate(lines):
        if not (fields := rows.fields_of(line)):
            continue
        try:
            label, values = rows.parse(fields, columns)
        except ValueError as error:
            faults.append(f"in line {index + 1}, {error}")
            continue
        if len(values) == 4:
            # A box that was drawn upwards has a negative height.
            x, y, across, down = values[0] * width, values[1] * height, abs(values[2]) * width, abs(values[3]) * height
            box, polygon = _rounded((x - across / 2, y - down / 2, x + across / 2, y + down / 2)), None
        else:
            xs, ys = _rounded(x * width for x in values[::2]), _rounded(y * height for y in values[1::2])
            values[::2], values[1::2] = xs, ys
            box, polygon = [min(xs), min(ys), max(xs), max(ys)], [values] if image_wh else None
        regions.append(RawRegion(index, label, box, polygon, id=index + 1))
    return regions, faults


def _rounded(pixels: Iterable[float]) -> list[float]:
    """Six decimals of a fraction miss a whole pixel by a little, which rounding outward would make a pixel more."""
    return [round(value * 100) / 100 for value in pixels]


def _label_files(files: list[Path], class_file: Path | None, root: Path | None) -> list[Path]:
    return [
        file
        for file in files
        if file != class_file and (not names.OTHER_TEXT.fullmatch(file.name) or sniff(file, root) == "yolo")
    ]


def _texts(files: Iterable[Path], builder: Builder) -> Iterator[str]:
    for file in files:
        with suppress(InputError):
            if builder.confinement.allows(file) and os.path.isfile(file):
                yield read_text(file)


def _used_ids(builder: Builder, files: list[Path]) -> set[int]:
    """In all splits, which must agree on what a number means."""
    others = [file for part in builder.others for file in listing(part.path, ".txt", builder.root)]
    lines = (line for text in _texts([*files, *others], builder) for line in text.split("\n"))
    return {int(fields[0]) for fields in map(rows.fields_of, lines) if len(fields) > 4 and fields[0].isdecimal()}


def _columns(builder: Builder, labels: Path, files: list[Path], class_file: Path | None) -> rows.Columns:
    """`kpt_shape` in the dataset's own YAML is certain. In another nearby, it counts if the lines fit it."""
    if builder.part.dialect:  # An export that is read back.
        return builder.part.dialect.columns
    own = [file for file in (builder.part.settings, class_file) if file and names.is_yaml(file)]
    if shape := next(filter(None, map(_kpt_shape, own)), None):
        return rows.Columns(shape)
    folders = (labels, *labels.parents[: names.LEVELS_ABOVE])
    near = next((file for folder in folders for file in names.yamls_with("kpt_shape", folder, builder.root)), None)
    shape = _kpt_shape(near) if near else None
    columns, doubt = rows.infer(_texts(files, builder), shape)
    if near and shape and columns.kpt_shape == shape:
        builder.use(near)
    builder.problems += [Problem(doubt)] if doubt else []
    return columns


def _kpt_shape(file: Path) -> tuple[int, int] | None:
    match names.load_settings(file).get("kpt_shape"):
        case None:
            return None
        case [str(count), "2" | "3" as dimensions] if count.isdecimal():
            return int(count), int(dimensions)
    raise InputError(f"{file}: `kpt_shape` is the number of keypoints and then 2 or 3, as [17, 3]")
