"""The one loop of every method, over one image and its open regions: propose, verify, revise."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reground.dialogue.feedback import Feedback, Oracle, VerifierFeedback
from reground.dialogue.ranked import Ranked
from reground.dialogue.rules import Rule, Vote, confidence, sigmoid
from reground.dialogue.thread import Candidate, Thread
from reground.results import Alternative, Check, RegionResult, Round
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.methods import Asking, Method
from reground_core.protocols import (
    AgentService,
    MapperService,
    MapRequest,
    Match,
    Proposal,
    ProposeRequest,
    Subject,
    VerifierService,
)
from reground_core.views import ViewKind
from reground_core.vocabulary import Vocabulary

ALTERNATIVES = 4


@dataclass
class Dialogue:
    agent: AgentService
    verifier: VerifierService
    mapper: MapperService
    method: Method
    threshold: float
    photo: Photo
    vocabulary: Vocabulary | None
    marks: tuple[Mark, ...]
    truths: Mapping[int, int | None]
    """Empty unless the feedback source is an oracle."""

    def __post_init__(self) -> None:
        self.rule: Rule = (Ranked if self.method.ranks else Vote)(self.method, self.threshold)
        self.feedback: Feedback | None = None
        if self.method.has_oracle:
            self.feedback = Oracle(self.truths)
        elif self.method.feedback == "verifier":
            self.feedback = VerifierFeedback(self.verifier, self.photo)

    async def run(self, threads: Sequence[Thread]) -> None:
        for round in range(self.method.rounds + 1):
            for thread in threads:
                thread.rounds.append(Round(round=round, label=None))
                if round == 0 and thread.given is not None:
                    thread.answer = thread.candidate(thread.given, self.vocabulary)
            waiting = [thread for thread in threads if round or thread.given is None]
            await self._propose([thread for thread in waiting if self.rule.needs_agent(thread)])
            first_answers = [thread.answer for thread in threads]
            await self._verify(threads)
            for thread, first in zip(threads, first_answers, strict=True):
                self.rule.decide(thread)
                if answer := thread.answer if round else first:
                    thread.rounds[-1].label, thread.rounds[-1].category = answer.label, answer.category
            # A round in which nobody had anything to add is no round, and there will be no other.
            for thread in threads:
                if not (thread.rounds[-1].agent_view or thread.rounds[-1].checks):
                    thread.rounds.pop()
            threads = [thread for thread in threads if len(thread.rounds) > round and not self.rule.is_settled(thread)]

    def result(self, thread: Thread) -> RegionResult:
        answer, beliefs = thread.answer, self.rule.beliefs(thread)
        trace = RegionResult(status="failed", rounds=thread.rounds, box_xyxy=thread.shape.box_xyxy)
        if answer is None:
            return trace.model_copy(update={"error": "no reply of the model held a name"})
        others = sorted((item for item in beliefs if item[0] is not answer), key=lambda item: -item[1])
        given = None if thread.given is None else thread.candidates[thread.given]
        named = self.vocabulary[answer.category] if self.vocabulary and answer.category is not None else None
        return trace.model_copy(
            update={
                "label": answer.label,
                "category": answer.category,
                "class_id": named.id if named else None,
                "status": self.rule.status(thread),
                "confidence": confidence(self.rule, thread, answer),
                "alternatives": [
                    Alternative(label=other.label, category=other.category, confidence=belief)
                    for other, belief in others[:ALTERNATIVES]
                ],
                "doubt": None if given is None else 1 - confidence(self.rule, thread, given),
                "note": thread.shape.note,
            }
        )

    async def _propose(self, threads: Sequence[Thread]) -> None:
        if not threads:
            return
        request = ProposeRequest(
            photo=self.photo,
            subjects=[self._subject(thread) for thread in threads],
            vocabulary=self.vocabulary,
            asking=self._asking(threads),
            review=self.method.feedback == "intrinsic" and threads[0].asked > 0,
            marks=self.marks if threads[0].asked or self.method.base == "som" else (),
        )
        proposals = await self.agent.propose(request)
        matches = await self._map(proposals)
        for thread, proposal in zip(threads, proposals, strict=True):
            scores = proposal.ranking or self.rule.weigh([name for name in proposal.names if name], matches)
            for key, score in scores.items():
                thread.candidate(key, self.vocabulary).score = score
            thread.asked += 1
            # A round in which no reply parses leaves the earlier answer standing.
            thread.answer = next((thread.candidates[key] for key in scores), thread.answer)
            record = thread.rounds[-1]
            record.agent_view, record.replies = proposal.view, list(proposal.replies)
            record.unparsed, record.usage = proposal.names.count(None), proposal.usage

    async def _verify(self, threads: Sequence[Thread]) -> None:
        if self.feedback is None:
            return
        by_view: dict[ViewKind, list[tuple[Thread, Candidate]]] = defaultdict(list)
        for thread in threads:
            for candidate, view in self.rule.to_check(thread):
                by_view[view].append((thread, candidate))
        for view, claims in by_view.items():
            verdicts = await self.feedback.judge(claims, view)
            for (thread, candidate), verdict in zip(claims, verdicts, strict=True):
                candidate.verdicts[view] = verdict.logit
                record, yes = thread.rounds[-1], None if verdict.logit is None else sigmoid(verdict.logit)
                record.verifier_view = None if self.method.has_oracle else view
                record.checks.append(
                    Check(label=candidate.label, category=candidate.category, yes=yes, view=record.verifier_view)
                )
                record.usage += verdict.usage

    def _subject(self, thread: Thread) -> Subject:
        rejected = [name for name in thread.candidates.values() if name.rejected]
        truth = self.truths.get(thread.number) if self.method.feedback == "oracle-label" and rejected else None
        return Subject(
            number=thread.number,
            shape=thread.shape,
            asked=thread.asked,
            answer=thread.answer.wording if thread.answer and self.method.feedback == "intrinsic" else None,
            rejected=tuple(name.wording for name in sorted(rejected, key=lambda name: name is thread.answer)),
            correction=self.vocabulary[truth].wordings[0] if self.vocabulary and truth is not None else None,
            include=tuple(key for key in thread.candidates if isinstance(key, int)) if self.method.ranks else (),
        )

    def _asking(self, threads: Sequence[Thread]) -> Asking:
        """Round 0 does not depend on how feedback is put, so configurations that differ in that can share it."""
        told = any(thread.candidates for thread in threads)
        fields = set(Asking.model_fields) - (set() if told else {"feedback_as"})
        return Asking(**self.method.model_dump(include=fields))

    async def _map(self, proposals: Sequence[Proposal]) -> Mapping[str, Sequence[Match]] | None:
        texts = list(dict.fromkeys(name for proposal in proposals for name in proposal.names if name))
        if self.vocabulary is None or not texts:
            return None
        matches = await self.mapper.map(MapRequest(texts=texts, vocabulary=self.vocabulary, top=self.rule.matches))
        return dict(zip(texts, matches, strict=True))
