"""What each witness says about a few classes of each region."""

from dataclasses import dataclass

import numpy as np

# A ridge scores a class with n labels at about n / (n + RARITY) of a common one, and this is undone.
RARITY = 0.5
# The score of a class without labels: more than that of a class that the region is plainly not.
UNSEEN = 0.25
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
    scores: np.ndarray
    """(features, n, k)"""

    def witnesses(self) -> np.ndarray:
        """(witnesses, n, k), whose weighted sum is each class's logit."""
        scale = 1 + RARITY / np.maximum(self.support, 1)
        scores = np.where(self.support > 0, self.scores * scale, np.float32(UNSEEN))
        return np.concatenate([self.names[None], self.lifts[None], scores])

    def logits(self, weights: np.ndarray) -> np.ndarray:
        scale = 1 + RARITY / np.maximum(self.support, 1)
        learnt = np.einsum("f,fnk->nk", weights[FEATURES], self.scores) * scale
        learnt = np.where(self.support > 0, learnt, UNSEEN * weights[FEATURES].sum())
        return weights[NAMES] * self.names + weights[VLM] * self.lifts + learnt + self.barred()

    def barred(self) -> np.ndarray:
        """To add to logits: a class with neither name nor label cannot win."""
        return np.float32(-60) * ((self.classes >= self.named) & (self.support <= 0))

    def arrays(self) -> list[np.ndarray]:
        return [self.classes, self.names, self.lifts, self.support, self.scores]


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)
