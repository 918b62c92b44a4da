"""A dataset's classes. Those that differ only in id or spelling are one class, as no model could tell them apart."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from reground_core.datasets.base import Problem
from reground_core.errors import InputError
from reground_core.vocabulary import Vocabulary, plain


def key_of(value: Any) -> str:
    """Ids are opaque, but files do write one id as 7, 7.0 and "7"."""
    if type(value) is int:
        return str(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


class ClassList:
    def __init__(self, path: Path) -> None:
        self.closed = False
        """A list that is not closed grows as names turn up."""
        self.keys: dict[int, Any] = {}
        """For each class, the first of what regions call it."""
        self.problems: list[Problem] = []
        self._path = path
        self._records: list[Mapping[str, Any]] = []
        self._by_key: dict[str, int] = {}
        self._by_meaning: dict[tuple[str, Any], int] = {}

    def declare(self, classes: Iterable[tuple[Any, Mapping[str, Any] | str]], closed: bool = True) -> None:
        """Pairs of what regions call a class, and its record or name."""
        for key, record in classes:
            if key_of(key) not in self._by_key:
                self._add(key, {"name": record} if isinstance(record, str) else record)
            elif closed:
                raise InputError(f"{self._path}: two classes have the id {key!r}")
        self.closed = closed

    def index(self, label: Any) -> int | None:
        key = "" if label is None else key_of(label)
        if key and not self.closed and key not in self._by_key:
            self._add(key, {"name": key})
        return self._by_key.get(key)

    def vocabulary(self) -> Vocabulary | None:
        try:
            return Vocabulary.of(self._records) if self._records else None
        except InputError as error:
            raise type(error)(f"{self._path}: {error}") from None

    def _add(self, key: Any, record: Mapping[str, Any]) -> None:
        meaning = plain(str(record["name"]).strip()), record.get("description")
        index = self._by_key[key_of(key)] = self._by_meaning.setdefault(meaning, len(self._records))
        if index == len(self._records):
            self._records.append(record)
            self.keys[index] = key
        else:
            first, second = _shown(self._records[index]), _shown(record)
            self.problems.append(Problem(f"the classes {first} and {second} count as one; an export keeps both"))


def _shown(record: Mapping[str, Any]) -> str:
    return repr(record["name"]) + (f" (id {record['id']})" if "id" in record else "")
