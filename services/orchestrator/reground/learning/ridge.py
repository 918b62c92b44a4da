"""Ridge regression from one feature's vectors to the classes, which can take a label in, or a picture out, cheaply."""

from collections.abc import Iterable

import numpy as np

PENALTY = 0.2


class Ridge:
    """`inverse` is (XᵀX + λI)⁻¹ over the labelled vectors X, and `weights` (d, classes) are the solution."""

    def __init__(self, vectors: np.ndarray, labels: np.ndarray, classes: int) -> None:
        """A vector with a negative label is left out."""
        rows, width = np.flatnonzero(labels >= 0), vectors.shape[1]
        if len(rows) < width:
            few = vectors[rows].astype(float)
            inverse = (np.eye(width) - few.T @ np.linalg.solve(few @ few.T + PENALTY * np.eye(len(few)), few)) / PENALTY
        else:
            parts = (vectors[part] for part in np.array_split(rows, 1 + len(rows) // 8192))
            inverse = np.linalg.inv(sum((part.T @ part for part in parts), PENALTY * np.eye(width)))
        sums = np.zeros((classes, width), np.float32)
        for label in np.unique(labels[rows]):
            sums[label] = vectors[labels == label].sum(0)
        self.inverse = inverse.astype(np.float32)
        self.weights = self.inverse @ sums.T

    def predict(
        self, vectors: np.ndarray, held: np.ndarray, held_labels: np.ndarray, parts: Iterable[tuple[slice, slice]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores (n, classes), and how far each vector lies from what the labelled ones span (n,).

        Each of `parts` names some `vectors`, and the labelled vectors in `held` that they must not see. Woodbury's
        identity gives exactly what a fit without those would.
        """
        scores, distances = vectors @ self.weights, np.einsum("nd,nd->n", vectors @ self.inverse, vectors)
        reach, residuals = held @ self.inverse, held @ self.weights
        residuals[np.arange(len(held)), held_labels] -= 1
        for asking, hidden in parts:
            shared, own = reach[hidden] @ vectors[asking].T, held[hidden]
            if len(own) <= own.shape[1]:
                solved = np.linalg.solve(np.eye(len(own), dtype=np.float32) - reach[hidden] @ own.T, shared)
            else:
                # The same, in time that grows only in step with a picture's regions.
                kept = np.eye(own.shape[1], dtype=np.float32) - reach[hidden].T @ own
                solved = own @ np.linalg.solve(kept, self.inverse @ vectors[asking].T)
            scores[asking] += solved.T @ residuals[hidden]
            distances[asking] += np.einsum("mn,mn->n", shared, solved)
        return scores, distances

    def update(self, vector: np.ndarray, label: int, sign: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Add a labelled vector (1) or take one out (-1).

        With `reach`, `residual` and `gain` as returned, a vector x's scores grow by gain * (x·reach) * residual, and
        its distance falls by gain * (x·reach)².
        """
        reach = self.inverse @ vector
        residual = -(vector @ self.weights)
        residual[label] += 1
        gain = sign / (1 + sign * float(vector @ reach))
        self.weights += np.outer(gain * reach, residual)
        self.inverse -= np.outer(gain * reach, reach)
        return reach, residual, gain

    def widen(self, classes: int) -> None:
        self.weights = np.pad(self.weights, ((0, 0), (0, classes - self.weights.shape[1])))
