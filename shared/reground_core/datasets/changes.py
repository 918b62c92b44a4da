"""What an export changes, matched to a dataset's classes and regions before a format's writer sees it."""

from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, get_args

from reground_core.datasets.base import Annotation, Corners, Dataset, Entry, NewLabel, NewRegion, RegionKey
from reground_core.datasets.geometry import number
from reground_core.datasets.plain import PlainRegion, moved, plain_region, size_of
from reground_core.datasets.raw import RawRegion
from reground_core.errors import InputError
from reground_core.regions import Region
from reground_core.vocabulary import Category, plain

Labels = Mapping[RegionKey, NewLabel]
Attributes = Mapping[RegionKey, Mapping[str, str | float | None]]
Unnamed = Literal["leave", "class", "drop", "skip-images"]

# Not `score` or `confidence`: those may hold a detector's figure, which must survive.
CONFIDENCE = "label_confidence"
UNLABELLED = "unlabelled"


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


def unnamed_regions(
    dataset: Dataset, labels: Labels, remove: Collection[RegionKey] = (), within: Collection[RegionKey] | None = None
) -> list[RegionKey]:
    """The regions that would still have no class, among those `within` or all."""
    settled, wanted = {*labels, *remove}, None if within is None else set(within)
    keys = ((entry.name, item.id) for entry in dataset.entries for item in entry.annotations if item.category is None)
    return [key for key in keys if key not in settled and (wanted is None or key in wanted)]


class Changes:
    def __init__(
        self,
        dataset: Dataset,
        labels: Labels,
        remove: Collection[RegionKey],
        unnamed: Unnamed,
        within: Collection[RegionKey] | None,
        order: Sequence[str],
        attributes: Attributes,
        add: Sequence[NewRegion],
        move: Mapping[RegionKey, Corners],
    ) -> None:
        if unnamed not in get_args(Unnamed):
            raise InputError(f"unnamed is one of {', '.join(get_args(Unnamed))}, not {unnamed!r}")
        given = {(entry.name, item.id): item.category for entry in dataset.entries for item in entry.annotations}
        if unknown := next((key for key in (*labels, *remove, *attributes, *move) if key not in given), None):
            raise InputError(f"the dataset has no region {unknown[1]!r} in {unknown[0]}")
        self.unnamed = unnamed_regions(dataset, labels, remove, within)
        self.removed = {*remove, *(self.unnamed if unnamed == "drop" else ())}
        self.skipped = {name for name, _ in self.unnamed} if unnamed == "skip-images" else set()
        """The images that are left out."""
        self.attributes = {
            key: {name: value for name, value in values.items() if value is not None}
            for key, values in attributes.items()
        }
        labels = {**labels, **dict.fromkeys(self.unnamed if unnamed == "class" else (), NewLabel(UNLABELLED))}
        labels = {key: label for key, label in labels.items() if key not in self.removed and key[0] not in self.skipped}

        self.classes: Sequence[Category] = dataset.vocabulary.categories if dataset.vocabulary else ()
        self.names = [category.name for category in self.classes]
        """Of the dataset's classes, and then of the added ones."""
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._indices.setdefault(plain(name), []).append(index)
        used = {plain(name) for name in {label.name for label in (*labels.values(), *(new.label for new in add))}}
        for name in order:
            if not self.classes or plain(name) in used:
                self._indices_of(name)
        self._changes = {}
        for key, label in labels.items():
            index = self._index(label, given[key])
            self._changes[key] = Change(self.names[index], index, number(label.confidence), index != given[key])

        entries = {entry.name: entry for entry in dataset.entries}
        self.moved = _moved(entries, {key: box for key, box in move.items() if key not in self.removed})
        self._additions: dict[str, list[PlainRegion]] = {}
        masks = not given or any(part.shapes == "masks" for part in dataset.parts)
        for new in (new for new in add if new.image not in self.skipped):
            region = _added(new, entries, masks)
            region.category, region.confidence = self._index(new.label, None), number(new.label.confidence)
            self._additions.setdefault(new.image, []).append(region)

    @property
    def added(self) -> list[str]:
        return self.names[len(self.classes) :]

    def get(self, entry: Entry, item: Annotation) -> Change | None:
        return self._changes.get((entry.name, item.id))

    def kept(self, entry: Entry) -> Iterator[tuple[int, Annotation, int | None]]:
        """The regions that stay: their place in the entry, their annotation, and their class in the end."""
        for place, item in enumerate(entry.annotations):
            if (entry.name, item.id) not in self.removed:
                change = self.get(entry, item)
                yield place, item, change.index if change else item.category

    def touches(self, entry: Entry) -> bool:
        keys = ((entry.name, item.id) for item in entry.annotations)
        kinds = (self._changes, self.removed, self.attributes, self.moved)
        return entry.name in self._additions or any(key in kind for key in keys for kind in kinds)

    def additions(self, entry: Entry) -> list[PlainRegion]:
        """They go after the entry's own regions."""
        return self._additions.get(entry.name, [])

    def name_of(self, region: PlainRegion) -> str:
        return self.names[region.category or 0]

    def reshape(self, entry: Entry, raws: Sequence[RawRegion]) -> list[tuple[Any, PlainRegion]]:
        return [(node, self.moved[key]) for key, node in _nodes(entry, raws) if key in self.moved]

    def relabel(self, entry: Entry, raws: Sequence[RawRegion]) -> list[tuple[Any, Change]]:
        """The nodes to change, among an entry's regions as they have just been read again."""
        return [(node, self._changes[key]) for key, node in _nodes(entry, raws) if key in self._changes]

    def remove(self, entry: Entry, raws: Sequence[RawRegion]) -> list[Any]:
        return [node for key, node in _nodes(entry, raws) if key in self.removed]

    def annotate(self, entry: Entry, raws: Sequence[RawRegion]) -> list[tuple[Any, dict[str, Any]]]:
        return [(node, self.attributes[key]) for key, node in _nodes(entry, raws) if self.attributes.get(key)]

    def _indices_of(self, name: str) -> list[int]:
        """`Cat` is the dataset's `cat`."""
        name = " ".join(name.splitlines()).strip()
        if not name:
            raise InputError("a label is empty")
        if plain(name) not in self._indices:
            self._indices[plain(name)] = [len(self.names)]
            self.names.append(name)
        indices = self._indices[plain(name)]
        return [index for index in indices if self.names[index] == name] or indices

    def _index(self, label: NewLabel, given: int | None) -> int:
        indices = self._indices_of(label.name)
        for index in (label.category, given):
            if index is not None and index in indices:
                return index
        if len(indices) > 1:
            message = f"the dataset has several classes named {label.name!r}, and a label does not say which it means"
            raise InputError(message)
        return indices[0]


