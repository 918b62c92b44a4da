"""Regions as the witnesses see them: centred vectors, and what the names and the VLM make of each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reground.learning.rows import NO_CLASS, Beliefs, Rows
from reground_core.encoders.protocol import CONTRASTIVE

# Only this much of the mean is taken away, so that a region near it, or a lone example, keeps a direction.
CENTRING = 0.85
# It lets many labels fit how common each class is, and is too small for one label to claim every region.
INTERCEPT = 0.15
# One verdict of the VLM moves a class by at most this many nats.
LARGEST_LIFT = 12.0


@dataclass(frozen=True)
class Space:
    vectors: dict[str, np.ndarray]
    """By feature: centred, of length 1 again, and with `INTERCEPT` appended."""
    lengths: dict[str, np.ndarray]
    """Their lengths after centring. A region from another world lies far from the centre."""
    centres: Mapping[str, np.ndarray]
    beliefs: Beliefs

    @classmethod
    def of(cls, parts: Sequence[Rows], centres: Mapping[str, np.ndarray] | None = None) -> Space:
        """Centred on the last part: examples are spread over the classes, while one class may swamp a dataset."""
        vectors, lengths, found = {}, {}, {}
        for feature in centres or parts[0].vectors:
            arrays = [part.vectors[feature] for part in parts]
            vectors[feature] = np.full((sum(map(len, arrays)), arrays[0].shape[1] + 1), INTERCEPT, np.float32)
            joined = np.concatenate(arrays, out=vectors[feature][:, :-1])
            last = joined[len(joined) - len(parts[-1]) :]
            found[feature] = centres[feature] if centres else last.sum(0) * np.float32(CENTRING / (len(last) + 0.5))
            joined -= found[feature]
            lengths[feature] = np.sqrt(np.einsum("nd,nd->n", joined, joined)) + np.float32(1e-6)
            joined /= lengths[feature][:, None]
        classes = np.concatenate([part.beliefs.classes for part in parts])
        probabilities = np.concatenate([part.beliefs.probabilities for part in parts])
        return cls(vectors, lengths, found, Beliefs(classes, probabilities))

    def by_name(self, rows: np.ndarray, names: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Each class's log-probability by the names alone (n, classes), and what the VLM adds to it.

        The classes after the last name were made in review. Each is given what the true name gets on average.
        """
        logs, lifts = np.zeros((2, len(rows), classes), np.float32)
        logits = self.name_logits(self.vectors[CONTRASTIVE][rows, :-1] @ names.T, rows, names)
        logits -= logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        logs[:, : len(names)] = logits
        if classes > len(names):
            logs[:, len(names) :] = np.einsum("nc,nc->n", np.exp(logits), logits)[:, None] - 1

        # The dialogue lists a few classes. The others share what is left of its belief as the names would have it.
        beliefs = self.beliefs[rows]
        listed = beliefs.classes != NO_CLASS
        before = np.take_along_axis(logs, beliefs.classes, 1)
        left_before = np.maximum(1 - (np.exp(before) * listed).sum(1, keepdims=True), 1e-3)
        left_after = np.maximum(1 - (beliefs.probabilities * listed).sum(1, keepdims=True), 1e-3)
        gained = np.log(beliefs.probabilities + 1e-4) - before - np.log(np.minimum(left_after / left_before, 1))
        lifts[np.nonzero(listed)[0], beliefs.classes[listed]] = gained[listed].clip(-LARGEST_LIFT, LARGEST_LIFT)
        return logs, lifts

    def name_logits(self, products: np.ndarray, rows: np.ndarray | slice, names: np.ndarray) -> np.ndarray:
        """From the centred vectors' products with the names, those of the vectors as they came."""
        return products * self.lengths[CONTRASTIVE][rows, None] + names @ self.centres[CONTRASTIVE]
