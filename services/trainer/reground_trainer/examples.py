"""From a PAIRS file to the examples of each step. A step's examples depend on the seed and its number alone."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from reground_core.errors import InputError, explain
from reground_core.files import read_text
from reground_core.protocols import Phrase
from reground_trainer.recipe import Recipe

# A negative is the best of this many texts.
DRAWS = 8
FILLERS = frozenset(
    {"a", "an", "the", "some", "of", "in", "on", "at", "to", "with", "and", "is", "are", "his", "her", "their", "it"}
)


class Line(BaseModel):
    image: str
    phrase: Phrase
    paraphrases: list[Phrase]
    caption: str | None = None
    caption_paraphrases: list[str] = []
    synonyms: list[str] = []
    hypernyms: list[str] = []
    meronyms: list[str] = []


@dataclass
class Described:
    """An image and what is said of it."""

    path: Path
    paraphrases: dict[str, list[str]] = field(default_factory=dict)
    """Of each text."""
    words: set[str] = field(default_factory=set)
    """Whatever may be in the image."""

    @property
    def texts(self) -> set[str]:
        return {*self.paraphrases}.union(*self.paraphrases.values())


@dataclass(frozen=True)
class Example:
    image: Described
    texts: Sequence[str]
    equivalents: Sequence[str]
    """A paraphrase of each of the first texts. The others have none."""
    negatives: Sequence[str]

    @property
    def asked(self) -> list[str]:
        return [*self.texts, *self.equivalents, *self.negatives]


class Examples:
    def __init__(self, path: Path, recipe: Recipe) -> None:
        self._recipe = recipe
        images = read_pairs(path, captions=recipe.text == "captions")
        # A smaller fraction is a subset of a larger one.
        random.Random(recipe.seed).shuffle(images)
        self.images = images[: math.ceil(len(images) * recipe.fraction)]
        # Paraphrases are negatives too, or a rare word alone would mean yes.
        self._texts = [
            [text, *others] if recipe.paraphrases else [text]
            for image in self.images
            for text, others in image.paraphrases.items()
        ]
        if len(self.images) < 2:
            raise InputError(f"training takes {recipe.text} of two or more images, and {path} gives {len(self.images)}")
        if recipe.paraphrases and not any(any(image.paraphrases.values()) for image in self.images):
            raise InputError(f"{path} has no paraphrases of {recipe.text}: make them with `reground paraphrase`")

    def __getitem__(self, number: int) -> Example:
        """Examples go on without end, through every image in each epoch."""
        epoch, place = divmod(number, len(self.images))
        image = self.images[_order(len(self.images), self._recipe.seed, epoch)[place]]
        draw = random.Random(f"{self._recipe.seed} {number}")
        texts = draw.sample(list(image.paraphrases), min(self._recipe.phrases, len(image.paraphrases)))
        texts.sort(key=lambda text: not image.paraphrases[text])
        drawn = [self._negative(image, draw) for _ in range(self._recipe.negatives)]
        negatives = [text for text in drawn if text not in image.texts]
        equivalents = [draw.choice(image.paraphrases[text]) for text in texts if image.paraphrases[text]]
        return Example(image, texts, equivalents if self._recipe.paraphrases else [], negatives)

    def _negative(self, image: Described, draw: random.Random) -> str:
        """A text of another image. Where it can, it shares a word with this one's, but not its last: the thing."""

        def doubt(text: str) -> tuple[bool, bool, bool]:
            shared = [word in image.words for word in _words(text)] or [True]
            return all(shared), shared[-1], not any(shared)

        draws = (draw.choice(draw.choice(self._texts)) for _ in range(DRAWS))
        return min(draws, key=doubt)


def read_pairs(path: Path, captions: bool) -> list[Described]:
    images: dict[str, Described] = {}
    for number, row in enumerate(read_text(path).split("\n"), 1):
        if not row.strip():
            continue
        try:
            line = Line.model_validate_json(row)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explain(error)}") from None
        if line.image not in images:
            images[line.image] = Described(path.parent / line.image)
            if not images[line.image].path.is_file():
                raise InputError(f"{path}, line {number}: there is no image {images[line.image].path}")
        image = images[line.image]
        text, others = (line.caption, line.caption_paraphrases) if captions else (line.phrase, line.paraphrases)
        if text:
            known = image.paraphrases.get(text, [])
            image.paraphrases[text] = [other for other in dict.fromkeys([*known, *others]) if other != text]
        related = [line.caption or "", line.phrase, *line.paraphrases, *line.synonyms, *line.hypernyms, *line.meronyms]
        image.words.update(_words(" ".join(related)))
    return [image for image in images.values() if image.paraphrases]


def _words(text: str) -> list[str]:
    return [word.removesuffix("s") for word in re.findall(r"\w+", text.lower()) if word not in FILLERS]


@lru_cache(2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed} epoch {epoch}").sample(range(count), count)
