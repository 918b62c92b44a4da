"""The files that name YOLO's classes."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from reground_core.datasets.folders import is_file
from reground_core.errors import InputError
from reground_core.files import read_text

CLASS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names", "classes.txt", "labels.txt")
# Darknet's image lists and Roboflow's notes lie among the labels.
OTHER_TEXT = re.compile(r"(train|val|valid|test|classes|labels|readme.*|license)\.txt", re.IGNORECASE)
LEVELS_ABOVE = 3


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def is_class_file(file: Path) -> bool:
    return is_yaml(file) or file.suffix.lower() == ".names" or file.name in CLASS_FILES


def yamls_with(key: str, folder: Path, root: Path | None) -> list[Path]:
    """Those in the folder that set this key. Others there may be any program's, in any encoding."""
    pattern = re.compile(rb"(?m)^(\xef\xbb\xbf)?%b\s*:" % key.encode())
    files = sorted(file for file in folder.glob("*.y*ml") if is_yaml(file) and is_file(file, root))
    try:
        return [file for file in files if pattern.search(file.read_bytes())]
    except OSError:
        return []


def find_class_file(labels: Path, root: Path | None) -> Path | None:
    """The nearest one. A data.yaml without names yields to a names file."""
    for folder in (labels, *labels.parents[:LEVELS_ABOVE]):
        for pattern in (*CLASS_FILES, "*.names"):
            files = [file for file in folder.glob(pattern) if is_file(file, root)]
            if len(files) == 1 and (not is_yaml(files[0]) or load_settings(files[0]).get("names")):
                return files[0]
        if len(files := yamls_with("names", folder, root)) == 1:
            return files[0]
        if files and len({repr(load_settings(file)["names"]) for file in files}) > 1:
            raise InputError(f"{files[0]} and {files[1].name} name different classes: give the one that is meant")
        if files:
            return files[0]
    return None


def load_settings(file: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps every scalar as text: a class named `no` or `007` stays one.
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} has no list of class `names`")
    return {key: value for key, value in settings.items() if value not in ("", "null", "~", "None")}


def load_names(file: Path, used_ids: Callable[[], set[int]]) -> tuple[dict[int, str], str | None]:
    """The names by their ids, and a problem to list."""
    if not is_yaml(file):
        return _lines(file, used_ids)
    names = load_settings(file).get("names")
    if not names or not isinstance(names, list | dict):
        raise InputError(f"{file} has no list of class `names`")
    if isinstance(names, dict) and not all(id.isdecimal() for id in names):
        raise InputError(f"{file}: `names` is a list, or a map from number to name")
    return {int(id): name for id, name in (names.items() if isinstance(names, dict) else enumerate(names))}, None


def _lines(file: Path, used_ids: Callable[[], set[int]]) -> tuple[dict[int, str], str | None]:
    """A name's id is its line's number, unless the labels show that the blank lines were never counted."""
    by_line = {id: line.strip() for id, line in enumerate(read_text(file).split("\n")) if line.strip()}
    if not by_line:
        raise InputError(f"{file} names no classes")
    by_order = dict(enumerate(by_line.values()))
    if by_line == by_order:
        return by_line, None
    used = used_ids()
    unnamed_by_line, unnamed_by_order = len(used - by_line.keys()), len(used - by_order.keys())
    double_spaced = len(by_line) > 2 and all(id + 1 not in by_line for id in by_line)
    if unnamed_by_order < unnamed_by_line or (unnamed_by_order == unnamed_by_line and double_spaced):
        ambiguous = unnamed_by_order == unnamed_by_line or not (double_spaced or 0 not in by_line)
        return by_order, f"{file.name} has blank lines, which are not counted as classes" if ambiguous else None
    return by_line, f"{file.name} has blank lines, and each counts as a class id with no name"
