"""Today's answer for each region: a function of the stored evidence, the examples and the decisions."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reground.learning.learner import SMALL
from reground.learning.lessons import FITS, NO_OBJECT, UNTAUGHT, revised, statuses, untaught
from reground.learning.order import mix_in_checks, most_teaching
from reground.learning.proof import Proof
from reground.runs.checks import Checks
from reground.runs.contents import NONE
from reground.runs.index import FAILED, NO_MATCH, STATUSES, VERIFIED
from reground.runs.learnt import Learnt
from reground.runs.records import PhraseRecord, RegionRecord
from reground.runs.reviews import Reviews
from reground.runs.snapshot import Snapshot
from reground.runs.stages import ENOUGH_TO_LEARN, cannot_see
from reground.runs.student import Student, can_learn

# This many questions are chosen for what they teach. The others follow by their confidence.
QUESTIONS = 48
LIKELY_OBJECT = 0.5


@dataclass(frozen=True)
class _Moment:
    learnt: Learnt
    decided: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    doubt: np.ndarray
    offered: np.ndarray
    """The label, or NONE where the region is thought to fit no class."""

    @classmethod
    def of(cls, learnt: Learnt, decided: np.ndarray, stored: np.ndarray) -> _Moment:
        lessons, own = learnt.lessons, learnt.lessons["fit"] == UNTAUGHT
        label = np.where(own, stored["guesses"][:, 0], lessons["guesses"][:, 0])
        confidence = np.where(own, stored["confidence"], lessons["beliefs"][:, 0])
        offered = np.where(np.where(own, stored["status"] != FAILED, lessons["fit"] == FITS), label, NONE)
        return cls(learnt, decided, label, confidence, np.where(own, stored["doubt"], lessons["doubt"]), offered)


class Answers:
    """Each array has a value for each region. Call `update` after decisions."""

    def __init__(self, snapshot: Snapshot, reviews: Reviews) -> None:
        self._snapshot, self._reviews, self._checks = snapshot, reviews, Checks(snapshot, reviews)
        self._lock, self._warming = threading.RLock(), False
        self._student: Student | None = None
        self._learnt = Learnt.read(snapshot) if len(snapshot) > SMALL else None
        self._moment: _Moment | None = None
        self._proof: Proof | None = None
        self._status: tuple[Proof, np.ndarray] | None = None
        self._order: tuple[Proof, np.ndarray] | None = None

    def update(self) -> None:
        with self._lock:
            self._reviews.catch_up()
            if self._learnt is None or self._learnt.events != len(self._reviews.events):
                self._moment = None
            elif self._checks.are_behind():
                self._proof = None

    def warm_up(self) -> None:
        """Fit the learner in the background. Meanwhile the answers are those that an earlier process left, if any."""

        def fit() -> None:
            try:
                student = Student(self._snapshot)
                student.teach(self._reviews.labels.copy())
                student.learner.refresh()
                self._student = student
            finally:
                self._warming = False

        with self._lock:
            if self._learnt and not (self._student or self._warming) and can_learn(self._snapshot):
                self._warming = True
                threading.Thread(target=fit, daemon=True).start()

    @property
    def label(self) -> np.ndarray:
        """A place in the reviews' classes; NONE for free text, and where there is no answer."""
        return self._now().label

    @property
    def guesses(self) -> np.ndarray:
        """(regions, k): the label, and then the alternatives."""
        lessons = self._now().learnt.lessons
        return np.where(lessons["fit"][:, None] == UNTAUGHT, self._snapshot.stored["guesses"], lessons["guesses"])

    @property
    def confidence(self) -> np.ndarray:
        return self._now().confidence

    @property
    def doubt(self) -> np.ndarray:
        return self._now().doubt

    @property
    def not_object(self) -> np.ndarray:
        return self._now().learnt.lessons["fit"] == NO_OBJECT

    @property
    def status(self) -> np.ndarray:
        """Places in `STATUSES`. An answer is also `verified` once it is proved."""
        with self._lock:
            if self._status is None or self._status[0] is not self._proved():
                stored, words = self._snapshot.stored["status"], self._statuses(self._snapshot.settings.threshold or 0)
                kept = [stored >= FAILED, self.proved(), *(words == word for word in STATUSES[:FAILED])]
                self._status = self._proved(), np.select(kept, [stored, VERIFIED, *range(FAILED)])
            return self._status[1]

    def verified(self, threshold: float) -> np.ndarray:
        """Where the verifier accepted today's label, and both it and the learner reach the threshold."""
        return self._statuses(threshold) == "verified"

    def proved(self) -> np.ndarray:
        """The open regions whose answers review has proved precise enough to export."""
        return self._proved().exportable

    def record(self, row: int) -> RegionRecord | PhraseRecord:
        record, settings = self._snapshot.record(row), self._snapshot.settings
        if isinstance(record, PhraseRecord):
            return record
        lesson, listed = self._now().learnt.lessons[row], len(settings.vocabulary or ())
        return revised(record, lesson, STATUSES[self.status[row]], self._reviews.classes, listed)

    @property
    def checks(self) -> np.ndarray:
        """The rows of the random check that are due."""
        return self._proved().due

    def order(self) -> np.ndarray:
        """The rows of the open regions, the one most worth asking about first. It may begin a check."""
        with self._lock:
            if self._order is None or self._order[0] is not self._proved():
                order = self._by_doubt() if self._snapshot.settings.kind != "label" else self._to_teach_and_prove()
                self._order = self._proved(), order
            return self._order[1]

    def to_review(self, count: int, among: np.ndarray) -> list[int]:
        order = self.order()
        return order[among[order]][:count].tolist()

    def sheet(self, place: int, count: int, among: np.ndarray) -> list[int]:
        """The surest open regions of one suggested class. A check is judged singly, and proved ones come last."""
        with self._lock:
            now, proved = self._now(), self.proved()
            rows = np.setdiff1d(np.flatnonzero(among & (now.decided == NONE) & (now.offered == place)), self.checks)
        return rows[np.lexsort((-now.confidence[rows], proved[rows]))[:count]].tolist()

    def figures(self) -> dict[str, Any]:
        """What the summary and the page say of learning: the proof's progress, and any warning."""
        now, snapshot = self._now(), self._snapshot
        untaught = (
            not snapshot.examples and snapshot.settings.kind != "audit" and (now.decided >= 0).sum() < ENOUGH_TO_LEARN
        )
        figures: dict = {"warning": self._blindness if untaught else None, "witnesses": now.learnt.weights}
        return figures | ({"proof": self._proved().progress()} if snapshot.settings.kind == "label" else {})

    @cached_property
    def _blindness(self) -> str | None:
        return cannot_see(self._snapshot)

    @cached_property
    def _unlikely(self) -> np.ndarray:
        """Found regions that are probably nothing. In an audit their doubt says so already."""
        return (self._snapshot.contents.found_scores < LIKELY_OBJECT) & (self._snapshot.settings.kind == "label")

    def _by_doubt(self) -> np.ndarray:
        now, snapshot = self._now(), self._snapshot
        worth = np.nan_to_num(now.doubt, nan=1) if snapshot.settings.kind == "audit" else -now.confidence
        # Most failures have no picture to judge.
        order = np.lexsort((-worth, self.proved(), self._unlikely, snapshot.stored["status"] == FAILED))
        return order[(snapshot.answered & (now.decided == NONE))[order]]

    def _to_teach_and_prove(self) -> np.ndarray:
        now, examples = self._now(), self._snapshot.examples
        if batch := self._proved().draw(
            now.confidence, np.random.default_rng(), len(examples.labels) if examples else 0
        ):
            self._checks.add(batch)
            self._proof = None
        order = self._by_doubt()
        questions = np.array(now.learnt.questions, int)
        return mix_in_checks(
            self._proved(), np.concatenate([questions[np.isin(questions, order)], order[~np.isin(order, questions)]])
        )

    def _statuses(self, threshold: float) -> np.ndarray:
        stored = self._snapshot.stored
        verified = stored["approved"] & (stored["confidence"] >= threshold) & (stored["status"] != FAILED)
        verified &= ~(self._snapshot.contents.found_scores < LIKELY_OBJECT)
        lessons, rejected = self._now().learnt.lessons, stored["status"] == NO_MATCH
        return statuses(lessons, stored["guesses"][:, 0], verified, rejected, threshold)

    def _proved(self) -> Proof:
        with self._lock:
            now = self._now()
            self._proof = self._proof or self._checks.proof(now.offered, now.decided)
            return self._proof

    def _now(self) -> _Moment:
        with self._lock:
            if self._moment is None:
                # The log may grow meanwhile. Counted first, it is then taken in again.
                events, decided = len(self._reviews.events), self._reviews.labels.copy()
                if self._learnt and (self._learnt.events == events or self._warming):
                    self._moment, self._proof = _Moment.of(self._learnt, decided, self._snapshot.stored), None
                else:
                    self._moment = self._learn(events, decided)
            return self._moment

    def _learn(self, events: int, decided: np.ndarray) -> _Moment:
        snapshot, learnt = self._snapshot, Learnt(events, untaught(len(decided)))
        student = self._student = self._student or (Student(snapshot) if can_learn(snapshot) else None)
        if student:
            student.teach(decided)
            learnt.lessons, learnt.weights = student.lessons(), student.learner.weights()
        moment = _Moment.of(learnt, decided, snapshot.stored)
        self._learnt, self._proof = learnt, self._checks.proof(moment.offered, decided)
        if student and snapshot.settings.kind == "label":
            doubtful = np.flatnonzero((self._proof.doubtful() & ~self._unlikely)[student.rows])
            learnt.questions = student.rows[most_teaching(student.learner, doubtful, QUESTIONS)].tolist()
        if student and len(snapshot) > SMALL:
            learnt.save(snapshot)
        return moment
