"""Proposing by likelihood: every class's names are scored as the end of a sentence about the region."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from reground_agent.outline import background_signs, height_in_image
from reground_core.prompts import Prompts
from reground_core.protocols import Proposal, ProposeRequest, Subject
from reground_core.usage import Usage
from reground_core.views import BLANK, View, ViewKind
from reground_core.vlm import VLM, Prompt
from reground_core.vocabulary import Vocabulary


@dataclass(frozen=True)
class Look:
    """A class's evidence is `seen` times its log-probability, plus `unseen` times that with no image."""

    view: ViewKind
    template: str
    seen: float
    unseen: float


# Fitted on the COCO train samples by `benchmarks/fit.py`. By (fast, whether the region has a mask).
LOOKS = {
    (False, True): (Look("glance", "place", 0.73, -0.39), Look("closeup", "object", 0.64, -0.53)),
    (False, False): (Look("glance", "object", 0.63, -0.68), Look("closeup", "subject", 0.74, 0.07)),
    (True, True): (Look("glance", "place", 0.87, -0.53), Look("glance", "object", 0.46, -0.34)),
    (True, False): (Look("glance", "object", 0.51, -0.48), Look("glance", "subject", 0.75, -0.05)),
}
BACKGROUND = (-3.7, 7.82, 3.23, -3.33, 2.61)
"""The log-odds that a mask is background, as weights of its `background_signs`."""

BEAM = 12
FLOOR = 12.0
"""How far below a look's best class the floor lies."""
SHORTLIST = 24
PROPOSED = 10


class Ranker:
    def __init__(self, vlm: VLM, prompts: Prompts) -> None:
        self._vlm, self._prompts = vlm, prompts
        self._unseen: LRUCache[tuple[str, str, str], float] = LRUCache(200_000)

    async def rank(self, request: ProposeRequest, vocabulary: Vocabulary) -> list[Proposal]:
        image_wh = request.photo.size_wh
        outlines = await asyncio.to_thread(
            lambda: [
                (height_in_image(s.shape, image_wh), background_signs(s.shape, image_wh)) for s in request.subjects
            ]
        )
        pairs = zip(request.subjects, outlines, strict=True)
        return await asyncio.gather(*(self._rank(request, subject, vocabulary, *outline) for subject, outline in pairs))

    async def _rank(
        self, request: ProposeRequest, subject: Subject, vocabulary: Vocabulary, height: str, signs: np.ndarray
    ) -> Proposal:
        masked = subject.shape.counts is not None
        looks = LOOKS[request.asking.fast, masked]
        prompts = [self._prompt(request, subject, look, height) for look in looks]
        scored = await asyncio.gather(*(self.seen(prompt, vocabulary, subject.include) for prompt in prompts))
        seen = np.array([scores for scores, _ in scored])
        floors = seen.max(1, keepdims=True) - FLOOR
        weights = np.array([(look.seen, look.unseen) for look in looks]).T
        outline = np.zeros(len(vocabulary)) + (shape_evidence(vocabulary, np.dot(BACKGROUND, signs)) if masked else 0)
        rough = weights[0] @ np.maximum(seen, floors) + outline
        listed = sorted({*np.argsort(-rough, kind="stable")[:SHORTLIST].tolist(), *subject.include})
        unseen = np.array(await asyncio.gather(*(self.unseen(prompt, vocabulary, listed) for prompt in prompts)))
        evidence = np.einsum("sl,slc->c", weights, bounded(seen[:, listed], unseen, floors)) + outline[listed]
        order = [(listed[place], float(evidence[place])) for place in np.argsort(-evidence, kind="stable")]
        return Proposal(
            view=looks[-1].view,
            ranking={
                index: score for at, (index, score) in enumerate(order) if at < PROPOSED or index in subject.include
            },
            usage=sum((usage for _, usage in scored), Usage()),
        )

    def _prompt(self, request: ProposeRequest, subject: Subject, look: Look, height: str) -> Prompt:
        question, prefill = self._prompts.render(look.template, height=height)
        turns: tuple[str, ...] = (question,)
        if request.review and subject.answer:
            turns = (question, f"{prefill} {subject.answer}.", self._prompts.render("review")[0])
        elif subject.correction:
            turns = (f"{question}\n\n{self._prompts.render('correct', name=subject.correction)[0]}",)
        return Prompt(View(request.photo, look.view, subject.shape), turns, prefill)

    async def seen(self, prompt: Prompt, vocabulary: Vocabulary, exact: Sequence[int] = ()) -> tuple[np.ndarray, Usage]:
        """The log-probability of each class, summed over its wordings. Classes in `exact` are never pruned."""
        wordings = vocabulary.wordings
        scored = await self._vlm.score(prompt, wordings.texts, BEAM if len(vocabulary) > SHORTLIST else None)
        logprobs = np.array(scored.logprobs)
        if pruned := [row for row in wordings.rows(exact) if logprobs[row] == -np.inf]:
            logprobs[pruned] = (await self._vlm.score(prompt, [wordings.texts[row] for row in pruned])).logprobs
        return wordings.by_class(logprobs), scored.usage

    async def unseen(self, prompt: Prompt, vocabulary: Vocabulary, classes: Sequence[int]) -> np.ndarray:
        """The same for `classes` with no image and no feedback: how much the model likes each name anyway."""
        wordings = vocabulary.wordings
        question = prompt.turns[0].partition("\n\n")[0]
        keys = {row: (question, prompt.prefill, wordings.texts[row]) for row in wordings.rows(classes)}
        known = {key: self._unseen.get(key) for key in keys.values()}
        if lacking := [key for key, value in known.items() if value is None]:
            scored = await self._vlm.score(Prompt(BLANK, (question,), prompt.prefill), [key[2] for key in lacking])
            known.update(zip(lacking, scored.logprobs, strict=True))
            self._unseen.update(zip(lacking, scored.logprobs, strict=True))
        logprobs = np.full(len(wordings.texts), -np.inf)
        logprobs[list(keys)] = [known[key] for key in keys.values()]
        return wordings.by_class(logprobs)[list(classes)]


def bounded(seen: np.ndarray, unseen: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Both log-probabilities, stacked. A class below the floor is lifted to it, so one bad look does not rule it out.

    A long or foreign name is unlikely with or without the image. Lifting only one of the two would make it win.
    """
    lifted = (seen < floor) & (seen <= unseen)
    return np.stack([np.where(lifted, floor, seen), np.where(lifted, np.maximum(unseen, floor), unseen)])


def shape_evidence(vocabulary: Vocabulary, log_odds: float) -> np.ndarray | float:
    """The log-probability of each class's kind, where the vocabulary has both things and background."""
    background = vocabulary.background
    if background.all() or not background.any():
        return 0.0
    return -np.logaddexp(0, np.where(background, -log_odds, log_odds))
