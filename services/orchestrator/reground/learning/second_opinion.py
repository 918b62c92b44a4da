"""Where the VLM is worth its time. It takes ten times as long as the vectors, and outside its world it does harm."""

import numpy as np

from reground.learning.learner import Learner
from reground.learning.testimony import VLM, softmax

# An answer below this confidence is in doubt, and so is a given label between these doubts.
SURE, DISPUTED = 0.9, (0.02, 0.98)
# With a smaller share of the regions in doubt, the VLM is not even loaded.
REAL_DOUBT = 0.15
# Where the names alone get fewer of the classes right than this, beyond chance, words do not describe the domain.
KNOWN_BY_NAME = 0.4
PROBE = 24


def in_doubt(learner: Learner) -> np.ndarray:
    """For each region, whether the VLM could change what is done with it."""
    predictions = learner.predictions
    disputed = (predictions.doubts > DISPUTED[0]) & (predictions.doubts < DISPUTED[1])
    return np.where(np.isnan(predictions.doubts), predictions.probabilities[:, 0] < SURE, disputed)


def knows_the_names(learner: Learner) -> bool:
    learner.refresh()
    if learner.held_out is None:
        return True
    _, testimony = learner.held_out
    named = testimony.classes[:, 0] < testimony.named
    names = np.where(testimony.classes < testimony.named, testimony.names, -np.inf)[named]
    labels, right = testimony.classes[named, 0], names.argmax(1) == 0
    by_class = [right[labels == label].mean() for label in np.unique(labels)]
    chance = 1 / max(testimony.named, 2)
    return not by_class or (np.mean(by_class) - chance) / (1 - chance) >= KNOWN_BY_NAME


def probe(learner: Learner) -> np.ndarray:
    """The labelled rows on which to try the VLM: those that are hardest without it, if enough are hard."""
    if not knows_the_names(learner) or learner.held_out is None:
        return np.zeros(0, int)
    rows, testimony = learner.held_out
    confidence = softmax(testimony.logits(_without_vlm(learner))).max(1)
    hard = np.flatnonzero((confidence < SURE) & (testimony.classes[:, 0] < testimony.named))
    return rows[hard[:PROBE]] if len(hard) >= REAL_DOUBT * len(rows) else np.zeros(0, int)


def adds_nothing(learner: Learner, asked: np.ndarray) -> bool:
    """Whether the VLM has been `asked` about enough labelled rows, and has not made their labels any likelier."""
    learner.refresh()
    if learner.held_out is None:
        return False
    rows, testimony = learner.held_out
    floor = learner.trust.wrong / max(learner.classes - 1, 1)
    with_it, without = (
        np.log(softmax(testimony.logits(weights))[asked[rows], 0] + floor)
        for weights in (learner.trust.weights, _without_vlm(learner))
    )
    # Its weight was fitted on these labels, which is worth half a nat to a witness that knows nothing.
    return len(with_it) >= PROBE // 2 and (with_it - without).sum() <= 0.5


def _without_vlm(learner: Learner) -> np.ndarray:
    weights = learner.trust.weights.copy()
    weights[VLM] = 0
    return weights
