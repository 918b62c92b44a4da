"""Proposing by likelihood: every class's names are scored, on one view after another until one class stands out."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from reground_core.prompts import Prompts
from reground_core.protocols import Proposal, ProposeRequest, Subject
from reground_core.usage import Usage
from reground_core.views import BLANK, View, ViewKind
from reground_core.vlm import VLM, Prompt
from reground_core.vocabulary import Vocabulary

from reground_agent.outline import background_signs, height_in_image


@dataclass(frozen=True)
class Look:
    view: ViewKind
    template: str


@dataclass(frozen=True)
class Stage:
    """Evidence is a weighted sum: of each look so far, of what the model says without looking, and of the outline."""

    seen: tuple[float, ...]
    unseen: tuple[float, ...]
    background: tuple[float, ...]
    offset: float


LOOKS = (Look("glance", "place"), Look("glance", "object"), Look("closeup", "object"), Look("cutout", "subject"))
# Fitted on the COCO train samples by `benchmarks/fit.py`.
STAGES = (
    Stage((0.86, 0.43), (-0.48, -0.34), (-3.0, 8.2, 2.3, -4.3, 3.0), 8),
    Stage((0.66, 0.0, 0.61), (-0.32, -0.25, -0.25), (-3.1, 7.7, 2.4, -3.4, 2.8), 8),
)
SURE = 0.9
BEAM = 12
# A class this far below a look's best counts as just that far: one bad look does not rule it out.
FLOOR = 12.0
SHORTLIST = 24
PROPOSED = 10


class Ranker:
    def __init__(self, vlm: VLM, prompts: Prompts) -> None:
        self._vlm, self._prompts = vlm, prompts
        self._priors: LRUCache[tuple[str, str, str], float] = LRUCache(200_000)

    async def rank(self, request: ProposeRequest, subject: Subject, vocabulary: Vocabulary) -> Proposal:
        image_wh, shape = request.photo.size_wh, subject.shape
        height, signs = await asyncio.to_thread(
            lambda: (height_in_image(shape, image_wh), background_signs(shape, image_wh))
        )
        is_background = np.array([category.thing is False for category in vocabulary.categories])
        prompts = [self._prompt(request, subject, look, height) for look in LOOKS]
        seen: list[np.ndarray] = []
        usage = Usage()
        for stage in STAGES[:1] if request.asking.fast else STAGES:
            for scores, cost in await asyncio.gather(
                *(self._look(prompt, vocabulary, subject.include) for prompt in prompts[len(seen) : len(stage.seen)])
            ):
                seen.append(scores)
                usage += cost
            evidence = np.dot(stage.seen, seen) + stage.offset
            if shape.counts and not is_background.all():
                evidence += is_background * np.dot(stage.background, signs)
            listed = sorted({*np.argsort(-evidence)[:SHORTLIST].tolist(), *subject.include})
            unseen = await asyncio.gather(*(self._prior(prompt, vocabulary, listed) for prompt in prompts[: len(seen)]))
            evidence = evidence[listed] + np.dot(stage.unseen, unseen)
            # After feedback the agent takes every look, since its first impression was doubted.
            if not subject.asked and evidence.max() - np.logaddexp.reduce(evidence) >= math.log(SURE):
                break
        order = [(listed[place], float(evidence[place])) for place in np.argsort(-evidence, kind="stable")]
        ranking = {index: score for at, (index, score) in enumerate(order) if at < PROPOSED or index in subject.include}
        return Proposal(view=LOOKS[len(seen) - 1].view, ranking=ranking, usage=usage)

    def _prompt(self, request: ProposeRequest, subject: Subject, look: Look, height: str) -> Prompt:
        question, prefill = self._prompts.render(look.template, height=height)
        turns: tuple[str, ...] = (question,)
        if request.review and subject.answer:
            turns = (question, f"{prefill} {subject.answer}.", self._prompts.render("review")[0])
        elif subject.correction:
            turns = (f"{question} {self._prompts.render('correct', name=subject.correction)[0]}",)
        return Prompt(View(request.photo, look.view, subject.shape), turns, prefill)

    async def _look(self, prompt: Prompt, vocabulary: Vocabulary, include: Sequence[int]) -> tuple[np.ndarray, Usage]:
        """The log-probability of each class, summed over its wordings."""
        scored = await self._vlm.score(prompt, vocabulary.wordings.texts, BEAM)
        logprobs, usage = np.array(scored.logprobs), scored.usage
        if pruned := [row for row in vocabulary.wordings.rows(include) if logprobs[row] == -np.inf]:
            logprobs[pruned] = (await self._vlm.score(prompt, [vocabulary.wordings.texts[r] for r in pruned])).logprobs
        scores = vocabulary.wordings.by_class(logprobs)
        return np.maximum(scores, scores.max() - FLOOR), usage

    async def _prior(self, prompt: Prompt, vocabulary: Vocabulary, classes: Sequence[int]) -> np.ndarray:
        """The same for `classes`, with no image: how much the model likes each name anyway."""
        wordings, question = vocabulary.wordings, prompt.turns[0]
        keys = {row: (question, prompt.prefill, wordings.texts[row]) for row in wordings.rows(classes)}
        known = {key: self._priors.get(key) for key in keys.values()}
        if lacking := [key for key, value in known.items() if value is None]:
            scored = await self._vlm.score(Prompt(BLANK, (question,), prompt.prefill), [key[2] for key in lacking])
            known.update(zip(lacking, scored.logprobs, strict=True))
            self._priors.update(zip(lacking, scored.logprobs, strict=True))
        logprobs = np.full(len(wordings.texts), -np.inf)
        logprobs[list(keys)] = [known[key] for key in keys.values()]
        return wordings.by_class(logprobs)[list(classes)]
