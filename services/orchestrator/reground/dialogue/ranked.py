"""The rule of `ranked`: the proposal's odds and the verifier's add up, against "none of these"."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reground.dialogue.ranking import checked_logprobs, combine, shortlist
from reground.dialogue.rules import Matches, confidence
from reground.dialogue.state import Candidate, RegionState
from reground_core.methods import Method
from reground_core.profiles import Weights
from reground_core.views import ViewKind

CHECKS_PER_ROUND = 2
# With no classes nothing ranks the rivals of a written name, so it starts at even odds.
FREE_TEXT = 0.5


@dataclass(frozen=True)
class Ranked:
    method: Method
    weights: Weights
    matches = 6

    @property
    def views(self) -> list[ViewKind]:
        if self.method.verifier_view != "region":
            return [self.method.verifier_view]
        return list(self.weights.verifier.views)[: 1 if self.method.has_oracle else None]

    def needs_agent(self, region: RegionState) -> bool:
        """The VLM is asked while the answer is in doubt, and again only when it can say something new."""
        if region.prior is not None and self.method.fast:
            return False
        if len(region.rounds) > 1 and self.method.feedback in ("intrinsic", "oracle-label"):
            return True
        if not region.asked:
            return all(belief < self.weights.agent.sure for _, belief in self.beliefs(region))
        wrote = any(round.replies for round in region.rounds)
        return wrote and not any(name.accepted for name in region.candidates.values())

    def weigh(self, region: RegionState, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        if region.prior is None or not matches:
            return {name: math.log(FREE_TEXT * names.count(name) / len(names)) for name in names}
        weights, odds = self.weights.agent, defaultdict[int, float](float)
        for match in (match for name in names for match in matches[name]):
            odds[match.category] += math.exp(weights.written + weights.per_cosine * (match.similarity - 1)) / len(names)
        listed = shortlist(region.prior, weights, [*odds, *region.classes]) if names else []
        scores = combine(region.prior[listed], np.log1p([odds[index] for index in listed]), weights)
        return dict(zip(listed, scores.tolist(), strict=True))

    def to_check(self, region: RegionState) -> list[tuple[Candidate, ViewKind]]:
        """The likeliest names, on each view that has not judged them. Each round may add a view."""
        views = self.views[: len(region.rounds)]
        if not self.method.rounds or (region.given is not None and len(region.rounds) == 1):
            return [(region.answer, views[0])] if region.answer else []
        ranked = sorted(self.beliefs(region), key=lambda item: -item[1])
        worth = [name for name, belief in ranked if belief >= ranked[0][1] * self.weights.verifier.worth_checking]
        open_names = [name for name in worth if any(view not in name.verdicts for view in views)]
        return [(name, view) for name in open_names[:CHECKS_PER_ROUND] for view in views if view not in name.verdicts]

    def decide(self, region: RegionState) -> None:
        """With no round to follow, a verdict judges the answer and changes nothing."""
        if self.method.rounds or not region.checked:
            region.answer = max(self.beliefs(region), key=lambda item: item[1], default=(None,))[0]

    def beliefs(self, region: RegionState) -> list[tuple[Candidate, float]]:
        names = list(region.candidates.values())
        if not region.checked:
            return [(name, math.exp(name.score or 0)) for name in names]
        views = dict.fromkeys(view for name in names for view in name.verdicts)
        logprobs = checked_logprobs(
            np.array([name.score or 0 for name in names]),
            np.array([name.background for name in names]),
            {view: np.array([name.verdicts.get(view) for name in names], float) for view in views},
            math.inf if self.method.has_oracle else region.familiar,
            self.weights.verifier,
        )
        return list(zip(names, np.exp(logprobs).tolist(), strict=True))

    def is_settled(self, region: RegionState) -> bool:
        accepted = region.answer is not None and region.answer.accepted
        return accepted and confidence(self, region, region.answer) >= self.weights.verifier.settled

    def is_no_match(self, region: RegionState) -> bool:
        """The verifier rejected all that it saw, and "none of these" is likelier than all the classes together."""
        checked = [name for name in region.candidates.values() if name.verdicts]
        offered = bool(checked) and region.prior is not None and self.method.rounds > 0
        return offered and all(name.rejected for name in checked) and sum(b for _, b in self.beliefs(region)) < 0.5
