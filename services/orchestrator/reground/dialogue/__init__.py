"""The one loop of every method, over one image and its open regions: propose, verify, revise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reground.dialogue.feedback import Feedback
from reground.dialogue.proposer import Proposer
from reground.dialogue.rules import Rule, sigmoid
from reground.dialogue.state import Candidate, RegionState
from reground.results import Check, Round
from reground_core.methods import Method
from reground_core.views import ViewKind


@dataclass(frozen=True)
class Dialogue:
    method: Method
    rule: Rule
    proposer: Proposer
    feedback: Feedback | None
    largest_leaning: float

    async def run(self, regions: Sequence[RegionState]) -> None:
        for region in regions:
            self.proposer.open(region)
        for round in range(self.method.rounds + 1):
            for region in regions:
                region.rounds.append(Round(round=round, label=None))
            waiting = [region for region in regions if round or region.given is None]
            await self.proposer.propose([region for region in waiting if self.rule.needs_agent(region)])
            first_answers = [region.answer for region in regions]
            await self._verify([region for region in regions if not region.declined])
            for region, first in zip(regions, first_answers, strict=True):
                self.rule.decide(region)
                if answer := region.answer if round else first:
                    region.rounds[-1].label, region.rounds[-1].category = answer.label, answer.category
                # A round in which nobody had anything to add is no round, and there will be no other.
                if round and not (region.rounds[-1].agent_view or region.rounds[-1].checks):
                    region.rounds.pop()
            going_on = [region for region in regions if len(region.rounds) > round and not region.declined]
            regions = [region for region in going_on if not self.rule.is_settled(region)]

    async def _verify(self, regions: Sequence[RegionState]) -> None:
        if self.feedback is None:
            return
        by_view: dict[ViewKind, list[tuple[RegionState, Candidate]]] = defaultdict(list)
        for region in regions:
            for candidate, view in self.rule.to_check(region):
                by_view[view].append((region, candidate))
        for view, claims in by_view.items():
            for (region, name), verdict in zip(claims, await self.feedback.judge(claims, view), strict=True):
                if verdict is None or verdict.declined:
                    region.declined = verdict.declined if verdict else region.declined
                    continue
                logit = name.verdicts[view] = verdict.less_leaning(self.largest_leaning)
                if logit is None:
                    region.unusable_verdict = verdict.reply or ""
                record, yes = region.rounds[-1], None if logit is None else sigmoid(logit)
                record.verifier_view = None if self.method.has_oracle else view
                record.checks.append(
                    Check(label=name.label, category=name.category, yes=yes, view=record.verifier_view)
                )
                record.usage += verdict.usage
