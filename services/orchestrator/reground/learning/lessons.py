"""Between a user's classes and a learner's, which include "not an object" and "a class that was not asked for"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reground.examples.example import NOT_AN_OBJECT, UNLISTED
from reground.learning.learner import Predictions
from reground.learning.rows import NO_CLASS, Beliefs
from reground.results import Alternative, RegionResult
from reground_core.vocabulary import Category

GUESSES = 5
FITS, STRANGE, NO_OBJECT, OTHER_CLASS, UNTAUGHT = range(5)
NOTES = {
    STRANGE: "it is unlike every example",
    NO_OBJECT: "it looks like the regions that are not objects",
    OTHER_CLASS: "it looks like the examples of a class that was not asked for",
}
LESSON = np.dtype(
    [("guesses", "i4", GUESSES), ("beliefs", "f4", GUESSES), ("doubt", "f8"), ("no_object", "f4"), ("fit", "i1")]
)
"""What was learnt about a region. One that is `UNTAUGHT` keeps the dialogue's answer."""


@dataclass(frozen=True)
class Numbering:
    """A learner's classes are the `listed` ones, then the two that are no answer, then those made in review.

    Free text has no list. One class then stands for the dialogue's own words, and wins where no other is taught.
    """

    listed: int

    @property
    def no_object(self) -> int:
        return max(self.listed, 1)

    def of_places(self, places: np.ndarray) -> np.ndarray:
        return np.where(places >= self.listed, places - self.listed + self.no_object + 2, np.maximum(places, NO_CLASS))

    def of_examples(self, labels: np.ndarray) -> np.ndarray:
        return np.select([labels == NOT_AN_OBJECT, labels == UNLISTED], [self.no_object, self.no_object + 1], labels)

    def lessons(self, predictions: Predictions) -> np.ndarray:
        classes, best = predictions.classes, predictions.classes[:, 0]
        added = classes - self.no_object - 2
        places = np.select([classes < self.listed, added >= 0], [classes, added + self.listed], NO_CLASS)
        kept = np.arange(len(places))[:, None], np.argsort(places == NO_CLASS, 1, kind="stable")[:, :GUESSES]
        lessons, width = untaught(len(places)), kept[1].shape[1]
        lessons["guesses"][:, :width], lessons["beliefs"][:, :width] = places[kept], predictions.probabilities[kept]
        lessons["doubt"] = predictions.doubts
        lessons["no_object"] = (predictions.probabilities * (classes == self.no_object)).sum(1)
        in_own_words = (best == 0) & (self.listed == 0)
        lessons["fit"] = np.select(
            [in_own_words, predictions.strange, best == self.no_object, best == self.no_object + 1],
            [UNTAUGHT, STRANGE, NO_OBJECT, OTHER_CLASS],
        )
        return lessons


def untaught(count: int) -> np.ndarray:
    return np.full(count, np.array((NO_CLASS, 0, np.nan, 0, UNTAUGHT), LESSON))


def beliefs_of(results: Sequence[RegionResult | None]) -> Beliefs:
    beliefs = Beliefs.blank(len(results), GUESSES)
    for row, result in enumerate(results):
        said: list[RegionResult | Alternative] = [result, *result.alternatives] if result else []
        named = [item for item in said if item.category is not None]
        for place, item in enumerate(named[:GUESSES]):
            beliefs.classes[row, place], beliefs.probabilities[row, place] = item.category, item.confidence
    return beliefs


def statuses(
    lessons: np.ndarray, category: np.ndarray, verified: np.ndarray, rejected: np.ndarray, threshold: float
) -> np.ndarray:
    """From the dialogue's category, and whether it was verified or rejected. Learning alone verifies nothing."""
    own, fits = lessons["fit"] == UNTAUGHT, lessons["fit"] == FITS
    agrees, confidence = fits & (lessons["guesses"][:, 0] == category), lessons["beliefs"][:, 0]
    verified = verified & (own | (agrees & (confidence >= threshold)))
    rejected = (rejected & (own | (agrees & (confidence < 0.5)))) | ~(own | fits)
    return np.select([verified, rejected], ["verified", "no_match"], "unsure")


def revised[Result: RegionResult](
    result: Result, lesson: np.void, status: str, classes: Sequence[Category], listed: int
) -> Result:
    """The dialogue's result with what was learnt. The classes after the first `listed` were made in review."""
    if result.status == "failed":
        return result
    changes: dict[str, Any] = {"status": status}
    if note := NOTES.get(int(lesson["fit"])):
        changes["note"] = "; ".join(filter(None, [result.note, note]))
    guesses = [
        Alternative(label=classes[place].name, category=place if place < listed else None, confidence=belief)
        for place, belief in zip(lesson["guesses"].tolist(), lesson["beliefs"].tolist(), strict=True)
        if place != NO_CLASS
    ]
    if guesses and lesson["fit"] != UNTAUGHT:
        changes |= dict(guesses[0]) | {"class_id": classes[lesson["guesses"][0]].id, "alternatives": guesses[1:]}
        changes["doubt"] = None if np.isnan(lesson["doubt"]) else float(lesson["doubt"])
    return result.model_copy(update=changes)
