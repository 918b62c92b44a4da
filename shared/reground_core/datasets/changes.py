"""New labels, matched to a dataset's classes and regions before a format's writer sees them."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

from reground_core.datasets.base import Dataset, Entry, NewLabel
from reground_core.datasets.marks import Mark, number
from reground_core.errors import InputError
from reground_core.vocabulary import Category, plain

Labels = Mapping[tuple[str, int | str], NewLabel]

# Not `score` or `confidence`: those may hold a detector's figure, which must survive.
CONFIDENCE = "label_confidence"


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    index: int
    """Into the dataset's classes followed by the added ones."""
    confidence: float | None
    differs: bool

    def apply(self, record: MutableMapping[str, Any], field: str, value: Any) -> None:
        """Put the label into a JSON record, where the confidence in an earlier label has no place."""
        if self.differs:
            record[field] = value
            record.pop(CONFIDENCE, None)
        if self.confidence is not None:
            record[CONFIDENCE] = self.confidence


class Changes:
    def __init__(self, dataset: Dataset, labels: Labels) -> None:
        self.classes: Sequence[Category] = dataset.vocabulary.categories if dataset.vocabulary else ()
        self.added: list[str] = []
        self._indices: dict[str, list[int]] = {}
        for index, category in enumerate(self.classes):
            self._indices.setdefault(plain(category.name), []).append(index)
        given = {(entry.name, item.id): item.category for entry in dataset.entries for item in entry.annotations}
        self._changes = {}
        for key, label in labels.items():
            if key not in given:
                raise InputError(f"the dataset has no region {key[1]!r} in {key[0]}")
            index = self._index(label, given[key])
            name = self.classes[index].name if index < len(self.classes) else self.added[index - len(self.classes)]
            self._changes[key] = Change(name, index, number(label.confidence), index != given[key])

    def of(self, entry: Entry, marks: Sequence[Mark]) -> Iterator[tuple[Any, Change]]:
        """The nodes to change, among an entry's marks as they have just been read again."""
        if len(marks) != len(entry.annotations):
            raise InputError(f"the labels of {entry.name} have changed since the dataset was opened")
        for annotation, mark in zip(entry.annotations, marks, strict=True):
            if change := self._changes.get((entry.name, annotation.id)):
                yield mark.node, change

    def _index(self, label: NewLabel, given: int | None) -> int:
        """`Cat` is the dataset's `cat`: a class list with both would be refused."""
        name = " ".join(label.name.splitlines()).strip()
        if not name:
            raise InputError("a label is empty")
        if plain(name) not in self._indices:
            self._indices[plain(name)] = [len(self.classes) + len(self.added)]
            self.added.append(name)
        indices = self._indices[plain(name)]
        if len(indices) > 1:
            indices = [index for index in indices if self.classes[index].name == name] or indices
        for index in (label.category, given):
            if index is not None and index in indices:
                return index
        if len(indices) > 1:
            raise InputError(f"the dataset has several classes named {name!r}, and a label does not say which it means")
        return indices[0]
