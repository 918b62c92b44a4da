"""A learner over a run's regions, taught by its examples, its decisions and, in an audit, the given labels."""

import numpy as np

from reground.learning.learner import Learner
from reground.learning.lessons import Numbering, untaught
from reground.learning.rows import NO_CLASS, Beliefs, Rows
from reground.runs.index import FAILED
from reground.runs.reviews import REMOVED
from reground.runs.snapshot import Snapshot
from reground_core.encoders.protocol import CONTRASTIVE


def can_learn(snapshot: Snapshot) -> bool:
    """A migrated run has no vectors until its command is run again."""
    named = snapshot.settings.vocabulary is None or snapshot.name_vectors is not None
    return bool(snapshot.settings.features and named and (snapshot.stored["status"] != FAILED).any())


def audits_one_class(snapshot: Snapshot) -> bool:
    """A classifier has nothing to prefer to the only class, so the doubt is the verifier's."""
    return snapshot.settings.kind == "audit" and len(snapshot.settings.vocabulary or ()) == 1


class Student:
    def __init__(self, snapshot: Snapshot, hears_vlm: bool = True) -> None:
        self._missing = snapshot.contents.found_scores if snapshot.settings.kind == "audit" else None
        self._count, self._numbering = len(snapshot), Numbering(len(snapshot.settings.vocabulary or ()))
        stored, examples, (pictures, of_examples) = snapshot.stored, snapshot.examples, snapshot.picture_groups
        self._verdicts = None
        if audits_one_class(snapshot):
            setup = snapshot.settings.setup
            checked = stored["asked"] & (snapshot.given == 0) & bool(setup and setup.verifier)
            self._verdicts = np.where(checked & (stored["status"] != FAILED), 1 - stored["confidence"], np.nan)
        self.rows = np.flatnonzero(stored["status"] != FAILED)
        """The run's row for each of the learner's regions."""
        heard = (stored["asked"] | (snapshot.settings.kind != "audit")) & (hears_vlm | ~stored["asked"])
        regions = Rows(
            snapshot.vectors,
            pictures,
            Beliefs(np.where(heard[:, None], stored["guesses"], NO_CLASS), stored["beliefs"]),
            snapshot.given if snapshot.settings.kind == "audit" else np.full(len(snapshot), NO_CLASS),
        )
        self.asked = stored["asked"][self.rows]
        """For each of the learner's rows, whether the VLM had its say."""
        taught = None
        if examples:
            beliefs = examples.beliefs if hears_vlm else Beliefs.blank(len(examples.labels))
            taught = Rows(examples.vectors, of_examples, beliefs, self._numbering.of_examples(examples.labels))
            self.asked = np.concatenate([self.asked, examples.beliefs.asked])
        if (names := snapshot.name_vectors) is None:
            names = np.zeros((1, regions.vectors[CONTRASTIVE].shape[1]))
        if len(self.rows) < len(regions):
            regions = regions[self.rows]
        self.learner = Learner(regions, names, taught)
        self._decided = np.full(len(self.rows), NO_CLASS)

    def teach(self, decided: np.ndarray) -> None:
        """`decided` is as `Reviews.labels`."""
        labels = np.where(decided == REMOVED, self._numbering.no_object, self._numbering.of_places(decided))[self.rows]
        for row in np.flatnonzero(labels != self._decided).tolist():
            self.learner.decide(row, int(labels[row]))
        self._decided = labels

    def lessons(self) -> np.ndarray:
        """One for each of the run's regions. Without a label, the dialogue's answers stand."""
        lessons = untaught(self._count)
        if (self.learner.labels != NO_CLASS).any():
            lessons[self.rows] = self._numbering.lessons(self.learner.predictions)
        if self._verdicts is not None:
            lessons["doubt"] = self._verdicts
        if self._missing is not None:
            # What is in doubt about a region that an audit has found is the lack of a label.
            lessons["doubt"] = np.fmax(lessons["doubt"], self._missing * (1 - lessons["no_object"]))
        return lessons
