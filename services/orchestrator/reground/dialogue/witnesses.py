"""The models, as the dialogue hears them: from a region's evidence first, and by a call only for what that lacks.

A key of `Evidence.said` is a hash of the model, its templates and the question, and then the wording that was asked
about. A value is never changed. A reply that is of no use is not kept, so the question is put again next time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reground.calibration import Setup
from reground.dialogue.state import Candidate, RegionState
from reground_core.digests import digest
from reground_core.images import Photo
from reground_core.prompts import question_template, writing_templates
from reground_core.protocols import (
    AgentService,
    Claim,
    JudgeRequest,
    MapperService,
    MapRequest,
    Match,
    Proposal,
    ProposeRequest,
    Sentence,
    Subject,
    Verdict,
    VerifierService,
)
from reground_core.usage import Usage
from reground_core.views import ViewKind
from reground_core.vocabulary import Vocabulary


@dataclass
class Witnesses:
    agent: AgentService
    verifier: VerifierService
    mapper: MapperService
    setup: Setup
    photo: Photo
    vocabulary: Vocabulary | None

    async def propose(self, request: ProposeRequest, regions: Sequence[RegionState]) -> list[Proposal | None]:
        """One for each of the request's subjects; None where it is not known and may not be asked."""
        written_keys = self._written_keys(request)
        proposals: list[Proposal | None] = []
        unknown: dict[int, Subject] = {}
        for place, (subject, region) in enumerate(zip(request.subjects, regions, strict=True)):
            said = region.evidence.said
            if written_keys[place] in said:
                proposals.append(Proposal.model_validate(said[written_keys[place]]))
                continue
            scored, lacking = self._recall_scores(request, subject, region)
            proposals.append(scored)
            if scored is None and region.may_ask:
                unknown[place] = subject.model_copy(update={"wordings": lacking})
        if not unknown:
            return proposals
        answers = await self.agent.propose(request.model_copy(update={"subjects": list(unknown.values())}))
        for (place, subject), answer in zip(unknown.items(), answers, strict=True):
            region, proposals[place] = regions[place], answer
            if answer.scores:
                self._keep_scores(request, subject, region, answer)
                proposals[place], _ = self._recall_scores(request, request.subjects[place], region)
            elif any(answer.names):
                region.evidence.said[written_keys[place]] = answer.model_dump(mode="json", exclude_defaults=True)
        return proposals

    async def judge(self, claims: Sequence[tuple[RegionState, Candidate]], view: ViewKind) -> list[Verdict | None]:
        """None where a verdict is not known and may not be asked."""
        assert self.setup.verifier
        question = digest(self.setup.verifier.using([question_template(view)]), view)
        keys = [
            f"{question} {name.wording}" + (f" ({name.description})" if name.description else "") for _, name in claims
        ]
        verdicts = [
            _recall_verdict(region.evidence.said.get(key)) for (region, _), key in zip(claims, keys, strict=True)
        ]
        unknown = {at: claim for at, claim in enumerate(claims) if verdicts[at] is None and claim[0].may_ask}
        if unknown:
            asked = [
                Claim(shape=r.shape, name=name.wording, description=name.description) for r, name in unknown.values()
            ]
            answers = await self.verifier.judge(JudgeRequest(photo=self.photo, claims=asked, view=view))
            for (at, (region, _)), answer in zip(unknown.items(), answers, strict=True):
                verdicts[at] = answer
                if answer.logit is not None:
                    kept: Any = [round(answer.logit, 3), round(answer.leaning, 3), *_counts(answer.usage)]
                    verdicts[at] = _recall_verdict(region.evidence.said.setdefault(keys[at], kept))
        return verdicts

    async def match(self, names: Sequence[tuple[RegionState, str]], top: int) -> dict[str, list[Match]] | None:
        """The classes nearest to each name that the agent wrote; None with no vocabulary."""
        if self.vocabulary is None or not names:
            return None
        question = digest(await self.mapper.identify(), sorted(self._meanings), top)
        known: dict[str, Any] = {
            name: region.evidence.said[key]
            for region, name in names
            if (key := f"{question} {name}") in region.evidence.said
        }
        if texts := list(dict.fromkeys(name for _, name in names if name not in known)):
            found = await self.mapper.map(MapRequest(texts=texts, vocabulary=self.vocabulary, top=top))
            for text, matches in zip(texts, found, strict=True):
                known[text] = [[self._meanings[match.category], round(match.similarity, 4)] for match in matches]
        for region, name in names:
            region.evidence.said.setdefault(f"{question} {name}", known[name])
        places = {meaning: place for place, meaning in enumerate(self._meanings)}
        return {
            name: [Match(category=places[meaning], similarity=similarity) for meaning, similarity in matches]
            for name, matches in known.items()
        }

    @cached_property
    def _meanings(self) -> list[str]:
        """What stands for each class, wherever it is in the list."""
        assert self.vocabulary
        return [digest(category.wordings, category.description) for category in self.vocabulary.categories]

    def _written_keys(self, request: ProposeRequest) -> list[str]:
        options = request.options if request.marks else request.options.model_copy(update={"som_alpha": 0.0})
        listed = request.vocabulary and sorted(self._meanings)
        # Set-of-Mark names all its subjects in one reply, so each answer depends on the others.
        company = request.subjects if options.base == "som" else ()
        agent = self.setup.agent.using(writing_templates(options.base))
        context = digest(agent, options, request.review, request.marks, company, listed)
        # Without marks a number is only a tag, and a dataset that is reordered must not be asked about again.
        unsaid = {"shape", "wordings"} | (set() if request.marks else {"number"})
        return [digest(context, subject.model_dump(exclude=unsaid)) for subject in request.subjects]

    def _sentence_key(self, request: ProposeRequest, subject: Subject, sentence: Sentence) -> str:
        told = {"review": request.review and subject.answer, "correct": subject.correction}
        told = {template: name for template, name in told.items() if name}
        return digest(self.setup.agent.using([sentence.template, *told]), sentence.view, told)

    def _recall_scores(
        self, request: ProposeRequest, subject: Subject, region: RegionState
    ) -> tuple[Proposal | None, tuple[str, ...]]:
        """The scores if they are all known, and the wordings that lack one."""
        said: dict[str, Any] = region.evidence.said
        keys = [self._sentence_key(request, subject, sentence) for sentence in request.sentences]
        lacking = tuple(text for text in subject.wordings if any(f"{key} {text}" not in said for key in keys))
        if lacking or not keys:
            return None, lacking
        scores = [[said[f"{key} {text}"] for text in subject.wordings] for key in keys]
        return Proposal(
            view=request.sentences[-1].view, scores=scores, usage=_usage(said.get(digest(keys), (0, 0, 0)))
        ), ()

    def _keep_scores(self, request: ProposeRequest, subject: Subject, region: RegionState, answer: Proposal) -> None:
        said: dict[str, Any] = region.evidence.said
        keys = [self._sentence_key(request, subject, sentence) for sentence in request.sentences]
        said.setdefault(digest(keys), _counts(answer.usage))
        for key, scores in zip(keys, answer.scores, strict=True):
            for text, (seen, unseen) in zip(subject.wordings, scores, strict=True):
                said.setdefault(f"{key} {text}", [round(seen, 3), round(unseen, 3)])


def _recall_verdict(kept: Any) -> Verdict | None:
    return kept and Verdict(logit=kept[0], leaning=kept[1], usage=_usage(kept[2:]))


def _counts(usage: Usage) -> list[int]:
    """An answer that is given again keeps its usage, so each run counts what it would have cost alone."""
    return [usage.calls, usage.input_tokens, usage.output_tokens]


def _usage(counts: Sequence[int]) -> Usage:
    return Usage(calls=counts[0], input_tokens=counts[1], output_tokens=counts[2])
