"""From a path to the one dataset that it means."""

import os
import re
from collections import defaultdict
from pathlib import Path
from types import ModuleType

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.documents import expecting, load_json, load_xml
from reground_core.datasets.folders import LABEL_FOLDERS, absolute, allowed, confine, mirrored, nearby, walk
from reground_core.datasets.formats import ade20k, coco, cvat, labelme, panoptic, sam, voc, yolo
from reground_core.datasets.signatures import SIGNATURES, sniff
from reground_core.errors import InputError
from reground_core.files import read_text

FORMATS: dict[str, ModuleType] = {
    "coco": coco,
    "coco-panoptic": panoptic,
    "ade20k": ade20k,
    "sam": sam,
    "yolo": yolo,
    "voc": voc,
    "cvat": cvat,
    "labelme": labelme,
}
ONE_FILE = ("coco", "coco-panoptic", "cvat")
SPLIT = re.compile(r"(?<![a-z])(train(ing)?|val(id|idation)?|test(ing)?)(?![a-z])", re.IGNORECASE)
SEARCH_DEPTH = 4
SNIFFED_FILES = 50
LISTED = 12

Location = str | os.PathLike[str]
Candidate = tuple[str, Path]


def open_dataset(
    path: Location, images: Location | None = None, *, root: Location | None = None, format: str | None = None
) -> Dataset:
    """Open an annotation file, or a folder that holds one dataset. With `root`, nothing outside it is read.

    `format` is needed only where one folder holds the labels in two formats.
    """
    path, images, root = checked(path, images, root)
    class_file = path if path.is_file() and _is_class_file(path) else None
    candidates = _yolo_candidates(path, root) if class_file else _candidates(path, root)
    format, labels = _choose([item for item in candidates if format in (None, item[0])], path, images, root)
    builder = Builder(format, labels, images, root)
    with expecting(format, labels):
        yolo.read(builder, class_file) if class_file else FORMATS[format].read(builder)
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


def _is_class_file(path: Path) -> bool:
    return path.suffix.lower() in (*yolo.YAML_SUFFIXES, ".names") or path.name in yolo.CLASS_FILES


def _yolo_candidates(class_file: Path, root: Path | None) -> list[Candidate]:
    named = yolo.splits(class_file, root) if class_file.suffix.lower() in yolo.YAML_SUFFIXES else []
    return [("yolo", folder) for folder in named] or [
        item for item in _candidates(class_file.parent, root) if item[0] == "yolo"
    ]


def _candidates(path: Path, root: Path | None) -> list[Candidate]:
    if path.name == ade20k.CLASS_TABLE:
        return _candidates(path.parent, root)
    if not path.is_dir():
        format = sniff(path, root)
        return [(format, path)] if format else []
    found: list[Candidate] = []
    # Label files in several sub-folders are one dataset, unless the folders are named as splits.
    groups = defaultdict(list)
    for folder, names in walk(path, root, SEARCH_DEPTH):
        parts = folder.relative_to(path).parts
        split = max((parts[:end] for end, part in enumerate(parts, 1) if SPLIT.search(part)), default=())
        for suffix in SIGNATURES:
            for name in [name for name in names if name.lower().endswith(suffix)][:SNIFFED_FILES]:
                if (format := sniff(folder / name, root)) in ONE_FILE:
                    found.append((str(format), folder / name))
                elif format:
                    groups[format, split].append(folder)
        is_maps = "annotations" in folder.parts[-2:] and any(name.lower().endswith(".png") for name in names)
        if is_maps and nearby(folder, ade20k.CLASS_TABLE, root):
            groups["ade20k", parts].append(folder)
    found += [(format, Path(os.path.commonpath(folders))) for (format, _), folders in groups.items()]
    # Labels in the very folder that was named include those below it.
    return [(format, place) for format, place in found if place == path or (format, path) not in found]


def _choose(candidates: list[Candidate], path: Path, images: Path | None, root: Path | None) -> Candidate:
    if not candidates:
        _explain_unreadable(path, root)
        raise InputError(f"{path} holds no dataset in a known format ({', '.join(FORMATS)})")
    if len(candidates) > 1 and images:
        fitting = [item for item in candidates if mirrored(item[1], LABEL_FOLDERS, "images") == images]
        candidates = fitting or candidates
    return only(candidates, path)


def only(candidates: list[Candidate], path: Path) -> Candidate:
    if len(candidates) > 1:
        listed = ", ".join(f"{place} ({format})" for format, place in candidates[:LISTED])
        more = f" and {len(candidates) - LISTED} more" if len(candidates) > LISTED else ""
        raise InputError(f"{path} holds several datasets; name one of them: {listed}{more}")
    return candidates[0]


def _explain_unreadable(path: Path, root: Path | None) -> None:
    """A file that is cut short or in another encoding has no signature: reading it names the cause."""
    files = [folder / name for folder, names in walk(path, root, 1) for name in names] if path.is_dir() else [path]
    readers = {".json": load_json, ".xml": load_xml, ".txt": read_text}
    for file in [file for file in files if file.suffix.lower() in readers][:SNIFFED_FILES]:
        if allowed(file, root) and os.path.isfile(file):
            readers[file.suffix.lower()](file)
