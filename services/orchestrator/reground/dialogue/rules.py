"""How a method chooses its answer and when it stops: by weighing a ranking, or by the paper's vote."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from reground.dialogue.thread import Candidate, Thread
from reground.results import Status
from reground_core.methods import Method
from reground_core.protocols import Match
from reground_core.views import ViewKind

Matches = Mapping[str, Sequence[Match]] | None
"""The classes nearest to each text; None with no vocabulary."""


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


class Rule(Protocol):
    @property
    def matches(self) -> int:
        """How many classes the mapper gives for a text."""

    def weigh(self, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        """Scores from an agent that wrote names instead of ranking classes, best first."""

    def needs_agent(self, thread: Thread) -> bool: ...

    def to_check(self, thread: Thread) -> list[tuple[Candidate, ViewKind]]: ...

    def decide(self, thread: Thread) -> None:
        """Take the feedback."""

    def beliefs(self, thread: Thread) -> list[tuple[Candidate, float]]: ...

    def is_settled(self, thread: Thread) -> bool: ...

    def status(self, thread: Thread) -> Status: ...


@dataclass(frozen=True)
class Vote:
    """The samples are mapped, then vote. The answer stands until the feedback rejects it."""

    method: Method
    threshold: float
    matches = 1

    def weigh(self, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        votes: Counter[int | str] = Counter(matches[name][0].category if matches else name for name in names)
        return {key: math.log(count / self.method.samples) for key, count in votes.most_common()}

    def needs_agent(self, thread: Thread) -> bool:
        return True

    def to_check(self, thread: Thread) -> list[tuple[Candidate, ViewKind]]:
        view = "closeup" if self.method.verifier_view == "region" else self.method.verifier_view
        return [(thread.answer, view)] if thread.answer else []

    def decide(self, thread: Thread) -> None:
        pass

    def beliefs(self, thread: Thread) -> list[tuple[Candidate, float]]:
        """The verifier's probability of yes or, where it was not asked, the share of the votes."""
        return [
            (name, math.exp(name.score or 0) if name.logit is None else sigmoid(name.logit))
            for name in thread.candidates.values()
        ]

    def is_settled(self, thread: Thread) -> bool:
        return thread.answer is not None and thread.answer.accepted

    def status(self, thread: Thread) -> Status:
        sure = self.is_settled(thread) and confidence(self, thread, thread.answer) >= self.threshold
        return "verified" if sure else "unsure"


def confidence(rule: Rule, thread: Thread, candidate: Candidate | None) -> float:
    return next((belief for name, belief in rule.beliefs(thread) if name is candidate), 0.0)
