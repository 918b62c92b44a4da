"""YOLO labels that can be trained on as they are: with their images, a data.yaml, and no column of a detector's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reground_core.datasets.base import Dataset, Entry, Part
from reground_core.datasets.changes import Changes
from reground_core.datasets.documents import edited_lines
from reground_core.datasets.folders import mirrored
from reground_core.datasets.formats.yolo import rows
from reground_core.datasets.formats.yolo.names import is_yaml
from reground_core.datasets.formats.yolo.reading import Dialect, parse
from reground_core.datasets.formats.yolo.settings import settings_text, splits_of
from reground_core.datasets.layout import Layout, Rewritten
from reground_core.datasets.plain import Created, PlainImage, PlainRegion, by_split, size_of
from reground_core.errors import InputError
from reground_core.files import read_text

SETTINGS = Path("data.yaml")


def has_one_numbering(dataset: Dataset) -> bool:
    """Splits with class files of their own may number the classes differently, and one data.yaml cannot say so."""
    return all(part.dialect.names == dataset.parts[0].dialect.names for part in dataset.parts)


def arrange(dataset: Dataset, changes: Changes) -> Layout:
    layout, others = Layout(), set(dataset.files) - {entry.file for entry in dataset.entries}
    for (part, entries), (labels, images) in zip(dataset.by_part(), _folders(dataset), strict=True):
        for entry in (entry for entry in entries if entry.name not in changes.skipped):
            place = _place(entry, part)
            if entry.file:
                layout.files[entry.file] = labels / place
            if entry.path:
                layout.images[images / place.with_suffix(entry.path.suffix)] = entry.path
        # What lies among the labels and is none goes along as it is.
        for file in others if not part.listing else ():
            if file.suffix.lower() == ".txt" and file != part.class_file and file.is_relative_to(part.path):
                layout.files[file] = labels / file.relative_to(part.path)
        class_file = SETTINGS
        if part.class_file and not is_yaml(part.class_file):
            class_file = layout.files[part.class_file] = dataset.place(part.class_file)
        dialect = replace(part.dialect, columns=rows.Columns(part.dialect.columns.kpt_shape))
        layout.parts.append(Part("yolo", labels, part.split, class_file=class_file, dialect=dialect))
    layout.notes = _splits(dataset, changes)[1]
    return layout


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    first = dataset.parts[0]
    names, ids = _numbering(dataset, changes)
    for file in {part.class_file for part in dataset.parts if part.class_file and not is_yaml(part.class_file)}:
        lines = [names.get(id, "") for id in range(max(names) + 1)]
        if lines != read_text(file).splitlines():
            yield file, "\n".join([*lines, ""])
    source = next((file for file in (first.class_file, first.settings) if file and is_yaml(file)), None)
    values = _splits(dataset, changes)[0]
    old = read_text(source) if source else ""
    if shape := next(filter(None, (part.dialect.columns.kpt_shape for part in dataset.parts)), None):
        values["kpt_shape"] = list(shape)
    same_names = source == first.class_file and names == first.dialect.names
    text = settings_text(old, values, None if same_names else names)
    for name in {SETTINGS, Path(source.name) if source else SETTINGS}:
        yield name, text
    outlines = any(part.shapes != "boxes" for part in dataset.parts)
    for (part, entries), (labels, _) in zip(dataset.by_part(), _folders(dataset), strict=True):
        for entry in (entry for entry in entries if entry.name not in changes.skipped):
            before = read_text(entry.file) if entry.file else ""
            if (text := _edited(before, entry, part, changes, names, ids, outlines)) != before:
                yield entry.file or labels / _place(entry, part), text


def create(images: Sequence[PlainImage], changes: Changes, one_file: bool) -> Created:
    created, splits = Created(), by_split(images)
    # Trainers take boxes or outlines, and no mix of the two.
    outlines = any(region.polygon or region.mask for image in images for region in image.regions)
    for split, members in splits.items():
        labels, folder, files = Path("labels", split), Path("images", split), {}
        for image in members:
            name = Path(created.place(folder, image.name.replace("/", "_"), image)).stem
            files[f"{name}.txt"] = image
            lines = ([str(region.category), *_numbers(region, image.size_wh, outlines)] for region in image.regions)
            created.files[labels / f"{name}.txt"] = "".join(" ".join(fields) + "\n" for fields in lines)
        part = Part("yolo", labels, images=folder, class_file=SETTINGS, dialect=Dialect(rows.Columns(), {}))
        created.parts.append((part, [files[name] for name in sorted(files)]))
    values, created.notes = splits_of([(split, Path("images", split)) for split in splits])
    if not changes.names:
        raise InputError("the dataset has no classes")
    created.files[SETTINGS] = settings_text("", values, dict(enumerate(changes.names)))
    if crowds := sum(region.crowd for image in images for region in image.regions):
        created.notes.append(f"YOLO knows no crowds, so {crowds:,} of them are written as ordinary objects")
    return created


def _folders(dataset: Dataset) -> list[tuple[Path, Path]]:
    """For each part, where its labels and its images go. Its layout stays if a trainer can follow it."""
    folders: list[tuple[Path, Path]] = []
    for index, part in enumerate(dataset.parts):
        stays = len(dataset.parts) > 1 or (part.class_file and dataset.folder == part.class_file.parent)
        labels = dataset.place(part.path)
        inside = dataset.folder and part.path.is_dir() and part.path.is_relative_to(dataset.folder)
        if not (stays and inside) or part.listing or "images" in labels.parts:
            labels = Path("labels", part.split or "train")
        if any(labels == other for other, _ in folders):
            labels = labels.with_name(f"{labels.name}{index}")
        folders.append((labels, mirrored(labels, ["labels"], "images") or labels))
    return folders


def _splits(dataset: Dataset, changes: Changes) -> tuple[dict, list[str]]:
    used = {entry.part for entry in dataset.entries if entry.name not in changes.skipped}
    folders = enumerate(zip(dataset.parts, _folders(dataset), strict=True))
    return splits_of([(part.split, images) for index, (part, (_, images)) in folders if index in used])


def _numbering(dataset: Dataset, changes: Changes) -> tuple[dict[int, str], dict[int, int]]:
    """The names by id, and the id of each of the classes of `changes`."""
    names, ids = dict(dataset.parts[0].dialect.names), dict(dataset.parts[0].class_keys)
    if not names:
        # Numbers that stay had no names, and must not come to mean a new class.
        left = [
            int(regions[place].label)
            for entry, file in dataset.labelled()
            if entry.name not in changes.skipped
            for regions in [parse(read_text(file).split("\n"), dataset.parts[entry.part].dialect.columns)[0]]
            for place, _, index in changes.kept(entry)
            if index is None
        ]
        names = {id: f"class {id}" for id in range(max(left, default=-1) + 1)}
    for id, index in enumerate(range(len(changes.classes), len(changes.names)), max(names, default=-1) + 1):
        names[id], ids[index] = changes.names[index], id
    return names or {0: "class 0"}, ids


def _place(entry: Entry, part: Part) -> Path:
    """Of the entry's label file within its part, whether or not it has one yet."""
    if entry.file:
        return entry.file.relative_to(part.path if part.path.is_dir() else part.path.parent)
    assert entry.path and part.images
    return entry.path.relative_to(part.images).with_suffix(".txt")


