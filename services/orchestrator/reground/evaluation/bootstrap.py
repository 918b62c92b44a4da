"""95% intervals from resampling images, since the regions of one image are not independent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1000
# More images than this are dealt at random into so many groups, which are resampled in their place.
GROUPS = 2000


@dataclass(frozen=True)
class Estimate:
    draws: np.ndarray
    """The sample's own value, then one for each resample; NaN where it is undefined."""
    images: int | None = None
    """For a share, the images that it rests on."""

    @property
    def value(self) -> float | None:
        return float(self.draws[0]) if np.isfinite(self.draws[0]) else None

    @property
    def interval(self) -> list[float] | None:
        if self.images == 1:
            return None
        if self.images and self.value in (0, 1):
            # Every resample of all or none is the same. This is the exact interval, with an image as one trial.
            reach = 0.025 ** (1 / self.images)
            return [reach, 1.0] if self.value else [0.0, 1 - reach]
        draws = self.draws[1:][np.isfinite(self.draws[1:])]
        return np.percentile(draws, [2.5, 97.5]).tolist() if len(draws) and self.value is not None else None

    def __sub__(self, other: Estimate) -> Estimate:
        """Paired, where both come from one `Bootstrap`."""
        return Estimate(self.draws - other.draws)


class Bootstrap:
    def __init__(self, images: ArrayLike) -> None:
        """`images` says which image each row is from. Every array given later has the same rows."""
        random = np.random.default_rng(0)
        distinct, places = np.unique(images, return_inverse=True)
        self._count = count = max(min(len(distinct), GROUPS), 1)
        self._groups = (random.permutation(len(distinct)) % count)[places]
        # One image says nothing about how images vary.
        resamples = random.multinomial(count, np.full(count, 1 / count), RESAMPLES if count > 1 else 0)
        self._weights = np.vstack([np.ones(count), resamples])

    def total(self, values: ArrayLike) -> np.ndarray:
        return self._weights @ np.bincount(self._groups, np.asarray(values, float), self._count)

    def ratio(self, above: ArrayLike, below: ArrayLike) -> Estimate:
        return Estimate(_divide(self.total(above), self.total(below)))

    def mean(self, values: np.ndarray) -> Estimate:
        return self.ratio(values, np.ones(len(values)))

    def share(self, hits: np.ndarray, among: np.ndarray | None = None) -> Estimate:
        among = np.ones(len(hits)) if among is None else among
        return Estimate(self.ratio(hits * among, among).draws, len(np.unique(self._groups[among > 0])))

    def shares(self, hits: np.ndarray, kinds: np.ndarray) -> list[Estimate]:
        """One for each kind of row."""
        rates = _divide(self.totals(hits, kinds), self.totals(np.ones(len(hits)), kinds))
        images = np.bincount(np.unique(kinds * self._count + self._groups) // self._count, minlength=rates.shape[1])
        return [Estimate(draws, int(count)) for draws, count in zip(rates.T, images, strict=True)]

    def totals(self, values: ArrayLike, kinds: np.ndarray) -> np.ndarray:
        """(draws, kinds): the values added up for each kind of row."""
        from scipy.sparse import coo_array

        shape = self._count, kinds.max(initial=0) + 1
        return self._weights @ coo_array((np.asarray(values, float), (self._groups, kinds)), shape).tocsr()

    def macro(self, values: np.ndarray, kinds: np.ndarray) -> Estimate:
        """The mean of each kind's mean, over the kinds that a draw holds."""
        counts = self.totals(np.ones(len(values)), kinds)
        return Estimate(_divide((self.totals(values, kinds) / counts.clip(1)).sum(1), (counts > 0).sum(1)), self._count)


def _divide(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)
