"""The few classes that each region could be, with what the witnesses say of them."""

from dataclasses import dataclass

import numpy as np

from reground.learning.testimony import Testimony

LENGTH = 8


@dataclass
class Shortlists:
    testimony: Testimony
    distances: np.ndarray
    """(features, n): how far each region lies from what the labelled ones span."""
    others: np.ndarray
    """The odds of all the classes off the list, against the least likely one on it."""
    anchors: np.ndarray
    """(2, n): the log-probability by name of the first class, and of one without a name."""

    @classmethod
    def blank(cls, named: int, features: int, regions: int, length: int) -> Shortlists:
        names, lifts, support, misnamed = np.zeros((4, regions, length), np.float32)
        scores = np.zeros((features, regions, length), np.float32)
        testimony = Testimony(named, np.zeros((regions, length), int), names, lifts, support, misnamed, scores)
        distances, anchors = np.zeros((features, regions), np.float32), np.zeros((2, regions), np.float32)
        return cls(testimony, distances, np.zeros(regions), anchors)

    def fill(self, rows: np.ndarray, whole: Testimony, weights: np.ndarray, first: np.ndarray) -> None:
        """From testimony on every class. Where `first` is not negative, that class heads the list."""
        logits, length = whole.logits(weights), self.testimony.classes.shape[1]
        ranks = -logits
        ranks[np.flatnonzero(first >= 0), first[first >= 0]] = -np.inf
        kept = np.argpartition(ranks, (0, length - 1), axis=1)[:, :length]
        for target, source in zip(self.testimony.arrays(), whole.arrays(), strict=True):
            target[..., rows, :] = source[..., np.arange(len(rows))[:, None], kept]
        last = np.take_along_axis(logits, kept[:, -1:], 1)
        np.put_along_axis(logits, kept, -np.inf, 1)
        self.others[rows] = np.exp(logits - last).sum(1)

    def admit(self, columns: list[tuple[Testimony, np.ndarray]], weights: np.ndarray) -> None:
        """Each column is testimony on one class, with the regions whose lists it may join if it beats their last."""
        rivals = self.testimony.logits(weights)[:, 1:]
        for column, allowed in columns:
            logits, absent = column.logits(weights), (self.testimony.classes != column.classes).all(1)
            pairs = list(zip(self.testimony.arrays(), column.arrays(), strict=True))
            if absent.all() and self.testimony.classes.shape[1] < LENGTH:
                self.testimony = Testimony(column.named, *(np.concatenate(pair, -1) for pair in pairs))
                rivals = np.hstack([rivals, logits])
            elif len(rows := np.flatnonzero(absent & allowed & (logits[:, 0] > rivals.min(1, initial=np.inf)))):
                last = rivals[rows].argmin(1)
                rivals[rows, last] = logits[rows, 0]
                for target, source in pairs:
                    target[..., rows, last + 1] = source[..., rows, 0]

    def shares(self, logits: np.ndarray) -> np.ndarray:
        """A softmax that leaves their part to the classes off the list."""
        odds = np.exp(logits - logits.max(1, keepdims=True), dtype=float)
        return odds / (odds.sum(1) + self.others * odds[:, 1:].min(1, initial=1))[:, None]
