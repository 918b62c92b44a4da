"""What the head is told about a patch: its own vector, its neighbours', and how like it each patch nearby is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reground_agent.finding.dense import unit

# Appearance counts for little, or the head learns the few objects that it has seen by heart.
OWN_WEIGHT, NEIGHBOUR_WIDTH, NEIGHBOUR_WEIGHT = 0.3, 32, 0.1
REACH, LIKENESS_WEIGHT, USUAL_LIKENESS = 4, 4, 0.4
SAMPLED = 20_000


@dataclass(frozen=True)
class Describer:
    mean: np.ndarray
    axes: np.ndarray
    """The principal axes of the teaching photos' patches, in columns, the widest first."""
    spreads: np.ndarray

    @classmethod
    def fit(cls, grids: Sequence[np.ndarray]) -> Self:
        step = 1 + sum(grid.shape[0] * grid.shape[1] for grid in grids) // SAMPLED
        sample = np.concatenate([grid.reshape(-1, grid.shape[2])[::step] for grid in grids]).astype(np.float32)
        centred = sample - (mean := sample.mean(0))
        variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
        return cls(mean, axes[:, ::-1].copy(), variances[::-1].clip(1e-4) ** 0.5)

    def describe(self, grid: np.ndarray) -> np.ndarray:
        """A row for each patch."""
        rows, columns, width = grid.shape
        own = ((grid.reshape(-1, width).astype(np.float32) - self.mean) @ self.axes).reshape(grid.shape)
        coarse = own[..., :NEIGHBOUR_WIDTH] * (NEIGHBOUR_WEIGHT / self.spreads[:NEIGHBOUR_WIDTH])
        units = unit(own)
        # Where an object ends shows in these, whatever it looks like, so they carry over from few examples.
        likeness = np.einsum("rcijw,rcw->rcij", _around(units, REACH), units)
        parts = (
            own * OWN_WEIGHT / (self.spreads**2).mean() ** 0.5,
            _around(coarse, 1),
            (likeness - USUAL_LIKENESS) * LIKENESS_WEIGHT,
        )
        return np.concatenate([part.reshape(rows * columns, -1) for part in parts], axis=1)


def _around(grid: np.ndarray, reach: int) -> np.ndarray:
    """(rows, columns, down, across, width), with zeros beyond the photo."""
    padded = np.pad(grid, ((reach, reach), (reach, reach), (0, 0)))
    return np.moveaxis(sliding_window_view(padded, (2 * reach + 1,) * 2, (0, 1)), 2, -1)
