"""A classifier that starts from the classes' names and moves toward the labels that it is given."""

from dataclasses import dataclass, replace

import numpy as np

from reground.learning.ridge import Ridge
from reground.learning.rows import NO_CLASS, Rows
from reground.learning.space import ROWS_AT_ONCE, Space
from reground.learning.testimony import FEATURES, NAMES, VLM, Testimony
from reground.learning.weighing import Trust, doubt, weigh
from reground_core.encoders.protocol import CONTRASTIVE

SHORTLIST = 8
# The witnesses are weighed on this many labels, each against its likeliest rivals.
WEIGHED_LABELS, WEIGHED_CLASSES = 800, 32
# Up to here a decision refits everything. Beyond, it updates each region's shortlist.
SMALL = 1000
# With fewer pictures than this, labels are held out one region at a time.
FEWEST_PICTURES = 3
# What is left of a taught class's probability for a region that is unlike every example.
STRANGER = 0.3


@dataclass(frozen=True)
class Predictions:
    classes: np.ndarray
    """(n, k), likeliest first."""
    probabilities: np.ndarray
    strange: np.ndarray
    """Whether the region is unlike every labelled one, while its likeliest class is one of theirs."""
    doubts: np.ndarray
    """The probability that the region's own label is wrong; NaN where it has none."""


@dataclass
class _Shortlists:
    testimony: Testimony
    distances: np.ndarray
    """(features, n)"""
    others: np.ndarray
    """The odds of all the classes off the list, against the last one on it."""
    anchors: np.ndarray
    """(2, n): the log-probability by name of the first class, and of one without a name."""


