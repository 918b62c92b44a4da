"""What a run says of the labels that its dataset gave."""

import numpy as np

from reground.runs.contents import NONE
from reground.runs.index import FAILED
from reground.runs.run import RunState

SUSPECT = 0.5
"""A label whose doubt is over this is more likely wrong than right."""


def doubts(state: RunState) -> np.ndarray:
    """In an audit, a label that is missing is surely wrong. One that could not be checked has NaN."""
    snapshot, answers = state.snapshot, state.answers
    missing = (
        (np.array(snapshot.contents.given, int) == NONE) & (answers.status != FAILED) & ~snapshot.contents.is_found
    )
    return np.where(missing & (snapshot.settings.kind == "audit"), 1, answers.doubt)


def suggestions(state: RunState) -> np.ndarray:
    """Each region's best class, or NONE. It is never a given label that is suspect."""
    guesses = state.answers.guesses
    rejected = (guesses[:, 0] == state.snapshot.given) & (state.answers.doubt > SUSPECT)
    return np.where(rejected, guesses[:, 1], guesses[:, 0])


def suggested_names(state: RunState) -> list[str | None]:
    """The same as names, and free text where that was the answer."""
    classes, texts = suggestions(state).tolist(), state.snapshot.stored["text"].tolist()
    names, written = [item.name for item in state.reviews.classes], state.snapshot.index.texts
    return [
        names[place] if place != NONE else written[text] if text != NONE else None
        for place, text in zip(classes, texts, strict=True)
    ]
