"""Which regions are most worth asking a person about."""

import numpy as np

from reground.learning.learner import Learner
from reground.learning.proof import Proof
from reground.learning.rows import NO_CLASS

CANDIDATES = 600
# While a batch is being checked, one question in this many is a doubtful one.
DOUBTFUL_EVERY = 12


def mix_in_checks(proof: Proof, order: np.ndarray) -> np.ndarray:
    """The open regions of `order`, with the checks that are due brought to the front among a few doubtful ones."""
    doubtful, due = order[proof.doubtful()[order]], proof.due
    gaps = np.arange(DOUBTFUL_EVERY - 1, len(due), DOUBTFUL_EVERY - 1)[: len(doubtful)]
    # In its random order the rest of the batch adds to the check. In any other, it only makes the batch smaller.
    later = doubtful[len(gaps) :], proof.checks[len(due) :], order[proof.exportable[order]]
    return np.concatenate([np.insert(due, gaps, doubtful[: len(gaps)]), *later])


def most_teaching(learner: Learner, rows: np.ndarray, count: int) -> list[int]:
    """Up to `count` of `rows`: one for each class without a label, then those that remove the most doubt.

    A ridge is a Gaussian process, so it is known how much a label would tell about the other regions before it is
    given. Each pick is discounted by what the earlier ones will tell, which keeps a page from asking one thing twice.
    """
    predictions = learner.predictions
    if len(rows) > CANDIDATES:
        by_doubt = rows[np.argsort(predictions.probabilities[rows, 0], kind="stable")]
        spread = np.random.default_rng(0).choice(by_doubt[CANDIDATES // 2 :], CANDIDATES // 2, replace=False)
        unseen = _first_of_new_classes(learner, rows)[:count]
        rows = np.unique(np.concatenate([by_doubt[: CANDIDATES // 2], spread, unseen]))
    doubts = 1.01 - predictions.probabilities[rows, 0]
    covariance = learner.covariance(rows)
    noise = covariance.diagonal().mean() / 10 if len(rows) else 0
    firsts = np.searchsorted(rows, _first_of_new_classes(learner, rows)).tolist()
    chosen: list[int] = []
    while len(chosen) < min(count, len(rows)):
        worth = covariance**2 @ doubts / (covariance.diagonal() + noise) * np.sqrt(doubts)
        worth[chosen] = -1
        firsts = [place for place in firsts if place not in chosen]
        # The names may be useless, so every other question is chosen without them.
        place = firsts[0] if firsts and len(chosen) % 2 == 0 else int(worth.argmax())
        chosen.append(place)
        covariance -= np.outer(covariance[place], covariance[place] / (covariance[place, place] + noise))
    return rows[chosen].tolist()


def _first_of_new_classes(learner: Learner, rows: np.ndarray) -> np.ndarray:
    """The surest region of each suggested class that has no label yet, commonest class first."""
    predictions = learner.predictions
    rows = rows[~np.isin(predictions.classes[rows, 0], learner.labels[learner.labels != NO_CLASS])]
    rows = rows[np.argsort(-predictions.probabilities[rows, 0], kind="stable")]
    _, firsts, counts = np.unique(predictions.classes[rows, 0], return_index=True, return_counts=True)
    return rows[firsts[np.argsort(-counts, kind="stable")]]
