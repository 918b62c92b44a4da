"""From the paths in a data.yaml to label folders: as Ultralytics reads them, or else as they were before a move."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from reground_core.datasets.base import Part
from reground_core.datasets.folders import absolute, common, is_file, is_folder, mirrored, posix, split_in
from reground_core.datasets.formats.yolo.names import CLASS_FILES, load_settings, yamls_with
from reground_core.files import read_text

SPLIT_KEYS = {"train": ("train",), "val": ("val", "validation"), "test": ("test",)}


def parts_of(file: Path, root: Path | None) -> tuple[list[Part], list[str]]:
    """The splits that the file declares, and a line for each that is missing or could be meant otherwise."""
    settings, top = load_settings(file), file.parent
    parts, notes = [], []
    declared = []
    for split, keys in SPLIT_KEYS.items():
        values: Any = next((settings[key] for key in keys if key in settings), [])
        declared += [(split, posix(str(value))) for value in (values if isinstance(values, list) else [values])]
    # All splits start from one folder: the first of those that `path` can mean in which any of them is.
    bases = _bases(top, posix(str(settings.get("path", ""))), root)
    relative = [way for _, way in declared if not way.is_absolute()]
    exact = (base for base in bases if any(_part(base / way, base, root) for way in relative))
    base = next(exact, None) or (top if "path" not in settings else None)
    for split, way in declared:
        moved = list(_tails(top, posix(str(settings.get("path", ""))) / way))
        places = (
            [(base or top) / way, (base or top) / str(way).removeprefix("../")] if base or way.is_absolute() else []
        )
        # A `path` that is there is the dataset, and what it lacks is missing.
        if not (base and base != top and not way.is_absolute()):
            places += moved
        part = next(filter(None, (_part(place, base or top, root) for place in places)), None)
        if part is None:
            notes.append(f"the `{split}` split, {way}, has no labels that can be found")
            continue
        parts.append(replace(part, split=split, class_file=file if "names" in settings else None, settings=file))
        if not part.path.is_relative_to(top) and any(_part(place, top, root) for place in moved):
            notes.append(f"{file.name} leads `{split}` to {part.path}, and not to the labels that lie beside it")
    return parts, notes


def as_declared(folder: Path, found: list[Part], root: Path | None) -> tuple[list[Part], list[str]]:
    """The splits of the folder's own data.yaml, where it knows more than the label folders that were found in it."""
    files = yamls_with("train", folder, root)
    files = [file for file in files if file.name in CLASS_FILES][:1] or files
    if len(files) != 1:
        return found, []
    parts, notes = parts_of(files[0], root)
    knows_more = len(found) > 1 or len({part.path for part in parts}) > 1 or any(part.listing for part in parts)
    if not parts or not knows_more or not all(part.path.is_relative_to(folder) for part in parts):
        return found, []
    others = [
        item.path
        for item in found
        if not any(item.path.is_relative_to(part.path) or part.path.is_relative_to(item.path) for part in parts)
    ]
    return parts, notes + [
        f"the labels in {path} are in no split of {files[0].name}, and are left out" for path in others
    ]


def _listed(listing: Path, base: Path, root: Path | None) -> list[tuple[Path, Path]]:
    """The images of a list, each with its label file. Neither need exist."""

    @cache
    def folders(way: PurePosixPath) -> tuple[Path, Path] | None:
        for place in (listing.parent / way, base / way, *_tails(base, way), *_tails(listing.parent, way)):
            labels = mirrored(place := absolute(place), ["images"], "labels")
            if labels and is_folder(labels, root):
                return place, labels
            if is_folder(place, root):
                return place, place
        return None

    ways = [posix(line) for line in read_text(listing).splitlines() if line.strip()]
    found = ((way, folders(way.parent)) for way in ways)
    return [(pair[0] / way.name, pair[1] / f"{way.stem}.txt") for way, pair in found if pair]


def _bases(top: Path, path: PurePosixPath, root: Path | None) -> list[Path]:
    """Ultralytics looks in the working folder and in its `datasets` folder, which usually lies by the project."""
    starts = [top, top / "datasets", top.parent, top.parent / "datasets", *([Path.cwd()] if root is None else [])]
    return [absolute(start / path) for start in starts] if path.parts else [top]


def _tails(top: Path, way: PurePosixPath) -> Iterator[Path]:
    """A path from another computer by its last parts, but never without the one that says which split it is."""
    steps = [step for step in way.parts if step not in ("/", "..")]
    named = [index for index, step in enumerate(steps) if split_in(step) and index >= len(steps) - 2]
    return (top.joinpath(*steps[start:]) for start in range(named[-1] + 1 if named else len(steps)))


def _part(place: Path, base: Path, root: Path | None) -> Part | None:
    place = absolute(place)
    if place.suffix.lower() == ".txt":
        pairs = _listed(place, base, root) if is_file(place, root) else []
        if not any(os.path.isfile(labels) for _, labels in pairs):
            return None
        images, labels = (common({path.parent for path in paths}) for paths in zip(*pairs, strict=True))
        return Part("yolo", labels, images=images, listing=place, listed=pairs)
    options = [
        ("yolo", mirrored(place, ["images"], "labels"), place),
        ("dota", mirrored(place, ["images"], "labelTxt"), place),
        ("yolo", place / "labels", place / "images"),
    ]
    for format, folder, images in options:
        if folder and is_folder(folder, root):
            return Part(format, folder, images=images)
    return Part("yolo", place, images=place) if is_folder(place, root) and any(place.rglob("*.txt")) else None
