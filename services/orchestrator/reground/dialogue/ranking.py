"""The arithmetic of `ranked`. Classes are the last axis, and any before it are regions, as in `benchmarks/fit.py`."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from reground_core.profiles import AgentWeights, VerifierWeights, WeighedSentence
from reground_core.views import ViewKind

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
    """Nats for each class, from its log-probabilities with and without the image, (sentences, 2, classes)."""
    weights = [(sentence.seen, sentence.unseen) for sentence in sentences]
    return np.einsum("...swc,sw->...c", np.logaddexp(scores, floor), weights)


def familiarity(scores: np.ndarray) -> np.ndarray:
    """The log-probability that the agent would say any of the listed names, in the sentence that suits them best."""
    return np.logaddexp.reduce(scores[..., 0, :], -1).max(-1)


def combine(prior: np.ndarray, evidence: np.ndarray, weights: AgentWeights) -> np.ndarray:
    """Log-probabilities of the listed classes. They share what they had, so the others keep theirs."""
    total = weights.contrastive * prior + evidence
    return total - np.logaddexp.reduce(total, -1, keepdims=True) + np.logaddexp.reduce(prior, -1, keepdims=True)


def checked_logprobs(
    proposed: np.ndarray,
    background: np.ndarray,
    verdicts: Mapping[ViewKind, np.ndarray],
    familiar: np.ndarray | float,
    weights: VerifierWeights,
) -> np.ndarray:
    """Log-probabilities after the verdicts, which are NaN where there is none. The rest is "none of these"."""
    trust = 1 / (1 + np.exp(np.minimum(weights.lost_below - np.asarray(familiar), 50)))
    utility = weights.offset + weights.proposal * proposed + weights.background * background
    for view, logits in verdicts.items():
        weight, neutral = weights.views.get(view, weights.other_view)
        utility = utility + trust[..., None] * weight * np.nan_to_num(logits - neutral)
    return utility - np.logaddexp.reduce(utility, -1, keepdims=True, initial=0)
