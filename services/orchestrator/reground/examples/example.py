"""One labelled region, and many of them as arrays."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reground.examples.photos import LabelledPhoto
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.regions import Shape
from reground_core.vocabulary import Category, Vocabulary, plain

UNLISTED = -2
"""The label of an example whose class is not among those asked for."""
NOT_AN_OBJECT = -1
SHOWN = 5


@dataclass(frozen=True, slots=True)
class Example:
    category: Category | None
    """None where a person said that the region is not an object."""
    likeness: int
    """Of its picture."""
    vectors: Mapping[str, np.ndarray]
    """By the identity of the feature."""
    pixels: Callable[[], tuple[Photo, Shape]]
    """Loads its picture again. It may raise `InputError`."""


@dataclass(frozen=True)
class Examples:
    items: Sequence[Example]
    features: Mapping[str, str]
    """The identity of each feature, by name."""
    classes: Sequence[Category]
    """What each source lists, in turn. A class may have no example."""
    problems: Sequence[str] = ()
    """The images and regions that were left out, one line each."""
    photos: Sequence[LabelledPhoto] = ()
    """The whole photos, for a finder."""

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """(examples, width) by the name of the feature."""
        return {name: np.array([item.vectors[key] for item in self.items]) for name, key in self.features.items()}

    @property
    def likenesses(self) -> list[int]:
        return [item.likeness for item in self.items]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The examples' classes, for a call that gives none. A name is one class, however each source spells it."""
        described = Counter(name for name, _ in {_meaning(one) for one in self.classes if one.description})
        distinct: dict[tuple[str, str | None], Category] = {}
        for category in self.classes:
            name, description = _meaning(category)
            distinct.setdefault((name, description if described[name] > 1 else None), category)
        # Two sources may use one id for two classes.
        clash = len({category.id for category in distinct.values()}) < len(distinct)
        return Vocabulary.of(one.model_copy(update={"id": None}) if clash else one for one in distinct.values())

    @cached_property
    def key(self) -> str:
        """It changes whenever what can be learnt from the examples does."""
        digest = hashlib.sha256(repr([item.category and _meaning(item.category) for item in self.items]).encode())
        for vectors in self.vectors.values():
            digest.update(vectors.data)
        return digest.hexdigest()

    def labels(self, vocabulary: Vocabulary) -> np.ndarray:
        """Each example's index in `vocabulary`, by name and then by synonym; or `NOT_AN_OBJECT`, or `UNLISTED`."""
        places: dict[object, set[int]] = {}
        for index, category in enumerate(vocabulary.categories):
            for way in _ways(category):
                places.setdefault(way, set()).add(index)

        def place(category: Category) -> int:
            found = (places.get(way, ()) for way in _ways(category, as_example=True))
            return next((min(indices) for indices in found if len(indices) == 1), UNLISTED)

        known = {one: place(one) for one in dict.fromkeys(item.category for item in self.items) if one}
        if known and set(known.values()) == {UNLISTED}:
            names = ", ".join(repr(category.name) for category in [*known][:SHOWN])
            raise InputError(f"no class of the examples ({names}) is among the {vocabulary.summary}")
        return np.array([known[item.category] if item.category else NOT_AN_OBJECT for item in self.items], int)


def _meaning(category: Category) -> tuple[str, str | None]:
    return _spelling(category.name), category.description


def _spelling(name: str) -> str:
    return plain(name.replace("-", " ")) if name.strip("-") == name else plain(name)


def _ways(category: Category, as_example: bool = False) -> list[object]:
    """Keys under which a class is found, the most exact first. An example's own name may be a class's synonym."""
    others = [category.name] if as_example else [*category.synonyms, *filter(None, [category.say])]
    exact = ("exact", category.name, category.description), ("exact", category.name), _meaning(category)
    return [*exact, _spelling(category.name), *(("synonym", _spelling(name)) for name in others)]