def _moved(entries: Mapping[str, Entry], move: Mapping[RegionKey, Corners]) -> dict[RegionKey, PlainRegion]:
    regions = {}
    for name in dict.fromkeys(name for name, _ in move):
        try:
            size_wh = size_of(entry := entries[name])
            for item, region in zip(entry.annotations, entry.regions(), strict=True):
                if (box_xyxy := move.get((name, item.id))) is not None:
                    # A region whose own geometry is broken becomes the box.
                    old = plain_region(Region(box_xyxy=box_xyxy), size_wh)
                    with suppress(InputError):
                        old = plain_region(region, size_wh)
                    regions[name, item.id] = moved(old, box_xyxy, size_wh)
        except InputError as error:
            raise InputError(f"a region of {name} cannot be moved: {error}") from None
    return regions


def _added(new: NewRegion, entries: Mapping[str, Entry], masks: bool) -> PlainRegion:
    if new.image not in entries:
        raise InputError(f"the dataset has no image {new.image}")
    try:
        size_wh = size_of(entries[new.image])
        region = plain_region(new.region, size_wh)
        return region if masks else plain_region(Region(box_xyxy=region.box_xyxy), size_wh)
    except InputError as error:
        raise InputError(f"a region cannot be added to {new.image}: {error}") from None


def _nodes(entry: Entry, raws: Sequence[RawRegion]) -> Iterator[tuple[RegionKey, Any]]:
    if len(raws) != len(entry.annotations):
        raise InputError(f"the labels of {entry.name} have changed since the dataset was opened")
    return (((entry.name, item.id), raw.node) for item, raw in zip(entry.annotations, raws, strict=True))
