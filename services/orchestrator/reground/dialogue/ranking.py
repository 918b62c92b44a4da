"""How the agent's word moves belief among the contrastive model's best classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from reground_core.profiles import AgentWeights, WeighedSentence

# However sure the contrastive model is, its runner-up gets a hearing.
FEWEST_LISTED = 2


def shortlist(prior: np.ndarray, weights: AgentWeights, include: Iterable[int] = ()) -> list[int]:
    """The classes that the agent scores, from the contrastive model's log-probabilities."""
    best = np.argsort(-prior, kind="stable")[: weights.shortlist].tolist()
    near = [
        index for at, index in enumerate(best) if at < FEWEST_LISTED or prior[index] > prior[best[0]] - weights.reach
    ]
    return list(dict.fromkeys([*near, *include]))


def scored_evidence(scores: np.ndarray, sentences: Sequence[WeighedSentence], floor: float) -> np.ndarray:
    """Nats for each class, from its log-probabilities with and without the image, (sentences, classes, 2)."""
    weights = [(sentence.seen, sentence.unseen) for sentence in sentences]
    return np.einsum("scw,sw->c", np.logaddexp(scores, floor), weights)


def combine(prior: np.ndarray, evidence: np.ndarray, weights: AgentWeights) -> np.ndarray:
    """Log-probabilities of the listed classes. They share what they had, so the others keep theirs."""
    total = weights.contrastive * prior + evidence
    return total - np.logaddexp.reduce(total) + np.logaddexp.reduce(prior)
