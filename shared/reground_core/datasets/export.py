"""Writing a user's dataset back with other labels, in its own format or in another."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from reground_core.datasets.base import Corners, Dataset, Entry, NewRegion, RegionKey
from reground_core.datasets.changes import Attributes, Changes, Labels, Unnamed
from reground_core.datasets.conversion import convert
from reground_core.datasets.discovery import FORMATS, ONE_FILE, Location, read_part
from reground_core.datasets.documents import expecting
from reground_core.datasets.folders import absolute
from reground_core.datasets.layout import Images, Layout, bring, put, same_layout
from reground_core.datasets.plain import lies_at, size_of
from reground_core.errors import InputError
from reground_core.files import appearing
from reground_core.regions import Region
from reground_core.vocabulary import plain

Target = Literal["coco", "yolo", "label-studio"]

FILE_SUFFIXES = (".json", ".jsonl", ".xml", ".txt", ".yaml", ".yml", ".csv", ".zip")
WITH_ATTRIBUTES = ("coco", "coco-panoptic", "coco-results", "label-studio")
FIXED_GEOMETRY = {
    "coco-panoptic": "panoptic segments cannot overlap",
    "folders": "with a folder for each class, an image is its only region",
}


@dataclass(frozen=True)
class Written:
    format: str
    images: int
    regions: int
    unnamed: int
    """Regions that had no class, whatever became of them."""
    removed: Sequence[RegionKey]
    skipped_images: Sequence[str]
    notes: Sequence[str]
    """What the user should know before training on it, a line each."""


def can_write(dataset: Dataset) -> bool:
    """Whether it can be written with no `format`. Any dataset of regions can be converted."""
    return dataset.format == "photos" or hasattr(FORMATS.get(dataset.format), "write")


def write_dataset(
    dataset: Dataset,
    labels: Labels,
    out: Location,
    *,
    remove: Collection[RegionKey] = (),
    add: Sequence[NewRegion] = (),
    move: Mapping[RegionKey, Corners] | None = None,
    format: Target | None = None,
    unnamed: Unnamed = "leave",
    within: Collection[RegionKey] | None = None,
    classes: Sequence[str] = (),
    attributes: Attributes | None = None,
    images: Images = "link",
) -> Written:
    """Write the dataset to `out` with only these changes. It is read back, and appears whole or not at all.

    `out` becomes a folder with the labels and images, or one file if it has the suffix of a format of one file.
    `unnamed` says what becomes of regions that still have no class; unless the format changes, only of those `within`.
    `move` gives a region another box, to which its outline or mask is scaled. `classes` gives new classes their order.
    """
    out = absolute(out)
    for name, value, choices in (("format", format or "coco", Target), ("images", images, Images)):
        if value not in get_args(choices):
            raise InputError(f"{name} is one of {', '.join(get_args(choices))}, not {value!r}")
    format = format or ("coco" if dataset.format == "photos" else None)
    if dataset.format == "yolo" and not FORMATS["yolo"].has_one_numbering(dataset):
        format, converts = format or "yolo", True
    else:
        converts = format not in (None, dataset.format)
    if dataset.format not in FORMATS:
        raise InputError("a dataset of phrases has no labels to write: export to .jsonl")
    if not converts and not can_write(dataset):
        raise InputError(
            f"{dataset.format} has no label for each region that could be rewritten: use --format, or export to .jsonl"
        )
    if (add or move) and not converts and dataset.format in FIXED_GEOMETRY:
        raise InputError(f"{FIXED_GEOMETRY[dataset.format]}, so none can be added or moved: use --format coco")
    changes = Changes(
        dataset, labels, remove, unnamed, None if converts else within, classes, attributes or {}, add, move or {}
    )
    target = format or dataset.format
    one_file = _is_one_file(dataset, out, target, converts)
    _check_place(dataset, out)
    with appearing(out) as draft, expecting(dataset.format, dataset.path):
        if converts:
            count, regions, notes = convert(dataset, changes, FORMATS[target], draft, one_file, images)
        else:
            notes = _rewrite(dataset, changes, draft, one_file, images)
            kept = [entry for entry in dataset.entries if entry.name not in changes.skipped]
            count, regions = len(kept), sum(len([*changes.kept(entry), *changes.additions(entry)]) for entry in kept)
    if attributes and target not in WITH_ATTRIBUTES:
        notes.append(f"{target} has no place for attributes, so they are not written")
    keys = ((entry.name, item.id) for entry in dataset.entries for item in entry.annotations)
    removed = [key for key in keys if key in changes.removed]
    return Written(target, count, regions, len(changes.unnamed), removed, sorted(changes.skipped), notes)


def _is_one_file(dataset: Dataset, out: Path, format: str, converts: bool) -> bool:
    if out.suffix.lower() not in FILE_SUFFIXES:
        return False
    if converts:
        suffix = ".json" if format in ONE_FILE else None
    else:
        alone = list(dataset.files) == [dataset.path] or (format == "coco-results" and len(dataset.parts) == 1)
        suffix = dataset.path.suffix.lower() if alone and format != "yolo" else None
    if out.suffix.lower() != suffix:
        shape = f"a {suffix} file or a folder" if suffix else "a folder"
        other = ", or convert it with --format coco" if out.suffix.lower() == ".json" and not converts else ""
        if format == "coco":
            other = ", or choose one split with --split" if not suffix else ""
        raise InputError(f"{out.name} names a {out.suffix} file, but this {format} dataset needs {shape}{other}")
    return True


def _check_place(dataset: Dataset, out: Path) -> None:
    if dataset.format == "photos" and out.suffix.lower() == ".json":
        return
    folders = {*(part.path for part in dataset.parts), *(file.parent for _, file in dataset.labelled())}
    real = Path(os.path.realpath(out))
    for folder in sorted(folders):
        if real.is_relative_to(folder.resolve()) and not os.path.lexists(out):
            raise InputError(f"{out} lies inside the dataset's label folder {folder}: choose a place outside it")


def _rewrite(dataset: Dataset, changes: Changes, draft: Path, one_file: bool, images: Images) -> list[str]:
    """The dataset's own files, of which the format's writer changes some."""
    module = FORMATS[dataset.format]
    if one_file:
        top, part = draft.parent, replace(dataset.parts[0], path=Path(draft.name))
        layout = Layout({dataset.path: part.path}, parts=[part])
    else:
        top, layout = draft, getattr(module, "arrange", same_layout)(dataset, changes)
        draft.mkdir()
    unchanged = dict(layout.files)
    for file, content in module.write(dataset, changes):
        if one_file and file != dataset.path:
            raise InputError(f"the changes reach {file.name} too: export to a folder, or use --format coco")
        place = unchanged.pop(file, None) if file.is_absolute() else file
        if place and content is not None:
            put(top / place, content)
    for file, place in unchanged.items():
        bring(file, top / place, link=images != "copy" and place in layout.images)
    for place, image in layout.images.items() if images != "none" else ():
        bring(image, top / place, link=images == "link")
    try:
        _compare(dataset, changes, layout, top)
    except InputError as error:
        raise InputError(
            f"nothing was exported, as it would not read back as intended. A new label may be too long, or hold a "
            f"character that the {dataset.format} format cannot: {error}"
        ) from None
    return layout.notes


def _compare(dataset: Dataset, changes: Changes, layout: Layout, top: Path) -> None:
    """Every image must come back with the regions that stay, and each with its geometry and intended label."""
    for (old, entries), part in zip(dataset.by_part(), layout.parts, strict=True):
        if not (kept := [entry for entry in entries if entry.name not in changes.skipped]):
            continue
        part = replace(part, path=top / part.path, class_file=part.class_file and top / part.class_file)
        result = read_part(part, old.images)
        names = [plain(category.name) for category in result.vocabulary.categories] if result.vocabulary else []
        intended = [plain(name) for name in changes.names]
        gone = {entry.place for entry in entries if entry.name in changes.skipped}
        places = (place for place in itertools.count() if place not in gone)
        by_place = dict(zip(places, result.entries, strict=False))
        by_file, by_image = ({getattr(entry, name): entry for entry in result.entries} for name in ("file", "path"))
        for entry in kept:
            if dataset.format in ONE_FILE:
                twin = by_place.get(entry.place)
            elif entry.file:
                twin = by_file.get(top / layout.files[entry.file])
            else:
                twin = by_image.get(entry.path, entry)
            meant = [index for _, _, index in changes.kept(entry)] + [new.category for new in changes.additions(entry)]
            if twin is None or len(twin.annotations) != len(meant):
                raise InputError(f"{entry.name} would not have its {len(meant)} regions")
            for index, new in zip(meant, twin.annotations, strict=True):
                found = None if new.category is None else names[new.category]
                # Numbers that had no names file get names of their own.
                if found != (None if index is None else intended[index]) and (index is not None or dataset.vocabulary):
                    raise InputError(f"region {new.id!r} of {entry.name} would have the label {found!r}")
            if changes.touches(entry) and not _has_its_geometry(entry, twin, changes):
                raise InputError(f"a region of {entry.name} would change its shape")


def _has_its_geometry(entry: Entry, twin: Entry, changes: Changes) -> bool:
    try:
        before = entry.regions()
    except InputError:
        return True
    kept = [changes.moved.get((entry.name, item.id), before[place]) for place, item, _ in changes.kept(entry)]
    # Regions that stay are compared as text, since NaN differs from itself.
    return all(
        repr(meant) == repr(found) if isinstance(meant, Region) else lies_at(found, meant.box_xyxy, size_of(entry))
        for meant, found in zip([*kept, *changes.additions(entry)], twin.regions(), strict=True)
    )
