"""The witnesses, fitted to some labels: the names, the VLM, and a ridge for each feature."""

from dataclasses import dataclass, replace

import numpy as np

from reground.learning.ridge import Ridge
from reground.learning.rows import NO_CLASS
from reground.learning.shortlists import LENGTH, Shortlists
from reground.learning.space import Space
from reground.learning.testimony import Testimony
from reground_core.encoders.protocol import CONTRASTIVE

ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Hidden:
    """For each of the panel's rows: its group, and whether its label is hidden from that group."""

    groups: np.ndarray
    labels: np.ndarray


class Panel:
    def __init__(self, space: Space, names: np.ndarray, labels: np.ndarray, classes: int) -> None:
        self.space, self.names, self.labels, self.classes = space, names, labels.copy(), classes
        self._misnamed = np.zeros(len(labels), np.float32)
        for part in np.array_split(np.flatnonzero(labels != NO_CLASS), 1 + len(labels) // ROWS_AT_ONCE):
            self._misnamed[part] = self._misnaming(part, labels[part])
        self.ridges = {feature: Ridge(vectors, labels, classes) for feature, vectors in space.vectors.items()}

    def hear(
        self,
        space: Space,
        rows: np.ndarray,
        groups: np.ndarray,
        first: np.ndarray,
        hidden: Hidden,
        weights: np.ndarray,
        length: int = LENGTH,
    ) -> Shortlists:
        """The likeliest classes of some `rows` of any space, which `groups` and `first` describe whole."""
        held = np.flatnonzero(hidden.labels)
        held = held[np.argsort(hidden.groups[held], kind="stable")]
        lists = Shortlists.blank(len(self.names), len(self.ridges), len(rows), min(length, self.classes))
        order = np.argsort(groups[rows], kind="stable")
        for start in range(0, len(rows), ROWS_AT_ONCE):
            chunk = rows[places := order[start : start + ROWS_AT_ONCE]]
            near = held[np.isin(hidden.groups[held], groups[chunk])]
            parts = _parts(groups[chunk], hidden.groups[near])
            whole, lists.distances[:, places], lists.anchors[:, places] = self._testify(space, chunk, near, parts)
            lists.fill(places, whole, weights, first[chunk])
        return lists

    def update(self, lists: Shortlists, labels: np.ndarray, classes: int, hidden: Hidden, weights: np.ndarray) -> None:
        """Take in a few new labels in one pass over the vectors. `lists` are those of the first rows.

        The listed classes move by a step of low rank, and the classes that gained a label may join a list.
        """
        changed, own = np.flatnonzero(labels != self.labels), slice(len(lists.others))
        steps = [(row, self.labels[row], -1) for row in changed] + [(row, labels[row], 1) for row in changed]
        rows, moved, signs = np.array([step for step in steps if step[1] != NO_CLASS]).T
        misnamed = self._misnaming(rows, moved)
        self._misnamed[rows[signs > 0]] = misnamed[signs > 0]
        self.labels, self.classes, testimony = labels.copy(), classes, lists.testimony
        seen = ~hidden.labels[rows] | (hidden.groups[own, None] != hidden.groups[rows])
        joining, scores = np.unique(moved[signs > 0]), []
        for place, (feature, ridge) in enumerate(self.ridges.items()):
            vectors = self.space.vectors[feature]
            ridge.widen(classes)
            moves = [ridge.update(vectors[row], *step) for row, *step in zip(rows, moved, signs.tolist(), strict=True)]
            reaches, residuals, gains = (np.array(part, np.float32) for part in zip(*moves, strict=True))
            products = vectors[own] @ np.hstack([reaches.T, ridge.weights[:, joining]])
            shared, by_class = products[:, : len(rows)] * seen, np.ascontiguousarray(residuals.T * gains)
            for rank, listed in enumerate(testimony.classes.T):
                testimony.scores[place, :, rank] += np.einsum("nm,nm->n", shared, by_class[listed])
            lists.distances[place] -= shared**2 @ gains * self.space.lengths[feature][own] ** 2
            scores.append(products[:, len(rows) :].T)
        for step, (label, sign) in enumerate(zip(moved, signs.tolist(), strict=True)):
            listed = np.nonzero(testimony.classes == label)
            testimony.support[listed] += sign * seen[listed[0], step]
            testimony.misnamed[listed] += sign * misnamed[step] * seen[listed[0], step]

        same, columns = np.ones((len(lists.others), 1), np.float32), []
        for label, names, score in zip(joining, self._by_name(lists, joining), np.stack(scores, 1), strict=True):
            members = labels == label
            counts = same * int(members.sum()), same * self._misnamed[members].sum()
            arrays = same.astype(int) * label, names[:, None], 0 * same, *counts, score[..., None]
            # These scores have seen every label, so they are not for a picture that hides one of this class.
            allowed = ~np.isin(hidden.groups[own], hidden.groups[members & hidden.labels])
            columns.append((Testimony(len(self.names), *arrays), allowed))
        lists.admit(columns, weights)

    def without_own(self, lists: Shortlists, rows: np.ndarray) -> Shortlists:
        """The lists, with the label of each of `rows` taken out of what is said about that row."""
        testimony, distances = lists.testimony, lists.distances.copy()
        own = testimony.classes[rows] == self.labels[rows, None]
        leverage = distances[:, rows] / np.array([self.space.lengths[name][rows] for name in self.ridges]) ** 2
        scores, support, misnamed = testimony.scores.copy(), testimony.support.copy(), testimony.misnamed.copy()
        scores[:, rows] = (scores[:, rows] - leverage[..., None] * own) / (1 - leverage[..., None])
        support[rows] -= own
        misnamed[rows] -= own * self._misnamed[rows, None]
        distances[:, rows] /= 1 - leverage
        testimony = replace(testimony, scores=scores, support=support, misnamed=misnamed)
        return replace(lists, testimony=testimony, distances=distances)

    def _misnaming(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        logs, _ = self.space.by_name(rows, self.names, len(self.names))
        named = labels < len(self.names)
        return 1 - named * np.exp(logs[np.arange(len(rows)), labels * named])

    def _count(self, rows: np.ndarray) -> np.ndarray:
        """(2, 1, classes): the labels among these rows, and the misnamed ones."""
        counts = [np.bincount(self.labels[rows], weights, self.classes) for weights in (None, self._misnamed[rows])]
        return np.array(counts, np.float32)[:, None]

    def _testify(
        self, space: Space, rows: np.ndarray, held: np.ndarray, parts: list[tuple[slice, slice]]
    ) -> tuple[Testimony, np.ndarray, np.ndarray]:
        """Every witness on every class, each feature's distance, and the anchors."""
        counts = np.repeat(self._count(np.flatnonzero(self.labels != NO_CLASS)), len(rows), 1)
        for asking, hidden in parts:
            counts[:, asking] -= self._count(held[hidden])
        support, misnamed = counts
        scores, distances = [], []
        for feature, ridge in self.ridges.items():
            vectors, unseen = space.vectors[feature][rows], self.space.vectors[feature][held]
            score, distance = ridge.predict(vectors, unseen, self.labels[held], parts)
            scores.append(score)
            distances.append(distance * space.lengths[feature][rows] ** 2)
        classes = np.broadcast_to(np.arange(self.classes), support.shape)
        names, lifts = space.by_name(rows, self.names, self.classes + 1)
        testimony = Testimony(
            len(self.names), classes, names[:, :-1], lifts[:, :-1], support, misnamed, np.array(scores)
        )
        return testimony, np.array(distances), names[:, [0, -1]].T

    def _by_name(self, lists: Shortlists, classes: np.ndarray) -> np.ndarray:
        """(classes, regions) for sorted classes, without a softmax over all the names."""
        own, named = slice(len(lists.others)), classes[classes < len(self.names)]
        logs, names = np.tile(lists.anchors[1], (len(classes), 1)), self.names[[0, *named]]
        logits = self.space.name_logits(self.space.vectors[CONTRASTIVE][own, :-1] @ names.T, own, names).T
        logs[: len(named)] = logits[1:] - logits[0] + lists.anchors[0]
        return logs


def _parts(asking: np.ndarray, hidden: np.ndarray) -> list[tuple[slice, slice]]:
    """For each group in `hidden`, its stretch of both sorted arrays."""
    groups = np.unique(hidden)
    starts, ends = np.searchsorted(asking, groups), np.searchsorted(asking, groups, "right")
    firsts, lasts = np.searchsorted(hidden, groups), np.searchsorted(hidden, groups, "right")
    return [(slice(a, b), slice(c, d)) for a, b, c, d in np.transpose([starts, ends, firsts, lasts]).tolist()]
