"""The agent's turn: what it is told about each region, and what its answer does to the region's candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reground.dialogue.ranking import combine, familiarity, scored_evidence, shortlist
from reground.dialogue.rules import Rule
from reground.dialogue.state import RegionState
from reground.dialogue.witnesses import Witnesses
from reground_core.marks import Mark
from reground_core.methods import AgentOptions, Method
from reground_core.profiles import AgentWeights, WeighedSentence
from reground_core.protocols import Proposal, ProposeRequest, Sentence, Subject
from reground_core.vocabulary import Vocabulary

# A model that cannot score is shown the classes, unless there are more than this.
LISTED_CLASSES = 300
# The contrastive model's best classes become candidates: the answer, and its alternatives.
FIRST_CANDIDATES = 5


@dataclass(frozen=True)
class Proposer:
    witnesses: Witnesses
    method: Method
    rule: Rule
    weights: AgentWeights
    vocabulary: Vocabulary | None
    marks: tuple[Mark, ...]
    truths: Mapping[int, int | None]
    """Empty unless the feedback source is an oracle."""

    def open(self, region: RegionState) -> None:
        """The answer before the VLM speaks: the given label, or else the contrastive model's."""
        best = [] if region.prior is None else np.argsort(-region.prior, kind="stable")[:FIRST_CANDIDATES].tolist()
        for index in best if region.given is None else [region.given, *best]:
            candidate = region.candidate(index, self.vocabulary)
            candidate.score = None if region.prior is None else float(region.prior[index])
        region.answer = next(iter(region.candidates.values()), None)

    async def propose(self, regions: Sequence[RegionState]) -> None:
        if self.method.ranks and self.vocabulary:
            await self._propose([region for region in regions if region.shape.counts], self.weights.masks)
            await self._propose([region for region in regions if not region.shape.counts], self.weights.boxes)
        else:
            await self._propose(regions, ())

    async def _propose(self, regions: Sequence[RegionState], sentences: Sequence[WeighedSentence]) -> None:
        if not regions:
            return
        shown = self.method.base == "som" or (self.method.ranks and len(self.vocabulary or ()) <= LISTED_CLASSES)
        request = ProposeRequest(
            photo=self.witnesses.photo,
            subjects=[self._subject(region) for region in regions],
            vocabulary=self.vocabulary if shown else None,
            options=self._options(regions),
            sentences=tuple(Sentence(view=sentence.view, template=sentence.template) for sentence in sentences),
            review=self.method.feedback == "intrinsic" and len(regions[0].rounds) > 1,
            marks=self.marks if regions[0].asked or self.method.base == "som" else (),
        )
        proposals = await self.witnesses.propose(request, regions)
        heard = [(region, proposal) for region, proposal in zip(regions, proposals, strict=True) if proposal]
        names = [(region, name) for region, proposal in heard for name in proposal.names if name]
        matches = await self.witnesses.match(names, self.rule.matches)
        for region, proposal in heard:
            if proposal.scores:
                scores = self._rank(region, proposal, sentences)
            else:
                scores = self.rule.weigh(region, [name for name in proposal.names if name], matches)
            for key, score in scores.items():
                region.candidate(key, self.vocabulary).score = score
            # A round in which no reply parses leaves the earlier answer standing.
            if scores:
                region.answer = region.candidates[max(scores, key=scores.__getitem__)]
            region.asked += 1
            region.declined = proposal.declined
            record = region.rounds[-1]
            record.agent_view, record.replies = proposal.view, list(proposal.replies)
            record.unparsed, record.usage = proposal.names.count(None), proposal.usage

    def _rank(
        self, region: RegionState, proposal: Proposal, sentences: Sequence[WeighedSentence]
    ) -> dict[int | str, float]:
        assert region.prior is not None
        listed = self._listed(region)
        scores = class_scores(proposal, listed)
        region.familiar = float(familiarity(scores))
        evidence = scored_evidence(scores, sentences, self.weights.floor)
        return dict(zip(listed, combine(region.prior[list(listed)], evidence, self.weights).tolist(), strict=True))

    def _listed(self, region: RegionState) -> dict[int, list[str]]:
        """The wordings of each class that the agent is to score."""
        if region.prior is None or self.vocabulary is None:
            return {}
        told = region.given, self._correction(region)
        listed = shortlist(region.prior, self.weights, [index for index in told if index is not None])
        return wordings_of(self.vocabulary, listed)

    def _correction(self, region: RegionState) -> int | None:
        was_wrong = any(name.rejected for name in region.candidates.values())
        return self.truths.get(region.number) if self.method.feedback == "oracle-label" and was_wrong else None

    def _subject(self, region: RegionState) -> Subject:
        rejected, truth = [name for name in region.candidates.values() if name.rejected], self._correction(region)
        reviews = self.method.feedback == "intrinsic" and len(region.rounds) > 1
        return Subject(
            number=region.number,
            shape=region.shape,
            asked=region.asked,
            answer=region.answer.wording if region.answer and reviews else None,
            rejected=tuple(name.wording for name in sorted(rejected, key=lambda name: name is region.answer)),
            correction=self.vocabulary[truth].wordings[0] if self.vocabulary and truth is not None else None,
            wordings=distinct_texts(self._listed(region)),
        )

    def _options(self, regions: Sequence[RegionState]) -> AgentOptions:
        """Round 0 does not depend on how feedback is put, so configurations that differ in that can share it."""
        fields = set(AgentOptions.model_fields) - (set() if len(regions[0].rounds) > 1 else {"feedback_as"})
        return AgentOptions(**self.method.model_dump(include=fields))


def wordings_of(vocabulary: Vocabulary, classes: Sequence[int]) -> dict[int, list[str]]:
    return {index: [vocabulary.wordings.texts[row] for row in vocabulary.wordings.rows([index])] for index in classes}


def class_scores(proposal: Proposal, listed: Mapping[int, Sequence[str]]) -> np.ndarray:
    """The scores of each class's wordings, added up: (sentences, 2, classes)."""
    by_text = dict(zip(distinct_texts(listed), np.array(proposal.scores).swapaxes(0, 1), strict=True))
    return np.stack([np.logaddexp.reduce([by_text[text] for text in texts]) for texts in listed.values()], -1)


def distinct_texts(listed: Mapping[int, Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for texts in listed.values() for text in texts))
