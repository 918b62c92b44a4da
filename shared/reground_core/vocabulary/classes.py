"""The classes that a region can be given."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from importlib import resources
from typing import Annotated, Any, Self

import numpy as np
import yaml
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
)

from reground_core import limits
from reground_core.errors import InputError, LimitError, explain
from reground_core.vocabulary.text import split_list

BUILT_IN = ("coco", "coco-things", "ade20k")
SHOWN = 12
FEWEST_SHARED = 20


def _printable(name: str) -> str:
    if any(unicodedata.category(character) == "Cc" and character != "\t" for character in name):
        raise ValueError("a name has a line break or a control character")
    return name


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.NAME_CHARACTERS),
    AfterValidator(_printable),
]


class Category(BaseModel):
    """One class. Answers give `name` back exactly; the models read `wordings` and `description`."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    name: Name
    id: int | str | None = None
    synonyms: tuple[Name, ...] = Field((), max_length=limits.SYNONYMS)
    description: str | None = Field(None, max_length=limits.DESCRIPTION_CHARACTERS)
    say: Name | None = Field(None, description="What to call it in a prompt, where the name is a code")
    thing: bool | None = Field(
        None, validation_alias=AliasChoices("thing", "isthing"), description="False for background, such as sky"
    )

    @field_validator("synonyms", mode="before")
    @classmethod
    def _split(cls, synonyms: Any) -> Any:
        return split_list(synonyms) if isinstance(synonyms, str) else synonyms or ()

    @cached_property
    def wordings(self) -> tuple[str, ...]:
        """The class in plain words, the main one first. A code, or a name in another script, yields to a synonym."""
        own, others = plain(self.say or self.name), list(map(plain, self.synonyms))
        is_words = self.say or (len(own) > 1 and own.isascii() and not any(map(str.isdigit, own)))
        return tuple(dict.fromkeys([own, *others] if is_words else [*others, own]))

    @property
    def described(self) -> str:
        return f"{self.wordings[0]} ({self.description})" if self.description else self.wordings[0]


class Wordings:
    """Every distinct way to say a class of a vocabulary, each in a row of its own."""

    def __init__(self, categories: Sequence[Category]) -> None:
        uses = Counter(wording for category in categories for wording in category.wordings)

        def ways(category: Category) -> list[str]:
            if not category.description:
                return list(category.wordings)
            # A wording that two classes share cannot choose between them, but its description can.
            texts = [category.described if uses[wording] > 1 else wording for wording in category.wordings]
            return list(dict.fromkeys([*texts, re.sub(r"^(an?|the) ", "", plain(category.description))]))

        own = list(map(ways, categories))
        self.texts = tuple(text for texts in own for text in texts)
        self._starts = np.cumsum([0, *map(len, own)])

    def rows(self, classes: Iterable[int]) -> list[int]:
        return [row for index in classes for row in range(self._starts[index], self._starts[index + 1])]

    def by_class(self, logprobs: np.ndarray) -> np.ndarray:
        """Log-probabilities of the rows, added up for each class."""
        return np.logaddexp.reduceat(logprobs, self._starts[:-1])


class Vocabulary(BaseModel):
    """Classes in the user's order. Everything else refers to a class by its index here, since names may repeat."""

    model_config = ConfigDict(frozen=True)

    categories: tuple[Category, ...]

    @classmethod
    def of(cls, entries: Iterable[str | Mapping[str, Any] | Category]) -> Self:
        """Check a list of names or records. A list that is mostly a built-in one borrows its wordings."""
        entries = list(entries)
        if len(entries) > limits.CLASSES:
            raise LimitError(f"{len(entries):,} classes is over the limit of {limits.CLASSES:,}")
        if not entries:
            raise InputError("the class list is empty")
        categories = _borrow([_category(entry, number) for number, entry in enumerate(entries, 1)])
        meanings = [(plain(category.say or category.name), category.description) for category in categories]
        uses = Counter(meanings)
        for category, meaning in zip(categories, meanings, strict=True):
            if uses[meaning] > 1:
                raise InputError(f"two classes are named {category.name!r}: rename one, or give each a description")
        return cls(categories=tuple(categories))

    def __len__(self) -> int:
        return len(self.categories)

    def __getitem__(self, index: int) -> Category:
        return self.categories[index]

    @property
    def summary(self) -> str:
        """The classes as they were understood, in one line: `3 classes: cat, dog, "nuts, salted"`."""
        names = [f'"{one.name}"' if "," in one.name else one.name for one in self.categories[: SHOWN + 1]]
        if len(self) > len(names):
            names[-1] = f"and {len(self) - SHOWN:,} more"
        return f"{len(self):,} {'class' if len(self) == 1 else 'classes'}: {', '.join(names)}"

    @cached_property
    def wordings(self) -> Wordings:
        return Wordings(self.categories)

    @property
    def background(self) -> np.ndarray:
        return np.array([category.thing is False for category in self.categories])

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


@cache
def built_in(name: str) -> Vocabulary:
    if name == "coco-things":
        return Vocabulary(categories=tuple(category for category in built_in("coco").categories if category.thing))
    text = (resources.files("reground_core") / "vocabularies" / f"{name}.yaml").read_text(encoding="utf-8")
    return Vocabulary(categories=yaml.safe_load(text))


def plain(name: str) -> str:
    """`Traffic_Light` and `TrafficLight` as a model would write them."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", unicodedata.normalize("NFC", name))
    return " ".join(words.lower().split()) or name


def _category(entry: Any, number: int) -> Category:
    try:
        return Category.model_validate(entry if isinstance(entry, Mapping | Category) else {"name": entry})
    except ValidationError as error:
        raise InputError(f"class {number}: {explain(error)}") from None


def _borrow(categories: list[Category]) -> list[Category]:
    """Only a list that is mostly a built-in one borrows: in another, "mouse" may well be an animal."""
    if len(categories) < FEWEST_SHARED:
        return categories
    names = {category.wordings[0] for category in categories} | {plain(category.name) for category in categories}
    glossaries = [{plain(category.name): category for category in built_in(name).categories} for name in BUILT_IN]
    glossary = max(glossaries, key=lambda glossary: len(names & glossary.keys()))
    if len(names & glossary.keys()) < max(FEWEST_SHARED, 0.8 * len(categories)):
        return categories

    def enriched(category: Category) -> Category:
        known = glossary.get(plain(category.name))
        if known is None or category.synonyms or category.description or category.say:
            return category
        return Category(
            name=category.name,
            id=category.id,
            say=None if known.say in names else known.say,
            synonyms=tuple(synonym for synonym in known.synonyms if synonym not in names),
            description=known.description,
            thing=known.thing if category.thing is None else category.thing,
        )

    return [enriched(category) for category in categories]
