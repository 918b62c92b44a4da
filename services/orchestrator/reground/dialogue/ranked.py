"""The rule of `ranked`: the agent's evidence and the verifier's odds add up, against "none of these"."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reground.dialogue.rules import Matches, confidence
from reground.dialogue.state import Candidate, RegionState
from reground_core.methods import Method
from reground_core.profiles import Profile, Weights
from reground_core.views import ViewKind

CHECKS_PER_ROUND = 3
# The verifier is not asked about a name with less than this share of the best one's belief.
WORTH_CHECKING = 0.03
# While the verifier has a view left, only this confidence ends the dialogue.
SURE_EARLY = 0.95
# An audit accepts a given label at these log-odds without asking the agent.
PLAINLY_RIGHT = 3.5


@dataclass(frozen=True)
class Ranked:
    method: Method
    profile: Profile
    matches = 2 * CHECKS_PER_ROUND

    def needs_agent(self, region: RegionState) -> bool:
        """A ranking holds the next names already. The agent is asked again only when it can say something new."""
        told = self.method.feedback in ("intrinsic", "oracle-label") or any(round.replies for round in region.rounds)
        return told or not region.asked

    def weigh(self, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        odds: dict[int | str, float] = defaultdict(float)
        for name in names:
            near = [(match.category, match.similarity) for match in matches[name]] if matches else [(name, 1.0)]
            for key, similarity in near:
                odds[key] += math.exp(self.profile.per_cosine * (similarity - 1)) / len(names)
        return {key: self.profile.written + math.log(odds[key]) for key in sorted(odds, key=lambda key: -odds[key])}

    def to_check(self, region: RegionState) -> list[tuple[Candidate, ViewKind]]:
        """The likeliest names, on each view that has not judged them. Each round may add a view."""
        views = self.views[: len(region.rounds)]
        if not self.method.rounds:
            return [(region.answer, views[0])] if region.answer else []
        ranked = sorted(region.candidates.values(), key=self._utility, reverse=True)
        if not self.method.has_oracle:
            # While nothing is accepted, even an unlikely name is worth a look: `no_match` must be earned.
            best = [self._utility(name) for name in ranked if name.accepted or not name.verdicts][:1]
            ranked = [name for name in ranked if not best or self._utility(name) >= best[0] + math.log(WORTH_CHECKING)]
        open_names = [name for name in ranked if any(view not in name.verdicts for view in views)]
        return [(name, view) for name in open_names[:CHECKS_PER_ROUND] for view in views if view not in name.verdicts]

    def decide(self, region: RegionState) -> None:
        """The best of the names that the feedback has seen."""
        seen = [name for name in region.candidates.values() if name.verdicts]
        region.answer = max(seen, key=self._utility, default=region.answer)

    def beliefs(self, region: RegionState) -> list[tuple[Candidate, float]]:
        names = list(region.candidates.values())
        utilities = [self._utility(name) for name in names]
        top = max([0, *utilities])
        odds = [math.exp(utility - top) for utility in utilities]
        return [(name, value / (sum(odds) + math.exp(-top))) for name, value in zip(names, odds, strict=True)]

    def is_settled(self, region: RegionState) -> bool:
        if not (region.answer and region.answer.accepted):
            return False
        if confidence(self, region, region.answer) < self._weights.settled:
            return False
        if not region.asked:
            return (region.answer.logit or 0) >= PLAINLY_RIGHT
        return len(region.answer.verdicts) == len(self.views) or confidence(self, region, region.answer) >= SURE_EARLY

    def is_no_match(self, region: RegionState) -> bool:
        seen = [name for name in region.candidates.values() if name.verdicts]
        offered = bool(seen) and seen[0].category is not None and self.method.rounds > 0
        return offered and all(name.rejected for name in seen)

    @property
    def views(self) -> list[ViewKind]:
        if self.method.verifier_view != "region":
            return [self.method.verifier_view]
        return list(self._weights.views)[: 1 if self.method.has_oracle else None]

    @property
    def _weights(self) -> Weights:
        return self.profile.weights(self.method.fast)

    def _utility(self, name: Candidate) -> float:
        weights = self._weights
        utility = weights.offset + weights.agent * (self.profile.written if name.score is None else name.score)
        utility += weights.background * name.background
        for view, logit in name.verdicts.items():
            weight, neutral = weights.views.get(view, self.profile.other_view)
            utility += 0 if logit is None else weight * (logit - neutral)
        return utility
