"""YOLO labels that can be trained on as they are: with their images, a data.yaml, and no column of a detector's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reground_core.datasets.base import Dataset, Entry, Part
from reground_core.datasets.changes import Changes
from reground_core.datasets.converted import Created, NewImage, NewRegion, by_split
from reground_core.datasets.folders import mirrored
from reground_core.datasets.formats.yolo import rows
from reground_core.datasets.formats.yolo.names import is_yaml
from reground_core.datasets.formats.yolo.reading import Dialect, parse
from reground_core.datasets.formats.yolo.settings import settings_text, splits_of
from reground_core.datasets.geometry import rectangle
from reground_core.datasets.layout import Layout, Rewritten
from reground_core.datasets.outlines import joined, traced
from reground_core.errors import InputError
from reground_core.files import read_text

SETTINGS = Path("data.yaml")


def has_one_numbering(dataset: Dataset) -> bool:
    """Splits with class files of their own may number the classes differently, and one data.yaml cannot say so."""
    return all(part.dialect.names == dataset.parts[0].dialect.names for part in dataset.parts)


def arrange(dataset: Dataset, changes: Changes) -> Layout:
    layout = Layout()
    for (part, entries), (labels, images) in zip(dataset.by_part(), _folders(dataset), strict=True):
        top = part.path if part.path.is_dir() else part.path.parent
        for entry in entries:
            if entry.file and entry.name not in changes.skipped:
                place = entry.file.relative_to(top)
                layout.files[entry.file] = labels / place
                if entry.path:
                    layout.images[images / place.with_suffix(entry.path.suffix)] = entry.path
        for image in part.backgrounds:
            layout.images.setdefault(images / image.relative_to(part.images or top), image)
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
    for entry, file in dataset.labelled():
        part = dataset.parts[entry.part]
        if (
            entry.name not in changes.skipped
            and (edited := _edited(entry, file, part, changes, names, ids)) is not None
        ):
            yield file, edited


def create(images: Sequence[NewImage], changes: Changes, one_file: bool) -> Created:
    created, splits = Created(), by_split(images)
    # Trainers take boxes or outlines, and no mix of the two.
    outlines = any(region.polygon or region.mask for image in images for region in image.regions)
    for split, members in splits.items():
        labels, folder, files = Path("labels", split), Path("images", split), {}
        for image in members:
            name = Path(created.place(folder, image.name.replace("/", "_"), image)).stem
            files[f"{name}.txt"] = image
            lines = [_line(region, image.size_wh, outlines) for region in image.regions]
            created.files[labels / f"{name}.txt"] = "".join(lines)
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


def _edited(
    entry: Entry, file: Path, part: Part, changes: Changes, names: dict[int, str], ids: dict[int, int]
) -> str | None:
    """The file's new text, or None if it stays as it is."""
    before, columns = read_text(file).split("\n"), part.dialect.columns
    regions, lines = parse(before, columns)[0], list(before)
    new_ids = {index: ids[change.index] for index, change in changes.relabel(entry, regions) if change.differs}
    removed = set(changes.remove(entry, regions))
    for region in (region for region in regions if region.node not in removed):
        index, known = region.node, part.dialect.names
        if index not in new_ids and known and region.label not in known and region.label in names:
            raise InputError(f"{file} uses class {region.label}, which the class list lacks: add its name first")
        old = rows.fields_of(lines[index])
        fields = [str(new_ids.get(index, old[0])), *old[1 : 1 + columns.labelled(len(old) - 1)]]
        if columns.kpt_shape or len(fields) == 5:
            fields[3:5] = [field.removeprefix("-") for field in fields[3:5]]
        if fields != old:
            lines[index] = " ".join([*fields, *filter(None, ["".join(lines[index].partition("#")[1:])])])
    lines = [line for index, line in enumerate(lines) if index not in removed]
    return None if lines == before else "\n".join(lines)


def _line(region: NewRegion, image_wh: tuple[int, int], as_outline: bool) -> str:
    x1, y1, x2, y2 = region.box_xyxy
    if not as_outline:
        points = np.array([((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)])
    elif region.polygon or region.mask:
        points = joined(region.polygon or (traced(region.mask) if region.mask else ()))
    else:
        points = rectangle(x1, y1, x2, y2)
    return " ".join([str(region.category), *(f"{value:.6f}" for value in (points / image_wh).clip(0, 1).flat)]) + "\n"
