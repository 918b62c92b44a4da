"""The proof that a batch of answers is precise enough, from a check of its regions in a random order.

A batch's answers are frozen before its order is drawn, so the number of wrong ones is fixed, whatever is learnt
afterwards. That number is bounded by the confidence sequence of Waudby-Smith and Ramdas (2020), "Confidence sequences
for sampling without replacement": a count is ruled out once the checks are 1 / risk times likelier under a fixed
mixture than under that count. By Ville's inequality the true count is ever ruled out with a probability of at most
the risk, so the check may be watched, stopped and taken up again at will.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

RISK = 0.05
# The mixture: error rates as shares of the tolerated one, and their weights. It sets the length of a check only.
MIXTURE = ((0.06, 0.7), (0.25, 0.2), (0.55, 0.1))
# A batch up to this size is mostly used up by a check that meets an error, so more is staked on meeting none.
SMALL_BATCH, SMALL_MIXTURE = 400, ((0.01, 0.94), (0.25, 0.06))
# No check is planned that is longer than this many times the regions that may hold one error.
LONGEST_CHECK = 50


class Outcome(IntEnum):
    """What is known of one frozen answer."""

    RIGHT = 0
    WRONG = 1
    """A person chose another label, or skipped the region: a hard one must not drop out of the sample."""
    OPEN = 2
    CHANGED = 3
    """Undecided, and today's answer is another. It is checked like the others, but never exported."""
    GONE = 4


@dataclass(frozen=True)
class Tally:
    """A batch's answers that are known to be wrong, and those that are left to export."""

    wrong: int
    left: int

    def too_many(self, precision: float) -> int:
        """The fewest wrong answers in the whole batch at which those that are left fall short."""
        return self.wrong + math.floor(round((1 - precision) * self.left, 9)) + 1


@dataclass(frozen=True)
class Verdict:
    checked: int
    wrong: int
    """Of the `checked`."""
    tally: Tally
    proved: bool
    needed: int
    """The further checks that finish the proof if all are right."""
    hopeless: bool
    """A new batch would take fewer checks than this one, or the checks would leave nothing to export."""


def risk_of_attempt(failures: int) -> float:
    """The attempts at one proof share the risk: these shares add up to 1."""
    return RISK * (0.1 / (failures * (failures + 1)) if failures else 0.9)


def judge(outcomes: np.ndarray, precision: float, failures: int = 0, proved_at: Tally | None = None) -> Verdict:
    """`outcomes` is in the batch's random order, and the check is its decided beginning.

    A proof speaks of the answers that were left when it was reached, `proved_at`. It stands while its checks do.
    """
    present = outcomes[outcomes != Outcome.GONE]
    undecided = np.flatnonzero(present >= Outcome.OPEN)
    checks = present[: undecided[0] if len(undecided) else None] == Outcome.WRONG
    tally = Tally(int((outcomes == Outcome.WRONG).sum()), int((outcomes == Outcome.OPEN).sum()))
    test = _Test(len(outcomes), precision, risk_of_attempt(failures))
    checked, wrong = len(checks), int(checks.sum())

    def ruled_out(errors: int) -> bool:
        return any(test.rules_out(errors, *seen) for seen in enumerate(np.cumsum(checks).tolist(), 1))

    if ruled_out(tally.wrong):
        # As many errors have turned up as the checks ruled out: this is the unlucky draw.
        return Verdict(checked, wrong, tally, proved=False, needed=tally.left, hopeless=True)
    if any(ruled_out(claim.too_many(precision)) for claim in (proved_at, tally) if claim):
        return Verdict(checked, wrong, tally, proved=True, needed=0, hopeless=False)
    needed = test.needed(present, tally)
    afresh = checks_needed(tally.left, precision, failures + 1)
    return Verdict(checked, wrong, tally, proved=False, needed=needed, hopeless=needed > afresh or needed >= tally.left)


def checks_needed(size: int, precision: float, failures: int = 0) -> int:
    """For a batch in which no check finds an error."""
    return _Test(size, precision, risk_of_attempt(failures)).needed(np.full(size, Outcome.OPEN), Tally(0, size))


@dataclass(frozen=True)
class _Test:
    size: int
    precision: float
    risk: float

    def rules_out(self, errors: int, checked: int, wrong: int) -> bool:
        """Whether the batch is shown to hold fewer than `errors`. Above the rate seen, more errors are less likely."""
        right = checked - wrong
        if errors * checked <= wrong * self.size or errors <= wrong:
            return False
        if right > self.size - errors:
            return True
        null = _log_falling(errors, wrong) + _log_falling(self.size - errors, right) - _log_falling(self.size, checked)
        mixture = SMALL_MIXTURE if self.size <= SMALL_BATCH else MIXTURE
        rates = ((share * (1 - self.precision), weight) for share, weight in mixture)
        logs = (math.log(weight) + wrong * math.log(rate) + right * math.log1p(-rate) for rate, weight in rates)
        return sum(math.exp(min(log - null, 100)) for log in logs) >= 1 / self.risk

    def needed(self, outcomes: np.ndarray, tally: Tally) -> int:
        """Regions further down the order that are decided already count once the check has come to them."""
        wrong, more, left = 0, 0, tally.left
        for checked, outcome in enumerate(outcomes.tolist(), 1):
            wrong, more = wrong + (outcome == Outcome.WRONG), more + (outcome >= Outcome.OPEN)
            left -= outcome == Outcome.OPEN
            if more and self.rules_out(Tally(tally.wrong, left).too_many(self.precision), checked, wrong):
                return more
            if more > LONGEST_CHECK / (1 - self.precision):
                break
        return tally.left


def _log_falling(count: int, taken: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(count - taken + 1)
