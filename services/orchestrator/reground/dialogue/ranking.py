"""From the agent's scores of wordings to a ranking of classes."""

from collections.abc import Sequence

import numpy as np

from reground_core.profiles import WeighedSentence
from reground_core.vocabulary import Vocabulary

FLOOR = 12.0
"""How far below a sentence's best class the floor lies."""
SHORTLIST = 24
PROPOSED = 10


def rank(
    scores: np.ndarray,
    sentences: Sequence[WeighedSentence],
    vocabulary: Vocabulary,
    outline: np.ndarray,
    include: Sequence[int],
) -> dict[int | str, float]:
    """`scores` is (sentences, wordings, 2). The evidence of the best classes in nats, best first."""
    seen, unseen = (np.array([vocabulary.wordings.by_class(row) for row in side]) for side in scores.transpose(2, 0, 1))
    floors = seen.max(1, keepdims=True) - FLOOR
    weights = np.array([(sentence.seen, sentence.unseen) for sentence in sentences]).T
    rough = weights[0] @ np.maximum(seen, floors) + outline
    listed = sorted({*np.argsort(-rough, kind="stable")[:SHORTLIST].tolist(), *include})
    evidence = np.einsum("sl,slc->c", weights, bounded(seen[:, listed], unseen[:, listed], floors)) + outline[listed]
    order = [(listed[place], float(evidence[place])) for place in np.argsort(-evidence, kind="stable")]
    return {index: score for at, (index, score) in enumerate(order) if at < PROPOSED or index in include}


def bounded(seen: np.ndarray, unseen: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Both log-probabilities, stacked. A class below the floor is lifted to it, so one bad look does not rule it out.

    A long or foreign name is unlikely with or without the image. Lifting only one of the two would make it win.
    """
    lifted = (seen < floor) & (seen <= unseen)
    return np.stack([np.where(lifted, floor, seen), np.where(lifted, np.maximum(unseen, floor), unseen)])


def shape_evidence(vocabulary: Vocabulary, log_odds: float) -> np.ndarray | float:
    """The log-probability of each class's kind, where the vocabulary has both things and background."""
    background = vocabulary.background
    if background.all() or not background.any():
        return 0.0
    return -np.logaddexp(0, np.where(background, -log_odds, log_odds))
