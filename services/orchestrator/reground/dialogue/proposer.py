"""The agent's turn: what it is told about each region, and what its answer does to the region's candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reground.dialogue.ranking import rank, shape_evidence
from reground.dialogue.rules import Rule
from reground.dialogue.state import RegionState
from reground.dialogue.witnesses import Witnesses
from reground_core.marks import Mark
from reground_core.methods import AgentOptions, Method
from reground_core.outline import background_signs
from reground_core.profiles import Profile, WeighedSentence
from reground_core.protocols import ProposeRequest, Sentence, Subject
from reground_core.vocabulary import Vocabulary

# A model that cannot score is shown the classes, unless there are more than this.
LISTED_CLASSES = 300


@dataclass(frozen=True)
class Proposer:
    witnesses: Witnesses
    method: Method
    rule: Rule
    profile: Profile
    vocabulary: Vocabulary | None
    marks: tuple[Mark, ...]
    truths: Mapping[int, int | None]
    """Empty unless the feedback source is an oracle."""

    async def propose(self, regions: Sequence[RegionState]) -> None:
        if not (self.method.ranks and self.vocabulary):
            return await self._propose(regions, ())
        weights = self.profile.weights(self.method.fast)
        await self._propose([region for region in regions if region.shape.counts], weights.masks)
        return await self._propose([region for region in regions if not region.shape.counts], weights.boxes)

    async def _propose(self, regions: Sequence[RegionState], sentences: Sequence[WeighedSentence]) -> None:
        if not regions:
            return
        listed = self.method.base == "som" or (self.method.ranks and len(self.vocabulary or ()) <= LISTED_CLASSES)
        request = ProposeRequest(
            photo=self.witnesses.photo,
            subjects=[self._subject(region, bool(sentences)) for region in regions],
            vocabulary=self.vocabulary if listed else None,
            options=self._options(regions),
            sentences=tuple(Sentence(view=sentence.view, template=sentence.template) for sentence in sentences),
            review=self.method.feedback == "intrinsic" and regions[0].asked > 0,
            marks=self.marks if regions[0].asked or self.method.base == "som" else (),
        )
        proposals = await self.witnesses.propose(request, regions)
        heard = [(region, proposal) for region, proposal in zip(regions, proposals, strict=True) if proposal]
        names = [(region, name) for region, proposal in heard for name in proposal.names if name]
        matches = await self.witnesses.match(names, self.rule.matches)
        for region, proposal in heard:
            if proposal.scores:
                scores = self._rank(region, np.array(proposal.scores), sentences)
            else:
                scores = self.rule.weigh([name for name in proposal.names if name], matches)
            for key, score in scores.items():
                region.candidate(key, self.vocabulary).score = score
            region.asked += 1
            region.declined = proposal.declined
            # A round in which no reply parses leaves the earlier answer standing.
            region.answer = next((region.candidates[key] for key in scores), region.answer)
            record = region.rounds[-1]
            record.agent_view, record.replies = proposal.view, list(proposal.replies)
            record.unparsed, record.usage = proposal.names.count(None), proposal.usage

    def _rank(
        self, region: RegionState, scores: np.ndarray, sentences: Sequence[WeighedSentence]
    ) -> dict[int | str, float]:
        assert self.vocabulary
        wordings, outline = self.vocabulary.wordings, np.zeros(len(self.vocabulary))
        if region.shape.counts:
            signs = background_signs(region.shape, self.witnesses.photo.size_wh)
            outline += shape_evidence(self.vocabulary, np.dot(self.profile.outline, signs))
        places = {text: place for place, text in enumerate(dict.fromkeys(wordings.texts))}
        include = [key for key in region.candidates if isinstance(key, int)]
        return rank(scores[:, [places[text] for text in wordings.texts]], sentences, self.vocabulary, outline, include)

    def _subject(self, region: RegionState, scored: bool) -> Subject:
        rejected = [name for name in region.candidates.values() if name.rejected]
        truth = self.truths.get(region.number) if self.method.feedback == "oracle-label" and rejected else None
        wordings = self.vocabulary.wordings if self.vocabulary and scored else None
        include = [key for key in region.candidates if isinstance(key, int)]
        return Subject(
            number=region.number,
            shape=region.shape,
            asked=region.asked,
            answer=region.answer.wording if region.answer and self.method.feedback == "intrinsic" else None,
            rejected=tuple(name.wording for name in sorted(rejected, key=lambda name: name is region.answer)),
            correction=self.vocabulary[truth].wordings[0] if self.vocabulary and truth is not None else None,
            wordings=tuple(dict.fromkeys(wordings.texts)) if wordings else (),
            exact=tuple(wordings.texts[row] for row in wordings.rows(include)) if wordings else (),
        )

    def _options(self, regions: Sequence[RegionState]) -> AgentOptions:
        """Round 0 does not depend on how feedback is put, so configurations that differ in that can share it."""
        told = any(region.candidates for region in regions)
        fields = set(AgentOptions.model_fields) - (set() if told else {"feedback_as"})
        return AgentOptions(**self.method.model_dump(include=fields))
