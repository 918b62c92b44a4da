"""From a path to the one dataset that it means."""

import gc
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from reground_core.datasets.base import Dataset, Part, Problem
from reground_core.datasets.builder import Builder, split_name
from reground_core.datasets.documents import expecting, load_json, load_xml
from reground_core.datasets.folders import (
    LABEL_FOLDERS,
    SPLITS,
    absolute,
    common,
    confine,
    is_file,
    mirrored,
    nearby,
    split_in,
    split_of,
    walk,
)
from reground_core.datasets.formats import (
    ade20k,
    class_folders,
    coco,
    coco_results,
    cvat,
    dota,
    label_studio,
    labelme,
    panoptic,
    photos,
    sam,
    sam_png,
    voc,
    yolo,
)
from reground_core.datasets.formats.yolo import names as yolo_names
from reground_core.datasets.formats.yolo import paths as yolo_paths
from reground_core.datasets.signatures import SIGNATURES, sniff
from reground_core.datasets.splits import merge
from reground_core.errors import InputError
from reground_core.files import CHANGES, read_text
from reground_core.images import SUFFIXES

FORMATS: dict[str, ModuleType] = {
    "coco": coco,
    "coco-panoptic": panoptic,
    "coco-results": coco_results,
    "ade20k": ade20k,
    "sam": sam,
    "sam-png": sam_png,
    "yolo": yolo,
    "dota": dota,
    "voc": voc,
    "cvat": cvat,
    "labelme": labelme,
    "label-studio": label_studio,
    "folders": class_folders,
    "photos": photos,
}
ONE_FILE = ("coco", "coco-panoptic", "coco-results", "cvat", "label-studio")
SEARCH_DEPTH = 4
# A folder is known once so many of its files have shown a format. Empty files show none.
ENOUGH_FILES = 50
LISTED = 12

Location = str | os.PathLike[str]


class NoDatasetError(InputError):
    """Nothing at the path looks like labels, not even like broken ones."""


def open_dataset(
    path: Location,
    images: Location | None = None,
    *,
    root: Location | None = None,
    format: str | None = None,
    split: str | None = None,
) -> Dataset:
    """Open an annotation file, or a folder that holds one dataset. With `root`, nothing outside it is read.

    All splits are read unless `split` names one. `format` is needed only where a folder holds two formats.
    """
    path, images, root = checked(path, images, root)
    if format not in (None, *FORMATS):
        raise InputError(f"{format!r} is no known format ({', '.join(FORMATS)})")
    found, notes = _find(path, images, root, format)
    parts = _choose(found, path, images, split_name(split))
    datasets = [read_part(part, images, root, [other for other in parts if other is not part]) for part in parts]
    dataset = merge(datasets, path, images) if len(parts) > 1 else datasets[0]
    if split is not None:
        entries = [entry for entry in dataset.entries if entry.split == split_name(split)]
        if not entries:
            splits = ", ".join(dataset.splits) or "none"
            raise InputError(f"{path} has no images in a split {split!r}; its splits are: {splits}")
        others = {entry.name for entry in dataset.entries} - {entry.name for entry in entries}
        problems = [problem for problem in dataset.problems if problem.image not in others]
        dataset = replace(dataset, entries=entries, problems=problems)
    # A split that is added later shows in the folders above the present ones.
    top = path if path.is_dir() else path.parent
    above = [folder for part in parts for folder in part.path.parents if folder.is_relative_to(top)]
    folders = list(dict.fromkeys([*dataset.folders, *above]))
    return replace(dataset, problems=[*map(Problem, notes), *dataset.problems], folders=folders)


def read_part(part: Part, images: Path | None, root: Path | None = None, others: Sequence[Part] = ()) -> Dataset:
    builder = Builder(part.format, part.path, images, root, part, others)
    with expecting(part.format, part.path), _without_collector():
        FORMATS[part.format].read(builder)
    return builder.finish()


def checked(path: Location, images: Location | None, root: Location | None) -> tuple[Path, Path | None, Path | None]:
    """The three as absolute paths that exist and may be read."""
    if any("\0" in str(item) for item in (path, images)):
        raise InputError("a path cannot hold a NUL character")
    root = None if root is None else absolute(root)
    path = confine(absolute(path), root)
    images = None if images is None else confine(absolute(images), root)
    if not os.path.exists(path):
        raise InputError(f"there is no file or folder {path}")
    if images and not os.path.isdir(images):
        raise InputError(f"there is no image folder {images}")
    return path, images, root


def only(parts: Sequence[Part], path: Path) -> Part:
    if len(parts) > 1:
        listed = ", ".join(f"{part.path} ({part.format})" for part in parts[:LISTED])
        more = f" and {len(parts) - LISTED} more" if len(parts) > LISTED else ""
        raise InputError(f"{path} holds several datasets; name one of them: {listed}{more}")
    return parts[0]


