"""When a batch of answers is frozen and checked, and which answers its proof lets out."""

from dataclasses import dataclass, field

import numpy as np

from reground.learning.precision import Outcome, Tally, Verdict, checks_needed, judge
from reground.learning.rows import NO_CLASS

GONE = -1
# In a small batch one error that the check meets costs the proof, and in a large one a longer check is cheap. For the
# two sizes: the errors that a batch is expected to hold, and its worst doubt, each against the tolerated share.
SIZES, MARGINS, WORST_DOUBTS = (500, 5000), (0.02, 0.35), (0.6, 6)
# Where teaching takes long, a riskier batch is better than none: the least margin, by the decisions so far.
LATER = (48, 72, 240), (0.02, 0.1, 0.25)
# A batch is drawn once it holds this share of the open regions. The share falls to 0 over `PATIENCE` decisions.
WANTED_SHARE, PATIENCE = 0.8, (72, 240)
FEWEST_DECISIONS = 24
# A batch holds at least this many regions for each that its check takes.
WORTH_CHECKING = 1.5


@dataclass
class Batch:
    rows: np.ndarray
    """In the random order of the check. `GONE` for a region that has left the dataset."""
    classes: np.ndarray
    """The frozen answers."""
    failures: int
    """The batches that were given up since the last proof."""
    decisions: int
    """How many had been made when it was drawn."""
    proved_at: Tally | None = None
    of_gone: dict[int, Outcome] = field(default_factory=dict)
    """By place, the outcomes of regions that were decided and have left since."""

    def outcomes(self, answers: np.ndarray, decided: np.ndarray) -> np.ndarray:
        said = decided[self.rows]
        outcomes = np.select(
            [self.rows == GONE, said == self.classes, said != NO_CLASS, answers[self.rows] == self.classes],
            [Outcome.GONE, Outcome.RIGHT, Outcome.WRONG, Outcome.OPEN],
            Outcome.CHANGED,
        )
        outcomes[list(self.of_gone)] = list(self.of_gone.values())
        return outcomes


class Proof:
    """The state of a run's batches. `decided` holds each region's class by a person, or `NO_CLASS`.

    Any other negative number is a decision for no class, such as a skip.
    """

    def __init__(self, batches: list[Batch], answers: np.ndarray, decided: np.ndarray, precision: float) -> None:
        self._batches, self._answers, self._decided, self._precision = batches, answers, decided, precision
        self.verdicts: list[Verdict] = []
        self.exportable = np.zeros(len(answers), bool)
        self.current: Verdict | None = None
        """Of the batch that is being checked."""
        self.checks = np.zeros(0, int)
        """Its undecided regions, in the order in which they count."""
        self._proofs: list[Verdict] = []
        for batch in batches:
            outcomes = batch.outcomes(answers, decided)
            verdict = judge(outcomes, precision, batch.failures, batch.proved_at)
            self.verdicts.append(verdict)
            if not batch.proved_at and batch is not batches[-1]:
                continue
            if verdict.proved:
                self._proofs.append(verdict)
                self.exportable[batch.rows[outcomes == Outcome.OPEN]] = True
            elif not verdict.hopeless and not self.current:
                self.current, self.checks = verdict, batch.rows[np.isin(outcomes, (Outcome.OPEN, Outcome.CHANGED))]

    @property
    def due(self) -> np.ndarray:
        """The checks that finish the proof if all are right."""
        return self.checks[: self.current.needed if self.current else 0]

    def doubtful(self) -> np.ndarray:
        """The open regions that are in no batch that is proved, or being checked."""
        doubtful = (self._decided == NO_CLASS) & ~self.exportable
        doubtful[self.checks] = False
        return doubtful

    def progress(self) -> dict[str, float | str]:
        verdicts, current = [self.current] if self.current else self._proofs, self.current
        checked, wrong = sum(verdict.checked for verdict in verdicts), sum(verdict.wrong for verdict in verdicts)
        exportable, precise = int(self.exportable.sum()), f"at {self._precision * 100:g}% or better"
        so_far = f"Checked {checked:,}, {f'{wrong:,} wrong or skipped' if wrong else 'all right'}: " if checked else ""
        ready = f"{exportable:,} {'region' if exportable == 1 else 'regions'} can be exported {precise}."
        left = int((self._decided == NO_CLASS).sum())
        candidates = current.tally.left - current.needed if current else 0
        if current:
            text = f"{so_far}{current.needed:,} more random checks can prove {candidates:,} regions {precise}."
            text += f" Already {ready}" if exportable else ""
        elif exportable:
            text = so_far + ready
        elif WORTH_CHECKING * checks_needed(left, self._precision) >= left:
            text = "So few regions are open that a random check would save little. Decide them, quickest on sheets."
            text = text if left else "Every region is decided."
        else:
            text = f"No answer is proved {precise} yet. A random check begins once review has taught enough."
        return {
            "precision": self._precision,
            "state": "checking" if current else "proved" if exportable else "learning",
            "checked": checked,
            "wrong": wrong,
            "needed": current.needed if current else 0,
            "candidates": candidates,
            "exportable": exportable,
            "text": text,
        }

    def draw(self, confidence: np.ndarray, random: np.random.Generator, taught: int = 0) -> Batch | None:
        """A new batch, if it is time for one. `taught` counts the examples, which stand in for first decisions."""
        if self.current:
            return None
        last = self._batches[-1] if self._batches else None
        failures = last.failures + 1 if last and not self.verdicts[-1].proved else 0
        decisions = int((self._decided != NO_CLASS).sum())
        since = decisions - (last.decisions + self.verdicts[-1].checked if last else -taught)
        if since < FEWEST_DECISIONS and (failures or not last):
            return None
        rows = np.flatnonzero((self._decided == NO_CLASS) & ~self.exportable & (self._answers != NO_CLASS))
        wanted = len(rows) * np.interp(since, PATIENCE, (WANTED_SHARE, 0))
        rows = rows[np.argsort(-confidence[rows], kind="stable")]
        expected = np.cumsum(1 - confidence[rows]) / np.arange(1, len(rows) + 1)
        margin = max(np.interp(len(rows), SIZES, MARGINS), np.interp(since, *LATER)) * 0.7**failures
        worst, tolerated = max(np.interp(len(rows), SIZES, WORST_DOUBTS), 6 * margin), 1 - self._precision
        rows = rows[(expected <= margin * tolerated) & (1 - confidence[rows] <= worst * tolerated)]
        if len(rows) <= max(wanted, WORTH_CHECKING * checks_needed(len(rows), self._precision, failures)):
            return None
        rows = random.permutation(rows)
        return Batch(rows, self._answers[rows], failures, decisions)
