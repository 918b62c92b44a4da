"""Labels go wrong in habits, such as one class for its look-alike, and a label that fits a habit is more doubtful."""

import numpy as np

from reground.learning.weighing import doubt

# The guess that every mistake is equally likely counts for this many labels of each class.
EVEN_AT_FIRST = 30
# A pair of classes that is confused more often than this is more likely two that the learner cannot tell apart.
COMMONEST_MISTAKE = 0.2
STEPS = 10


def doubts_by_habit(listed: np.ndarray, probabilities: np.ndarray, wrong: float, classes: int) -> np.ndarray:
    """The probability that each row's first class, its given label, is wrong.

    How often each class is taken for each other is estimated from the other rows, by expectation maximisation.
    """
    doubts, even = doubt(probabilities[:, 0], wrong, classes), wrong / max(classes - 1, 1)
    rows = np.flatnonzero(probabilities[:, 0] < 0.95)
    own, rivals = probabilities[rows, :1], probabilities[rows, 1:]
    unlisted = np.maximum(1 - own - rivals.sum(1, keepdims=True), 0)
    _, pairs = np.unique(listed[rows, 1:] * classes + listed[rows, :1], return_inverse=True)
    members = np.bincount(listed[:, 0], minlength=classes)[listed[rows, 1:]]
    rates = np.full(rivals.shape, even)
    for _ in range(STEPS):
        total = (1 - wrong) * own + (rates * rivals).sum(1, keepdims=True) + even * unlisted
        mistakes = rates * rivals / total
        doubts[rows] = 1 - (1 - wrong) * own[:, 0] / total[:, 0]
        by_others = np.bincount(pairs.ravel(), mistakes.ravel())[pairs] - mistakes
        rates = np.minimum(
            (by_others + EVEN_AT_FIRST * even) / (members + by_others + EVEN_AT_FIRST), COMMONEST_MISTAKE
        )
        # A mistake that nobody else has made is no less possible for that.
        rates = np.maximum(rates, even / 2)
    return doubts