class Learner:
    """Rows are numbered as `regions` are, and `examples` follow them.

    The label of an example, or one that is audited, is hidden from every region of its picture. A decision about an
    unlabelled region teaches its neighbours too, and is hidden only from that region.
    """

    def __init__(self, regions: Rows, names: np.ndarray, examples: Rows | None = None) -> None:
        parts = [regions, examples] if examples else [regions]
        self.space = Space.of(parts)
        self.regions = len(regions)
        self._names = names.astype(np.float32)
        self._given = np.concatenate([part.labels for part in parts])
        self.classes = max(len(names), self._given.max(initial=0) + 1)
        self.labels = self._given.copy()
        self.pictures = pictures = np.concatenate([part.pictures for part in parts])
        audited = regions.labels != NO_CLASS
        few = audited.any() and len(np.unique(pictures[self._given != NO_CLASS])) < FEWEST_PICTURES
        self._groups = self._twins() if few else pictures
        self._fitted = self.labels.copy()
        self._lists: _Shortlists | None = None
        self._predictions: Predictions | None = None

    def decide(self, row: int, label: int) -> None:
        """`NO_CLASS` takes a decision back. A class beyond the last is a new one, without a name."""
        self.classes = max(self.classes, label + 1)
        label = self._given[row] if label == NO_CLASS else label
        if label != self.labels[row]:
            self.labels[row], self._predictions = label, None

    @property
    def predictions(self) -> Predictions:
        return self.refresh()

    def refresh(self) -> Predictions:
        """Take in the decisions since the last call, so that a page of them costs one update."""
        if self._predictions is None:
            changed = np.flatnonzero(self.labels != self._fitted)
            if self._lists is None or self.regions <= SMALL or len(changed) > 200:
                self._fit()
                self._lists = self._shortlists(self.space, np.arange(self.regions), self._groups, self._given)
            elif len(changed):
                self._update(self._lists, changed)
            self._predictions = self._conclude(self._without_own(self._lists), self._given[: self.regions])
        return self._predictions

    def predict(self, regions: Rows) -> Predictions:
        """For regions from elsewhere. The answer for one does not depend on the others."""
        self.refresh()
        space = Space.of([regions], self.space.centres)
        lists = self._shortlists(space, np.arange(len(regions)), regions.pictures, regions.labels)
        return self._conclude(lists, regions.labels)

    def covariance(self, rows: np.ndarray) -> np.ndarray:
        """How far the scores of these regions could still move together, up to a factor."""
        total = np.zeros((len(rows), len(rows)), np.float32)
        for weight, (feature, ridge) in zip(self.trust.weights[FEATURES], self.ridges.items(), strict=True):
            vectors = self.space.vectors[feature][rows]
            total += (weight + 0.1) * (vectors @ ridge.inverse @ vectors.T)
        return total

    def _twins(self) -> np.ndarray:
        """A group for each region, which the same region of a copied picture shares."""
        groups, seen = np.arange(len(self.labels)), dict[bytes, int]()
        for row in np.flatnonzero(self.labels != NO_CLASS):
            groups[row] = seen.setdefault(self.space.vectors[CONTRASTIVE][row].tobytes(), int(row))
        return groups

    def _fit(self) -> None:
        self._fitted = self.labels.copy()
        rows = np.flatnonzero(self.labels != NO_CLASS)
        self.ridges = {
            feature: Ridge(vectors if len(rows) == len(vectors) else vectors[rows], self.labels[rows], self.classes)
            for feature, vectors in self.space.vectors.items()
        }
        self._weigh()

    def _weigh(self) -> None:
        labelled = np.flatnonzero(self.labels != NO_CLASS)
        self.trust, self._usual, self._weighed = Trust.at_first(len(self.ridges)), None, len(labelled)
        self.held_out: tuple[np.ndarray, Testimony] | None = None
        """The rows on which the witnesses were weighed, and what these said without seeing their pictures."""
        if not len(labelled) or self.classes < 2:
            return
        rows = np.random.default_rng(0).permutation(labelled)
        # The VLM is asked about few, and its weight rests on those.
        rows = rows[np.argsort(~self.space.beliefs.asked[rows] | (np.arange(len(rows)) % 2 > 0), kind="stable")]
        rows, groups = rows[:WEIGHED_LABELS], self._groups
        if len(np.unique(groups[labelled])) < FEWEST_PICTURES:
            groups = self._twins()
        lists = self._shortlists(self.space, rows, groups, self.labels, (labelled, groups), WEIGHED_CLASSES)
        self.held_out, self.trust = (rows, lists.testimony), weigh(lists.testimony, self.classes)
        if len(rows) > 1:
            usual, high = np.quantile(self._strangeness(lists), (0.5, 0.95))
            self._usual = (high, max(high - usual, 0.15))

    def _shortlists(
        self,
        space: Space,
        rows: np.ndarray,
        groups: np.ndarray,
        first: np.ndarray,
        hidden: tuple[np.ndarray, np.ndarray] | None = None,
        length: int = SHORTLIST,
    ) -> _Shortlists:
        """Each row's likeliest classes, after its class in `first`. It sees no `hidden` label of its own group."""
        held, held_groups = hidden or (np.flatnonzero(self._given != NO_CLASS), self._groups)
        held = held[np.argsort(held_groups[held], kind="stable")]
        shape = (len(rows), min(length, self.classes))
        names, lifts, support = np.zeros((3, *shape), np.float32)
        testimony = Testimony(
            len(self._names),
            np.zeros(shape, int),
            names,
            lifts,
            support,
            np.zeros((len(self.ridges), *shape), np.float32),
        )
        lists = _Shortlists(
            testimony,
            np.zeros((len(self.ridges), len(rows)), np.float32),
            np.zeros(len(rows)),
            np.zeros((2, len(rows)), np.float32),
        )
        order = np.argsort(groups[rows], kind="stable")
        for start in range(0, len(rows), ROWS_AT_ONCE):
            places = order[start : start + ROWS_AT_ONCE]
            chunk = rows[places]
            near = held[np.isin(held_groups[held], groups[chunk])]
            whole, lists.distances[:, places], lists.anchors[:, places] = self._hear(
                space, chunk, near, _parts(groups[chunk], held_groups[near])
            )
            logits = whole.logits(self.trust.weights)
            ranks = -logits
            ranks[np.flatnonzero(first[chunk] != NO_CLASS), first[chunk][first[chunk] != NO_CLASS]] = -np.inf
            kept = np.argpartition(ranks, (0, shape[1] - 1), axis=1)[:, : shape[1]]
            for target, source in zip(testimony.arrays(), whole.keep(kept).arrays(), strict=True):
                target[..., places, :] = source
            last = np.take_along_axis(logits, kept[:, -1:], 1)
            np.put_along_axis(logits, kept, -np.inf, 1)
            lists.others[places] = np.exp(logits - last).sum(1)
        return lists

    def _hear(
        self, space: Space, rows: np.ndarray, held: np.ndarray, parts: list[tuple[slice, slice]]
    ) -> tuple[Testimony, np.ndarray, np.ndarray]:
        """Every witness on every class, each feature's distance, and the anchors."""
        counts = np.bincount(self.labels[self.labels != NO_CLASS], minlength=self.classes)
        support = np.tile(counts.astype(np.float32), (len(rows), 1))
        for asking, hidden in parts:
            support[asking] -= np.bincount(self.labels[held[hidden]], minlength=self.classes)
        scores, distances = zip(
            *(
                ridge.predict(space.vectors[feature][rows], self.space.vectors[feature][held], self.labels[held], parts)
                for feature, ridge in self.ridges.items()
            ),
            strict=True,
        )
        classes = np.broadcast_to(np.arange(self.classes), support.shape)
        names, lifts = space.by_name(rows, self._names, self.classes + 1)
        testimony = Testimony(len(self._names), classes, names[:, :-1], lifts[:, :-1], support, np.array(scores))
        lengths = np.array([space.lengths[feature][rows] for feature in self.ridges])
        return testimony, np.array(distances) * lengths**2, names[:, [0, -1]].T

    def _update(self, lists: _Shortlists, changed: np.ndarray) -> None:
        """One pass over the vectors: listed classes move by a step of low rank, and decided ones may join a list."""
        steps = [(row, self._fitted[row], -1) for row in changed] + [(row, self.labels[row], 1) for row in changed]
        rows, labels, signs = np.array([step for step in steps if step[1] != NO_CLASS]).T
        self._fitted, testimony, groups = self.labels.copy(), lists.testimony, self._groups[: self.regions]
        seen = (self._given[rows] == NO_CLASS) | (groups[:, None] != self._groups[rows])
        joining = np.unique(labels[signs > 0])
        columns = []
        for place, (feature, ridge) in enumerate(self.ridges.items()):
            vectors = self.space.vectors[feature]
            ridge.widen(self.classes)
            moves = [ridge.update(vectors[row], *step) for row, *step in zip(rows, labels, signs.tolist(), strict=True)]
            reaches, residuals, gains = (np.array(part, np.float32) for part in zip(*moves, strict=True))
            products = vectors[: self.regions] @ np.hstack([reaches.T, ridge.weights[:, joining]])
            shared = products[:, : len(rows)] * seen
            by_class = np.ascontiguousarray(residuals.T * gains)
            for rank, classes in enumerate(testimony.classes.T):
                testimony.scores[place, :, rank] += np.einsum("nm,nm->n", shared, by_class[classes])
            lists.distances[place] -= shared**2 @ gains * self.space.lengths[feature][: self.regions] ** 2
            columns.append(products[:, len(rows) :].T)
        for step, (label, sign) in enumerate(zip(labels, signs.tolist(), strict=True)):
            listed = np.nonzero(testimony.classes == label)
            testimony.support[listed] += sign * seen[listed[0], step]
        if abs((self.labels != NO_CLASS).sum() - self._weighed) > self._weighed / 20:
            self._weigh()
        self._enlist(lists, joining, np.array(columns))

    def _enlist(self, lists: _Shortlists, joining: np.ndarray, scores: np.ndarray) -> None:
        """Put each class on the lists where it beats the last one. `scores` is (features, classes, regions)."""
        everyone, named = slice(self.regions), joining[joining < len(self._names)]
        names = np.tile(lists.anchors[1], (len(joining), 1))
        if len(named):
            wanted = self._names[[0, *named]]
            logits = self.space.name_logits(self.space.vectors[CONTRASTIVE][everyone] @ wanted.T, everyone, wanted).T
            names[: len(named)] = logits[1:] - logits[0] + lists.anchors[0]
        rivals = lists.testimony.logits(self.trust.weights)[:, 1:]
        for place, label in enumerate(joining):
            same = np.ones((self.regions, 1), np.float32)
            support = same * (self.labels == label).sum(dtype=np.float32)
            column = Testimony(
                len(self._names),
                same.astype(int) * label,
                names[place, :, None],
                0 * same,
                support,
                scores[:, place, :, None],
            )
            logits, absent = column.logits(self.trust.weights), (lists.testimony.classes != label).all(1)
            if absent.all() and lists.testimony.classes.shape[1] < SHORTLIST:
                pairs = zip(lists.testimony.arrays(), column.arrays(), strict=True)
                lists.testimony, rivals = (
                    Testimony(column.named, *(np.concatenate(p, -1) for p in pairs)),
                    np.hstack([rivals, logits]),
                )
                continue
            # These scores have seen every label, so they are not for a picture that holds one of this class.
            absent &= ~np.isin(self._groups[everyone], self._groups[(self._given != NO_CLASS) & (self.labels == label)])
            rows = np.flatnonzero(absent & (logits[:, 0] > rivals.min(1, initial=np.inf)))
            if len(rows):
                last = rivals[rows].argmin(1)
                rivals[rows, last] = logits[rows, 0]
                for target, source in zip(lists.testimony.arrays(), column.arrays(), strict=True):
                    target[..., rows, last + 1] = source[..., rows, 0]

    def _without_own(self, lists: _Shortlists) -> _Shortlists:
        """The lists, with each decided region's own label taken out of what is said about it."""
        rows = np.flatnonzero((self.labels != NO_CLASS) & (self._given == NO_CLASS))
        testimony, distances = lists.testimony, lists.distances.copy()
        own = testimony.classes[rows] == self.labels[rows, None]
        leverage = distances[:, rows] / np.array([self.space.lengths[name][rows] for name in self.ridges]) ** 2
        scores, support = testimony.scores.copy(), testimony.support.copy()
        scores[:, rows] = (scores[:, rows] - leverage[..., None] * own) / (1 - leverage[..., None])
        support[rows] -= own
        distances[:, rows] /= 1 - leverage
        return replace(lists, testimony=replace(testimony, scores=scores, support=support), distances=distances)

    def _strangeness(self, lists: _Shortlists) -> np.ndarray:
        shares = self.trust.weights[FEATURES] + 0.1
        return shares @ np.log(np.maximum(lists.distances, 1e-6)) / shares.sum()

    def _conclude(self, lists: _Shortlists, given: np.ndarray) -> Predictions:
        testimony, weights = lists.testimony, self.trust.weights
        logits, taught = testimony.logits(weights), testimony.support > 0
        probabilities = _shares(logits, lists.others)
        familiar = np.ones((len(logits), 1))
        if self._usual:
            high, spread = self._usual
            familiar[:, 0] = (1 - np.tanh(2 * ((self._strangeness(lists) - high) / spread - 1.5))) / 2
        by_name = _shares(testimony.names + weights[VLM] * testimony.lifts + testimony.barred(), lists.others)
        probabilities = familiar * probabilities + (1 - familiar) * np.where(taught, STRANGER * probabilities, by_name)

        doubts = np.full(len(given), np.nan)
        if (audited := given != NO_CLASS).any():
            # The features cannot speak against a class that they have hardly seen: it draws level with their favourite.
            learnt = logits - weights[NAMES] * testimony.names - weights[VLM] * testimony.lifts
            logits[:, 0] += (learnt.max(1) - learnt[:, 0]) / (1 + testimony.support[:, 0] ** 2)
            doubts[audited] = doubt(_shares(logits, lists.others)[audited, 0], self.trust.wrong, self.classes)
        order = np.arange(len(logits))[:, None], np.argsort(-probabilities, 1)
        strange = (familiar[:, 0] < 0.5) & taught[order][:, 0]
        return Predictions(testimony.classes[order], probabilities[order], strange, doubts)


def _shares(logits: np.ndarray, others: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True), dtype=float)
    return odds / (odds.sum(1) + others * odds[:, 1:].min(1, initial=1))[:, None]


def _parts(asking: np.ndarray, hidden: np.ndarray) -> list[tuple[slice, slice]]:
    """For each group in `hidden`, its stretch of both sorted arrays."""
    groups = np.unique(hidden)
    ends = [np.searchsorted(array, groups, side).tolist() for array in (asking, hidden) for side in ("left", "right")]
    return [(slice(a, b), slice(c, d)) for a, b, c, d in zip(*ends, strict=True)]
