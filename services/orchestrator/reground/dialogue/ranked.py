"""The rule of `ranked`: the agent's evidence and the verifier's odds add up, against "none of these"."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from reground_core.methods import Method
from reground_core.views import ViewKind

from reground.dialogue.rules import Matches, confidence
from reground.dialogue.thread import Candidate, Thread
from reground.results import Status

# Fitted on the COCO train samples by `benchmarks/fit.py`, which says what each one weighs.
AGENT, VERIFIER, NONE_OF_THESE, UNCHECKED = 0.65, 0.55, 3.0, 0.0
CHECKS_PER_ROUND = 3
# The verifier is not asked about a name that it could hardly lift to the top.
WORTH_CHECKING = 0.02
# An audit accepts a given label at these log-odds without asking the agent.
PLAINLY_RIGHT = 5.0
# Written names, for a model that cannot score: the evidence of a unanimous one, and its fall with the mapper's cosine.
WRITTEN, PER_COSINE = 5.0, 12.0


@dataclass(frozen=True)
class Ranked:
    method: Method
    threshold: float
    matches = 2 * CHECKS_PER_ROUND

    def weigh(self, names: Sequence[str], matches: Matches) -> dict[int | str, float]:
        odds: Counter[int | str] = Counter()
        for name in names:
            near = [(match.category, match.similarity) for match in matches[name]] if matches else [(name, 1.0)]
            for key, similarity in near:
                odds[key] += math.exp(PER_COSINE * (similarity - 1)) / len(names)  # type: ignore[assignment]
        return {key: WRITTEN + math.log(value) for key, value in odds.most_common()}

    def hear(self, thread: Thread, proposed: Sequence[Candidate]) -> None:
        thread.answer = proposed[0] if proposed else thread.answer

    def verifier_view(self, thread: Thread) -> ViewKind:
        return "glance" if self.method.verifier_view == "region" else self.method.verifier_view

    def to_check(self, thread: Thread, view: ViewKind) -> Sequence[Candidate]:
        """The likeliest names that have had no verdict, so that a rejected one is not proposed again."""
        if not self.method.rounds:
            return [thread.answer] if thread.answer else []
        beliefs = sorted(self.beliefs(thread), key=lambda item: -item[1])
        worth = [name for name, belief in beliefs if belief >= WORTH_CHECKING * beliefs[0][1] or self.method.has_oracle]
        return [name for name in worth if name.judged_on is None][:CHECKS_PER_ROUND]

    def decide(self, thread: Thread) -> None:
        """The best of the names that the feedback has seen."""
        seen = [name for name in thread.candidates.values() if name.judged_on]
        thread.answer = max(seen, key=_utility, default=thread.answer)

    def beliefs(self, thread: Thread) -> list[tuple[Candidate, float]]:
        utilities = [_utility(name) for name in thread.candidates.values()]
        top = max([NONE_OF_THESE, *utilities])
        total = sum(math.exp(utility - top) for utility in [NONE_OF_THESE, *utilities])
        return [
            (name, math.exp(u - top) / total) for name, u in zip(thread.candidates.values(), utilities, strict=True)
        ]

    def is_settled(self, thread: Thread) -> bool:
        if thread.answer and not thread.asked:
            return (thread.answer.logit or 0) >= PLAINLY_RIGHT and self.status(thread) == "verified"
        return self.status(thread) == "verified"

    def status(self, thread: Thread) -> Status:
        if thread.answer and thread.answer.accepted and confidence(self, thread, thread.answer) >= self.threshold:
            return "verified"
        seen = [name for name in thread.candidates.values() if name.judged_on]
        offered = bool(seen) and seen[0].category is not None and self.method.rounds > 0
        return "no_match" if offered and all(name.rejected for name in seen) else "unsure"


def _utility(name: Candidate) -> float:
    evidence = WRITTEN if name.score is None else name.score
    return AGENT * evidence + (UNCHECKED if name.logit is None else VERIFIER * name.logit)
