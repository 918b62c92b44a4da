"""YOLO: one text file for each image, in fractions of its size, and the classes in data.yaml or a names file."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder, Sheet
from reground_core.datasets.changes import Changes
from reground_core.datasets.folders import absolute, allowed, listing, mirrored, posix, upright_wh
from reground_core.datasets.marks import Mark, number, outlined
from reground_core.datasets.signatures import sniff
from reground_core.errors import InputError
from reground_core.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")
CLASS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names", "classes.txt", "labels.txt")
# Darknet's image lists and Roboflow's notes lie among the labels.
OTHER_TEXT = re.compile(r"(train|val|valid|test|classes|labels|readme.*|license)\.txt", re.IGNORECASE)


def read(builder: Builder, class_file: Path | None = None) -> None:
    class_file = class_file or _class_file(builder)
    if builder.folder.is_relative_to(class_file.parent):
        builder.folder = class_file.parent
    builder.declare((id, {"id": id, "name": name}) for id, name in _names(builder.use(class_file)).items())
    keypoints = class_file.suffix.lower() in YAML_SUFFIXES and "kpt_shape" in _settings(class_file)

    def load(file: Path) -> Sheet:
        lines = read_text(file).split("\n")
        images = builder.images.matches(builder.relative(file))
        try:
            return Sheet(_marks(lines, upright_wh(images[0]) if images else None, keypoints))
        except InputError as error:
            return Sheet(_marks(lines), notes=[str(error)])

    files = [file for file in listing(builder.path, ".txt", builder.root) if file != class_file]
    files = [file for file in files if not OTHER_TEXT.fullmatch(file.name) or sniff(file, builder.root) == "yolo"]
    builder.add_files(files, load)


def write(dataset: Dataset, changes: Changes) -> Iterator[tuple[Path, str]]:
    class_file, names = dataset.files[0], _names(dataset.files[0])
    added = dict(enumerate(changes.added, max(names) + 1))
    ids = [*names, *added]
    if added:
        yield class_file, _with_names(class_file, names, added)
    for entry, file in dataset.labelled():
        lines = read_text(file).split("\n")
        marks = _marks(lines)
        if clash := next((mark for mark in marks if mark.label in added), None):
            raise InputError(f"{file} uses class {clash.label}, which {class_file.name} lacks: add its name first")
        edits = [(index, change) for index, change in changes.of(entry, marks) if change.differs]
        for index, change in edits:
            lines[index] = re.sub(r"\S+", str(ids[change.index]), lines[index], count=1)
        if edits:
            yield file, "\n".join(lines)


def splits(settings_file: Path, root: Path | None) -> list[Path]:
    """The label folders that a data.yaml points to. A path from another computer is tried by its last parts."""
    settings, top = _settings(settings_file), settings_file.parent
    near: list[Path] = []
    far: list[Path] = []
    for split in ("train", "val", "test"):
        values = settings.get(split) or []
        for value in values if isinstance(values, list) else [values]:
            written = posix(str(settings.get("path", ""))) / posix(str(value))
            parts = [part for part in written.parts if part not in ("/", "..")]
            near += _label_folders([top.joinpath(*parts[start:]) for start in range(len(parts))], root)[:1]
            far += _label_folders([absolute(top / written)], root)
    return list(dict.fromkeys(near or far))


def _label_folders(image_folders: list[Path], root: Path | None) -> list[Path]:
    folders = (mirrored(folder, ["images"], "labels") or folder for folder in image_folders)
    return [folder for folder in folders if allowed(folder, root) and os.path.isdir(folder)]


def _class_file(builder: Builder) -> Path:
    for folder in (builder.folder, *builder.folder.parents[:3]):
        for pattern in (*CLASS_FILES, "*.names", "*.y*ml"):
            files = [file for file in folder.glob(pattern) if allowed(file, builder.root) and os.path.isfile(file)]
            if pattern == "*.y*ml":
                files = [file for file in files if re.search(r"(?m)^names\s*:", read_text(file))]
            if len(files) == 1:
                return files[0]
    raise InputError(f"the YOLO labels in {builder.path} need their class names: put data.yaml or classes.txt by them")


def _settings(file: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps every scalar as text: a class named `no` or `007` stays one.
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("names"), list | dict):
        raise InputError(f"{file} has no list of class `names`")
    return settings


def _names(file: Path) -> dict[int, str]:
    if file.suffix.lower() in YAML_SUFFIXES:
        names = _settings(file)["names"]
    else:
        names = [line.strip() for line in read_text(file).splitlines() if line.strip()]
    if not names:
        raise InputError(f"{file} names no classes")
    if isinstance(names, dict) and not all(id.isdecimal() for id in names):
        raise InputError(f"{file}: `names` is a list, or a map from number to name")
    return {int(id): name for id, name in (names.items() if isinstance(names, dict) else enumerate(names))}


def _with_names(file: Path, names: dict[int, str], added: dict[int, str]) -> str:
    text = read_text(file)
    if file.suffix.lower() not in YAML_SUFFIXES:
        return "\n".join([text.rstrip(), *added.values(), ""])
    names = names | added
    document: Any = yaml.compose(text, yaml.BaseLoader)
    # Only these two values are replaced in the text, last first, so that comments and the rest stay as they are.
    for key, node in reversed(document.value):
        if key.value == "nc":
            value, last = str(len(names)), node
        elif key.value == "names" and isinstance(node, yaml.SequenceNode):
            value = json.dumps(list(names.values()), ensure_ascii=False)
            last = node if node.flow_style else node.value[-1]
        elif key.value == "names":
            value = "".join(f"\n  {id}: {json.dumps(name, ensure_ascii=False)}" for id, name in names.items())
            last = node if node.flow_style else node.value[-1][1]
        else:
            continue
        text = f"{text[: key.end_mark.index]}: {value}{text[last.end_mark.index :]}"
    return text


def _marks(lines: list[str], image_wh: tuple[int, int] | None = None, keypoints: bool = False) -> list[Mark]:
    rows = [(index, line.partition("#")[0].split()) for index, line in enumerate(lines)]
    marks = [_mark(index, fields[:5] if keypoints else fields, image_wh) for index, fields in rows if fields]
    for mark in marks:
        mark.id = mark.node + 1
    return marks


def _mark(index: int, fields: list[str], image_wh: tuple[int, int] | None) -> Mark:
    label, *values = map(number, fields)
    if label is None or len(values) < 4 or None in values:
        return Mark(index, fields[0], error="the line is not a class number and coordinates with spaces between them")
    id = int(label) if label.is_integer() else label
    # An odd value at the end is a detector's confidence.
    points = np.array(values[: len(values) // 2 * 2]).reshape(-1, 2)
    if points.max() > 2:
        return Mark(index, id, error="the coordinates are not 0-1 fractions of the image's size")
    if image_wh is None:
        return Mark(index, id, (0, 0, 0, 0))
    # Six decimals of a fraction miss a whole pixel by a little, which rounding outward would make a pixel more.
    if len(points) > 2:
        return outlined(index, id, [(points * image_wh).round(2)])
    centre, extent = points * image_wh
    return Mark(index, id, np.concatenate([centre - extent / 2, centre + extent / 2]).round(2).tolist())