@contextmanager
def _without_collector() -> Iterator[None]:
    """Reading makes millions of objects that all stay, and Python would keep searching them for garbage."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _find(path: Path, images: Path | None, root: Path | None, format: str | None) -> tuple[list[Part], list[str]]:
    """What the path could mean, and what the user should know about that."""
    notes: list[str] = []
    if format == "photos":
        parts = [Part(format, path)]
    elif path.is_file() and yolo_names.is_class_file(path):
        parts, notes = yolo_paths.parts_of(path, root) if yolo_names.is_yaml(path) else ([], [])
        if notes and not parts:
            raise InputError(f"{path}: {notes[0]}; correct it, or name the label folder itself")
        near = (part for part in _search(path.parent, root) if part.format in ("yolo", "dota")) if not parts else ()
        parts = parts or [replace(part, class_file=path) for part in near]
    elif format == "folders":
        parts = class_folders.find(path, root, least=1)
    else:
        parts = [part for part in _search(path, root) if format in (None, part.format)]
        parts = [part for part in parts if part.format != "coco-results"] or parts
        if path.is_dir() and {part.format for part in parts} == {"yolo"}:
            parts, notes = yolo_paths.as_declared(path, parts, root)
        elif not parts and not images and not format:
            parts = class_folders.find(path, root, least=2)
    if not parts:
        known = format or ", ".join(name for name in FORMATS if name != "photos")
        if file := _unread_labels(path, root):
            raise InputError(f"{path} holds no dataset in a known format ({known}): {file.name} is in none of them")
        raise NoDatasetError(f"{path} holds no dataset in a known format ({known})")
    return parts, notes


def _search(path: Path, root: Path | None, with_exports: bool = False) -> list[Part]:
    """An export in the folder of its dataset is no part of that. It counts only where there is nothing else."""
    if path.name == ade20k.CLASS_TABLE:
        return _search(path.parent, root)
    if not path.is_dir():
        format = sniff(path, root)
        return [_part(format, path, path)] if format else []
    found: list[Part] = []
    # Label files in several sub-folders are one part, unless the folders are named as splits.
    groups, backgrounds = defaultdict(list), defaultdict(list)
    exports: set[Path] = set()
    for folder, names in walk(path, root, SEARCH_DEPTH):
        exports |= set() if with_exports else set(_exports_in(folder, names))
        if exports.intersection((folder, *folder.parents)):
            continue
        names = [name for name in names if folder / name not in exports] if exports else names
        steps = folder.relative_to(path).parts
        split = max((steps[:end] for end, step in enumerate(steps, 1) if split_in(step)), default=())
        formats = list(_formats_in(folder, names, root))
        for format, file in formats:
            if format in ONE_FILE:
                found.append(_part(format, file, path))
            else:
                groups[format, split].append(folder.parent if format == "sam-png" and steps else folder)
        if not formats and "labels" in steps and _only_empty_labels(folder, names):
            backgrounds["yolo", split].append(folder)
        is_maps = "annotations" in folder.parts[-2:] and any(name.lower().endswith(".png") for name in names)
        if is_maps and nearby(folder, ade20k.CLASS_TABLE, root):
            groups["ade20k", steps].append(folder)
    if any(format == "yolo" for format, _ in groups):
        groups.update({key: folders for key, folders in backgrounds.items() if key not in groups and key[1]})
    found += [_part(format, common(folders), path) for (format, _), folders in groups.items()]
    if exports and not found:
        return _search(path, root, with_exports=True)
    # Labels in the very folder that was named include those below it.
    whole = {part.format for part in found if part.path == path}
    return [part for part in found if part.path == path or part.format not in whole]


def _exports_in(folder: Path, names: list[str]) -> Iterator[Path]:
    """Each has its list of changes beside it. One that is named as a split has been made a part of the dataset."""
    stems = (name.removesuffix(CHANGES) for name in names if name.endswith(CHANGES))
    return (folder / name for name in stems if not split_in(name) and name.lower() not in LABEL_FOLDERS)


def _formats_in(folder: Path, names: list[str], root: Path | None) -> Iterator[tuple[str, Path]]:
    for suffix in SIGNATURES:
        shown = 0
        for file in (folder / name for name in names if name.lower().endswith(suffix)):
            if format := sniff(file, root):
                yield format, file
                if (shown := shown + (format not in ONE_FILE)) == ENOUGH_FILES:
                    break


def _only_empty_labels(folder: Path, names: list[str]) -> bool:
    files = [folder / name for name in names if name.endswith(".txt")]
    return bool(files) and all(os.path.isfile(file) and os.path.getsize(file) < 3 for file in files)


def _part(format: str, labels: Path, top: Path) -> Part:
    """Below the folder that was named, any name with the word `train` in it is a split; above, only a plain one."""
    folder = labels if labels.is_dir() else labels.parent
    names = [*labels.relative_to(top).parts, labels.name if format in ONE_FILE else ""]
    return Part(format, labels, next(filter(None, map(split_in, reversed(names))), None) or split_of(folder.parts))


def _choose(found: list[Part], path: Path, images: Path | None, split: str | None) -> list[Part]:
    splits = list(dict.fromkeys(part.split for part in found if part.split))
    if split and len(found) > 1 and splits:
        if split not in splits:
            raise InputError(f"{path} has no split {split!r}; its splits are: {', '.join(splits)}")
        found = [part for part in found if part.split == split]
    if images:
        found = [part for part in found if mirrored(part.path, LABEL_FOLDERS, "images") == images] or found
    if all(part.settings for part in found):
        places = [(part.path, part.listing) for part in found]
        return [part for index, part in enumerate(found) if places.index(places[index]) == index]
    if len({part.format for part in found}) > 1 or len({part.split for part in found} - {None}) < len(found):
        return [only(found, path)]
    return sorted(found, key=lambda part: SPLITS.index(str(part.split)))


def _unread_labels(path: Path, root: Path | None) -> Path | None:
    """A file that is meant as labels. One that is cut short or in another encoding raises that cause."""
    readers = {".json": load_json, ".xml": load_xml, ".txt": read_text}
    files = [folder / name for folder, names in walk(path, root, SEARCH_DEPTH) for name in names] or [path]
    stems = {file.stem for file in files if file.suffix.lower() in SUFFIXES}
    for file in files:
        meant = file == path or file.stem in stems or file.parent.name.lower() in LABEL_FOLDERS
        if file.suffix.lower() in readers and is_file(file, root) and (meant or file.suffix.lower() != ".txt"):
            readers[file.suffix.lower()](file)
            if meant:
                return file
    return None
