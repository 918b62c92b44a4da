"""A classifier that starts from the classes' names and moves toward the labels that it is given."""

from dataclasses import dataclass

import numpy as np

from reground.learning.confusions import doubts_by_habit
from reground.learning.panel import Hidden, Panel
from reground.learning.rows import NO_CLASS, Rows
from reground.learning.shortlists import Shortlists
from reground.learning.space import Space
from reground.learning.testimony import FEATURES, Testimony
from reground.learning.weighing import Trust, doubt, weigh
from reground_core.encoders.protocol import CONTRASTIVE

# The witnesses are weighed on this many labels, each against its likeliest rivals.
WEIGHED_LABELS, WEIGHED_CLASSES = 800, 32
# Up to this many regions, or beyond this many decisions at once, all is fitted again. Else the lists are updated.
SMALL, MANY_DECISIONS = 1000, 200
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
    """The probability that the region's given label is wrong; NaN where it has none."""


class Learner:
    """Rows are numbered as `regions` are, and `examples` follow them.

    The label of an example, or one that is audited, is hidden from every region of its picture. A decision about an
    unlabelled region teaches its neighbours too, and is hidden only from that region.
    """

    def __init__(self, regions: Rows, names: np.ndarray, examples: Rows | None = None) -> None:
        parts = [regions, examples] if examples else [regions]
        self._space, self._regions, self._names = Space.of(parts), len(regions), names.astype(np.float32)
        self._given = np.concatenate([part.labels for part in parts])
        self.labels, self.classes = self._given.copy(), max(len(names), self._given.max(initial=0) + 1)
        self.pictures = np.concatenate([part.pictures for part in parts])
        audits = (regions.labels != NO_CLASS).any()
        self._hidden = self._folds() if audits else Hidden(self.pictures, self._given != NO_CLASS)
        self.trust = Trust.at_first(len(self._space.vectors))
        self.held_out: tuple[np.ndarray, Testimony] | None = None
        """The rows on which the witnesses were weighed, and what these said without seeing their pictures."""
        self._panel: Panel
        self._lists: Shortlists | None = None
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
        if self._predictions:
            return self._predictions
        if not self._lists or self._regions <= SMALL or (self.labels != self._panel.labels).sum() > MANY_DECISIONS:
            self._panel = Panel(self._space, self._names, self.labels, self.classes)
            self._weigh()
            rows, hidden = np.arange(self._regions), self._hidden
            self._lists = self._panel.hear(self._space, rows, hidden.groups, self._given, hidden, self.trust.weights)
        elif (self.labels != self._panel.labels).any():
            self._panel.update(self._lists, self.labels, self.classes, self._hidden, self.trust.weights)
            if abs((self.labels != NO_CLASS).sum() - self._weighed) > self._weighed / 20:
                self._weigh()
        lists = self._panel.without_own(self._lists, np.flatnonzero((self.labels != NO_CLASS) & ~self._hidden.labels))
        self._predictions = self._conclude(lists, self._given[: self._regions], together=True)
        return self._predictions

    def predict(self, regions: Rows) -> Predictions:
        """For regions from elsewhere. The answer for one does not depend on the others."""
        self.refresh()
        space, rows = Space.of([regions], self._space.centres), np.arange(len(regions))
        lists = self._panel.hear(space, rows, regions.pictures, regions.labels, self._hidden, self.trust.weights)
        return self._conclude(lists, regions.labels, together=False)

    def weights(self) -> dict[str, float]:
        self.refresh()
        weights = self.trust.weights.astype(float).round(2).tolist()
        return dict(zip(("names", "vlm", *self._space.vectors), weights, strict=True))

    def covariance(self, rows: np.ndarray) -> np.ndarray:
        """How far the scores of these regions could still move together, up to a factor."""
        total = np.zeros((len(rows), len(rows)), np.float32)
        for weight, (feature, ridge) in zip(self.trust.weights[FEATURES], self._panel.ridges.items(), strict=True):
            vectors = self._space.vectors[feature][rows]
            total += (weight + 0.1) * (vectors @ ridge.inverse @ vectors.T)
        return total

    def _folds(self) -> Hidden:
        """Every label, hidden from its picture. A decision is hidden from its region and that one's copies instead,
        since it does teach its neighbours; so is any label where there are too few pictures."""
        labelled, given = self.labels != NO_CLASS, self._given != NO_CLASS
        singly = labelled & ~given if len(np.unique(self.pictures[given])) >= FEWEST_PICTURES else labelled
        groups, seen = self.pictures.copy(), dict[int, int]()
        for row in np.flatnonzero(singly).tolist():
            groups[row] = seen.setdefault(hash(self._space.vectors[CONTRASTIVE][row].tobytes()), -2 - row)
        return Hidden(groups, labelled)

    def _weigh(self) -> None:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.labels != NO_CLASS))
        self.trust, self._weighed = Trust.at_first(len(self._space.vectors)), len(rows)
        self.held_out, self._usual = None, None
        if not len(rows):
            return
        # The VLM is asked about few, and its weight rests on those: up to half of the rows are kept for them.
        asked = self._space.beliefs.asked[rows]
        rows = rows[np.argsort(~asked | (np.cumsum(asked) > WEIGHED_LABELS / 2), kind="stable")][:WEIGHED_LABELS]
        folds = self._folds()
        lists = self._panel.hear(
            self._space, rows, folds.groups, self.labels, folds, self.trust.weights, WEIGHED_CLASSES
        )
        corrected = int(((self._given != NO_CLASS) & (self._given != self.labels))[rows].sum())
        self.held_out, self.trust = (rows, lists.testimony), weigh(lists.testimony, self.classes, corrected)
        if len(rows) > 1:
            usual, high = np.quantile(self._strangeness(lists), (0.5, 0.95))
            self._usual = high, max(high - usual, 0.15 + 1 / len(rows))

    def _strangeness(self, lists: Shortlists) -> np.ndarray:
        shares = self.trust.weights[FEATURES] + 0.1
        return shares @ np.log(np.maximum(lists.distances, 1e-6)) / shares.sum()

    def _conclude(self, lists: Shortlists, given: np.ndarray, together: bool) -> Predictions:
        testimony, trust = lists.testimony, self.trust
        taught = testimony.support > 0
        familiar = np.ones((len(taught), 1))
        if self._usual:
            high, spread = self._usual
            familiar[:, 0] = (1 - np.tanh(2 * ((self._strangeness(lists) - high) / spread - 1.5))) / 2
        learnt, by_words = (lists.shares(testimony.logits(weights)) for weights in (trust.weights, trust.by_words))
        probabilities = familiar * learnt + (1 - familiar) * np.where(taught, STRANGER * learnt, by_words)

        doubts = np.full(len(given), np.nan)
        if (audited := given != NO_CLASS).any():
            # The features cannot speak against a class that they have hardly seen, so words must.
            rarity = 1 / (1 + testimony.support[audited, :1] ** 2)
            right = by_words[audited, :1] ** rarity * learnt[audited, :1] ** (1 - rarity)
            rivals = learnt[audited, 1:] * (1 - right) / np.maximum(1 - learnt[audited, :1], 1e-12)
            doubts[audited] = (
                doubts_by_habit(testimony.classes[audited], np.hstack([right, rivals]), trust.wrong, self.classes)
                if together
                else doubt(right[:, 0], trust.wrong, self.classes)
            )
        order = np.arange(len(taught))[:, None], np.argsort(-probabilities, 1)
        strange = (familiar[:, 0] < 0.5) & taught[order][:, 0]
        return Predictions(testimony.classes[order], probabilities[order], strange, doubts)
