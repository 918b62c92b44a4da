"""What each witness says about a few classes of each region."""

from dataclasses import dataclass

import numpy as np

# A ridge scores a class with n labels at about n / (n + RARITY) of a common one, and this is undone.
RARITY = 0.5
# The score of a class without labels: more than that of a class that the region is plainly not.
UNSEEN = 0.17
# Examples are there to correct the names. Those that the names get right count for this much.
WELL_NAMED = 0.4
# The least that such a name gives is -2 nats where it failed five examples of five, and -7 for four of five.
FORGIVEN = 24
NAMES, VLM, FEATURES = 0, 1, slice(2, None)


@dataclass
class Testimony:
    """Arrays of (n, k), for k classes of each of n regions."""

    named: int
    """The classes from here on have no name, and exist only through their labels."""
    classes: np.ndarray
    names: np.ndarray
    lifts: np.ndarray
    support: np.ndarray
    """The labels of that class that the region was allowed to see."""
    misnamed: np.ndarray
    """How many of those labels the names alone would be expected to get wrong."""
    scores: np.ndarray
    """(features, n, k)"""

    def witnesses(self) -> np.ndarray:
        """(witnesses, n, k), whose weighted sum is each class's logit."""
        scores = np.where(self.support > 0, self.scores * self._scale(), np.float32(UNSEEN))
        return np.concatenate([self._names()[None], self.lifts[None], scores])

    def logits(self, weights: np.ndarray) -> np.ndarray:
        learnt = np.einsum("f,fnk->nk", weights[FEATURES], self.scores) * self._scale()
        learnt = np.where(self.support > 0, learnt, UNSEEN * weights[FEATURES].sum())
        return weights[NAMES] * self._names() + weights[VLM] * self.lifts + learnt + self.barred()

    def barred(self) -> np.ndarray:
        """To add to logits: a class with neither name nor label cannot win."""
        return np.float32(-60) * ((self.classes >= self.named) & (self.support <= 0))

    def arrays(self) -> list[np.ndarray]:
        return [self.classes, self.names, self.lifts, self.support, self.misnamed, self.scores]

    def _names(self) -> np.ndarray:
        """A name that keeps failing its class's examples, such as a part number, no longer counts against the class."""
        support = np.maximum(self.support, 0.1)
        return np.maximum(self.names, FORGIVEN * (np.log(np.maximum(self.misnamed, 1e-6) / support) - support**-1.5))

    def _scale(self) -> np.ndarray:
        support = np.maximum(self.support, 1)
        return (1 + RARITY / support) * (WELL_NAMED + (1 - WELL_NAMED) * self.misnamed / support)


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)
