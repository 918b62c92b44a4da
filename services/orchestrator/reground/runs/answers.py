"""Today's answer for each region: a function of the stored results, the threshold and the decisions."""

from functools import cached_property

import numpy as np
from pydantic import JsonValue

from reground.runs.contents import NONE
from reground.runs.index import FAILED, STATUSES, UNSURE, VERIFIED
from reground.runs.records import PhraseRecord, RegionRecord
from reground.runs.reviews import Reviews
from reground.runs.snapshot import Snapshot


class Answers:
    """Each array has a value for each region. Call `update` after decisions."""

    def __init__(self, snapshot: Snapshot, reviews: Reviews) -> None:
        self._snapshot, self._reviews = snapshot, reviews

    def update(self) -> None:
        self._reviews.catch_up()

    @property
    def label(self) -> np.ndarray:
        """A place in the reviews' classes; NONE for free text, and where there is no answer."""
        return self._snapshot.stored["guesses"][:, 0]

    @property
    def confidence(self) -> np.ndarray:
        return self._snapshot.stored["confidence"]

    @property
    def doubt(self) -> np.ndarray:
        return self._snapshot.stored["doubt"]

    @cached_property
    def status(self) -> np.ndarray:
        stored = self._snapshot.stored["status"]
        sure = self.verified(self._snapshot.settings.threshold or 0)
        return np.where(sure, VERIFIED, np.where(stored == VERIFIED, UNSURE, stored))

    def verified(self, threshold: float) -> np.ndarray:
        stored = self._snapshot.stored
        return stored["approved"] & (stored["confidence"] >= threshold) & (stored["status"] != FAILED)

    def proved(self) -> np.ndarray:
        """The open regions whose answers review has proved precise enough to export."""
        return np.zeros(len(self._snapshot), bool)

    def record(self, row: int) -> RegionRecord | PhraseRecord:
        record = self._snapshot.record(row)
        return record.model_copy(update={"status": STATUSES[self.status[row]]})

    def order(self) -> np.ndarray:
        """The rows of the open regions, the one most worth asking about first."""
        snapshot = self._snapshot
        worth = np.nan_to_num(self.doubt, nan=1) if snapshot.settings.kind == "audit" else -self.confidence
        # Most failures have no picture to judge.
        order = np.argsort(np.where(self.status == FAILED, np.inf, -worth), kind="stable")
        return order[(snapshot.answered & (self._reviews.labels == NONE))[order]]

    def figures(self) -> dict[str, JsonValue]:
        """What the summary and the page say of learning: the proof's progress, and any warning."""
        return {}
