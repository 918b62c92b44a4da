"""From whatever a user gives as `classes` to a vocabulary."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from reground_core import limits
from reground_core.errors import InputError, LimitError
from reground_core.files import read_text
from reground_core.vocabulary import documents, tables, text
from reground_core.vocabulary.classes import BUILT_IN, Category, Vocabulary, built_in

type Classes = str | Mapping[Any, Any] | Iterable[str | Mapping[str, Any] | Category]
type ClassSource = Classes | os.PathLike[str] | Vocabulary

TABLE_SUFFIXES = (".csv", ".tsv")
CLASS_FILE_SUFFIXES = (".txt", ".names", ".json", ".yaml", ".yml", *TABLE_SUFFIXES)
TYPED_CHARACTERS, TYPED_PARTS = 2_100_000, 50_000
_FILE_LIKE = re.compile(r"[/\\]|\w\.[a-z]\w{0,5}$|(^|[_-])(classes|labels|names)($|[_. -])", re.IGNORECASE)
_ONE_CLASS = "For a single class of that name, add a comma"


def load_vocabulary(source: ClassSource, folder: Path = Path()) -> Vocabulary:
    """A built-in name, a file, typed text, a list of names or records, or a map. Paths start at `folder`."""
    if isinstance(source, Vocabulary):
        return source
    if isinstance(source, os.PathLike):
        return _read(folder / Path(source).expanduser())
    if isinstance(source, str) and source not in BUILT_IN:
        path = folder / os.path.expanduser(source)
        if os.path.isfile(path) or _is_file_name(source):
            return _read(path)
        if meant := [source + suffix for suffix in CLASS_FILE_SUFFIXES if os.path.isfile(f"{path}{suffix}")]:
            raise InputError(f"did you mean the file {meant[0]}? {_ONE_CLASS}")
    return parse_classes(source)


def parse_classes(source: Classes) -> Vocabulary:
    """As `load_vocabulary`, but it opens no file, so it is safe for what a request says."""
    if isinstance(source, str):
        return _typed(source.strip())
    if isinstance(source, bytes) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) != 1:
        raise InputError(f"classes are a list of names, a map of ids to names or a file, not {type(source).__name__}")
    if isinstance(source, Mapping):
        return Vocabulary.of(documents.entries(source))
    # A set's order changes from one process to the next.
    listed = sorted(source, key=str) if isinstance(source, set | frozenset) else list(source)
    if listed and all(isinstance(entry, tuple) and len(entry) == 2 for entry in listed):
        return Vocabulary.of(documents.entries(documents.without_repeats(listed)))
    _refuse_file_names(listed)
    return Vocabulary.of(listed)


def _typed(typed: str) -> Vocabulary:
    if len(typed) > TYPED_CHARACTERS or sum(map(typed.count, ",\n")) > TYPED_PARTS:
        raise LimitError(
            f"the typed classes are over the limit of {TYPED_CHARACTERS:,} characters or {TYPED_PARTS:,} commas and "
            f"lines. A list may have {limits.CLASSES:,} classes"
        )
    if typed in BUILT_IN:
        return built_in(typed)
    if _is_file_name(typed):
        raise InputError(f"{typed!r} looks like a file, where the class names are needed. {_ONE_CLASS}")
    if text.is_one_name(typed) and (meant := difflib.get_close_matches(typed.lower()[:20], BUILT_IN, 1, cutoff=0.85)):
        raise InputError(f"did you mean the built-in list {meant[0]}? {_ONE_CLASS}")
    entries = _from_text(typed, one_a_line=False)
    if len(entries) > 1:
        _refuse_file_names(entries)
    return Vocabulary.of(entries)


def _is_file_name(typed: str) -> bool:
    return text.is_one_name(typed) and not documents.is_document(typed) and bool(_FILE_LIKE.search(typed))


def _refuse_file_names(entries: Iterable[Any]) -> None:
    for entry in entries:
        if isinstance(entry, str) and entry.lower().endswith(CLASS_FILE_SUFFIXES):
            raise InputError(f"{entry!r} looks like a file, and stands among class names: give one file, or names")


def _read(path: Path) -> Vocabulary:
    content, suffix = read_text(path), path.suffix.lower()
    try:
        if suffix == ".json":
            return Vocabulary.of(documents.entries(documents.parse_json(content)))
        if suffix in (".yaml", ".yml"):
            return Vocabulary.of(documents.entries(documents.parse_yaml(content)))
        return Vocabulary.of(_from_text(content, one_a_line=True, is_table=suffix in TABLE_SUFFIXES))
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def _from_text(content: str, one_a_line: bool, is_table: bool = False) -> list[Any]:
    if documents.is_document(content):
        return documents.entries(documents.parse_pasted(content))
    lines = text.lines_of(content)
    records = tables.with_header(lines, is_table)
    return text.entries(lines, one_a_line, is_table) if records is None else records