def _edited(
    text: str, entry: Entry, part: Part, changes: Changes, names: dict[int, str], ids: dict[int, int], outlines: bool
) -> str:
    lines, columns = text.split("\n"), part.dialect.columns
    regions = parse(lines, columns)[0]
    reshaped = dict(changes.reshape(entry, regions))
    new_ids = {index: ids[change.index] for index, change in changes.relabel(entry, regions) if change.differs}
    removed = set(changes.remove(entry, regions))
    for region in (region for region in regions if region.node not in removed):
        index, known = region.node, part.dialect.names
        if index not in new_ids and known and region.label not in known and region.label in names:
            raise InputError(f"{entry.file} uses class {region.label}, which the class list lacks: add its name first")
        old = rows.fields_of(lines[index])
        fields = [str(new_ids.get(index, old[0])), *old[1 : 1 + columns.labelled(len(old) - 1)]]
        if columns.kpt_shape or len(fields) == 5:
            fields[3:5] = [field.removeprefix("-") for field in fields[3:5]]
        if new := reshaped.get(index):
            end = 5 if columns.kpt_shape else len(fields)
            fields[1:end] = _numbers(new, size_of(entry), bool(new.polygon))
        if fields != old:
            lines[index] = " ".join([*fields, *filter(None, ["".join(lines[index].partition("#")[1:])])])
    # A new pose has no keypoint that is labelled.
    padding = ["0"] * math.prod(columns.kpt_shape or [0])
    added = [
        " ".join([str(ids[new.category or 0]), *_numbers(new, size_of(entry), outlines), *padding])
        for new in changes.additions(entry)
    ]
    return edited_lines(lines, removed, added)


def _numbers(region: PlainRegion, image_wh: tuple[int, int], as_outline: bool) -> list[str]:
    x1, y1, x2, y2 = region.box_xyxy
    points = region.outline() if as_outline else np.array([((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)])
    return [f"{value:.6f}" for value in (points / image_wh).clip(0, 1).flat]
