"""What the learner is told about regions, one row each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

NO_CLASS = -1


@dataclass(frozen=True)
class Beliefs:
    """The dialogue's likeliest classes and their probabilities, (n, k) each. Places that are unused hold `NO_CLASS`."""

    classes: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def blank(cls, count: int, width: int = 5) -> Beliefs:
        return cls(np.full((count, width), NO_CLASS), np.zeros((count, width), np.float32))

    @property
    def asked(self) -> np.ndarray:
        return self.classes[:, 0] != NO_CLASS

    def __getitem__(self, rows: np.ndarray | slice) -> Beliefs:
        return Beliefs(self.classes[rows], self.probabilities[rows])


@dataclass(frozen=True)
class Rows:
    vectors: Mapping[str, np.ndarray]
    """Unit vectors (n, d) by the feature's name."""
    pictures: np.ndarray
    """A number that is equal for the regions of one picture and of its copies."""
    beliefs: Beliefs
    labels: np.ndarray
    """The class of an example, or the one that an audit checks; else `NO_CLASS`."""

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, rows: np.ndarray | slice) -> Rows:
        vectors = {name: array[rows] for name, array in self.vectors.items()}
        return Rows(vectors, self.pictures[rows], self.beliefs[rows], self.labels[rows])
