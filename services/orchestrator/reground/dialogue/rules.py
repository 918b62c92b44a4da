"""How a method chooses its answer and when it stops: by weighing a ranking, or by the paper's vote."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from reground.dialogue.state import Candidate, RegionState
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

    @property
    def views(self) -> list[ViewKind]:
        """What the verifier is shown, in order."""

    def weigh(self, region: RegionState, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        """Log-probabilities, from an agent that wrote names instead of scoring classes. A tie goes to the earlier."""

    def needs_agent(self, region: RegionState) -> bool: ...

    def to_check(self, region: RegionState) -> list[tuple[Candidate, ViewKind]]: ...

    def decide(self, region: RegionState) -> None:
        """Take the feedback."""

    def beliefs(self, region: RegionState) -> list[tuple[Candidate, float]]: ...

    def is_settled(self, region: RegionState) -> bool:
        """It never depends on the threshold, so a new threshold needs no new evidence."""

    def is_no_match(self, region: RegionState) -> bool: ...


@dataclass(frozen=True)
class Vote:
    """The samples are mapped, then vote. The answer stands until the feedback rejects it."""

    method: Method
    matches = 1

    @property
    def views(self) -> list[ViewKind]:
        return ["closeup" if self.method.verifier_view == "region" else self.method.verifier_view]

    def weigh(self, region: RegionState, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        votes: Counter[int | str] = Counter(matches[name][0].category if matches else name for name in names)
        return {key: math.log(count / self.method.samples) for key, count in votes.most_common()}

    def needs_agent(self, region: RegionState) -> bool:
        return True

    def to_check(self, region: RegionState) -> list[tuple[Candidate, ViewKind]]:
        return [(region.answer, self.views[0])] if region.answer else []

    def decide(self, region: RegionState) -> None:
        pass

    def beliefs(self, region: RegionState) -> list[tuple[Candidate, float]]:
        """The verifier's probability of yes or, where it was not asked, the share of the votes."""
        return [
            (name, math.exp(name.score or 0) if name.logit is None else sigmoid(name.logit))
            for name in region.candidates.values()
        ]

    def is_settled(self, region: RegionState) -> bool:
        return region.answer is not None and region.answer.accepted

    def is_no_match(self, region: RegionState) -> bool:
        return False


def confidence(rule: Rule, region: RegionState, candidate: Candidate | None) -> float:
    return next((belief for name, belief in rule.beliefs(region) if name is candidate), 0.0)
