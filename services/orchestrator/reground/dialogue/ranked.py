"""The rule of `ranked`: the agent's evidence and the verifier's odds add up, against "none of these"."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reground.dialogue.rules import Matches, confidence
from reground.dialogue.thread import Candidate, Thread
from reground.results import Status
from reground_core.methods import Method
from reground_core.views import ViewKind


@dataclass(frozen=True)
class Weights:
    """A name's utility is a weighted sum, and its belief the softmax of that, with "none of these" at 0."""

    agent: float
    views: Mapping[ViewKind, tuple[float, float]]
    """For each view that the verifier takes, in order: the weight of its log-odds, and their neutral value."""
    offset: float
    background: float = 0
    """For a background class, which the verifier finds behind anything."""


# Fitted on the COCO train samples by `benchmarks/fit.py`. By whether the method is fast.
WEIGHTS = {
    False: Weights(0.47, {"closeup": (0.52, 1.6), "cutout": (0.47, 0.49)}, 0.98, -0.78),
    True: Weights(0.54, {"glance": (0.77, 1.08)}, 0.78, -0.74),
}
OTHER_VIEW = (0.6, 0.0)
CHECKS_PER_ROUND = 3
# The verifier is not asked about a name with less than this share of the best one's belief.
WORTH_CHECKING = 0.03
# While the verifier has a view left, only this confidence ends the dialogue.
SURE_EARLY = 0.95
# An audit accepts a given label at these log-odds without asking the agent.
PLAINLY_RIGHT = 3.5
# For a name that was written or given, not scored: its evidence, and how that falls with the mapper's cosine.
WRITTEN, PER_COSINE = 1.0, 12.0


@dataclass(frozen=True)
class Ranked:
    method: Method
    threshold: float
    matches = 2 * CHECKS_PER_ROUND

    def needs_agent(self, thread: Thread) -> bool:
        """A ranking holds the next names already. The agent is asked again only when it can say something new."""
        told = self.method.feedback in ("intrinsic", "oracle-label") or any(round.replies for round in thread.rounds)
        return told or not thread.asked

    def weigh(self, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        odds: dict[int | str, float] = defaultdict(float)
        for name in names:
            near = [(match.category, match.similarity) for match in matches[name]] if matches else [(name, 1.0)]
            for key, similarity in near:
                odds[key] += math.exp(PER_COSINE * (similarity - 1)) / len(names)
        return {key: WRITTEN + math.log(odds[key]) for key in sorted(odds, key=lambda key: -odds[key])}

    def to_check(self, thread: Thread) -> list[tuple[Candidate, ViewKind]]:
        """The likeliest names, on each view that has not judged them. Each round may add a view."""
        views = self._views[: len(thread.rounds)]
        if not self.method.rounds:
            return [(thread.answer, views[0])] if thread.answer else []
        ranked = sorted(thread.candidates.values(), key=self._utility, reverse=True)
        if not self.method.has_oracle:
            # While nothing is accepted, even an unlikely name is worth a look: `no_match` must be earned.
            best = [self._utility(name) for name in ranked if name.accepted or not name.verdicts][:1]
            ranked = [name for name in ranked if not best or self._utility(name) >= best[0] + math.log(WORTH_CHECKING)]
        open_names = [name for name in ranked if any(view not in name.verdicts for view in views)]
        return [(name, view) for name in open_names[:CHECKS_PER_ROUND] for view in views if view not in name.verdicts]

    def decide(self, thread: Thread) -> None:
        """The best of the names that the feedback has seen."""
        seen = [name for name in thread.candidates.values() if name.verdicts]
        thread.answer = max(seen, key=self._utility, default=thread.answer)

    def beliefs(self, thread: Thread) -> list[tuple[Candidate, float]]:
        names = list(thread.candidates.values())
        utilities = [self._utility(name) for name in names]
        top = max([0, *utilities])
        odds = [math.exp(utility - top) for utility in utilities]
        return [(name, value / (sum(odds) + math.exp(-top))) for name, value in zip(names, odds, strict=True)]

    def is_settled(self, thread: Thread) -> bool:
        if thread.answer is None or self.status(thread) != "verified":
            return False
        if not thread.asked:
            return (thread.answer.logit or 0) >= PLAINLY_RIGHT
        return len(thread.answer.verdicts) == len(self._views) or confidence(self, thread, thread.answer) >= SURE_EARLY

    def status(self, thread: Thread) -> Status:
        if thread.answer and thread.answer.accepted and confidence(self, thread, thread.answer) >= self.threshold:
            return "verified"
        seen = [name for name in thread.candidates.values() if name.verdicts]
        offered = bool(seen) and seen[0].category is not None and self.method.rounds > 0
        return "no_match" if offered and all(name.rejected for name in seen) else "unsure"

    @property
    def _views(self) -> list[ViewKind]:
        if self.method.verifier_view != "region":
            return [self.method.verifier_view]
        return list(WEIGHTS[self.method.fast].views)[: 1 if self.method.has_oracle else None]

    def _utility(self, name: Candidate) -> float:
        weights = WEIGHTS[self.method.fast]
        utility = weights.offset + weights.agent * (WRITTEN if name.score is None else name.score)
        utility += weights.background * name.background
        for view, logit in name.verdicts.items():
            weight, neutral = weights.views.get(view, OTHER_VIEW)
            utility += 0 if logit is None else weight * (logit - neutral)
        return utility
