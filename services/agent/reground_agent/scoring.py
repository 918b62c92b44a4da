"""Proposing by likelihood: names are scored as the end of a sentence about the region."""

import asyncio
from collections.abc import Sequence

from cachetools import LRUCache

from reground_core.errors import InputError
from reground_core.outline import height_in_image
from reground_core.prompts import Prompts
from reground_core.protocols import Proposal, ProposeRequest, Sentence, Subject
from reground_core.usage import Usage
from reground_core.views import BLANK, View
from reground_core.vlm import VLM, Prompt

# JSON has no infinity.
IMPOSSIBLE = -1000.0


class Scorer:
    def __init__(self, vlm: VLM, prompts: Prompts) -> None:
        self._vlm, self._prompts = vlm, prompts
        self._unseen_scores: LRUCache[tuple[str, str, str], float] = LRUCache(200_000)

    async def score(self, request: ProposeRequest) -> list[Proposal]:
        image_wh = request.photo.size_wh
        heights = await asyncio.to_thread(lambda: [height_in_image(s.shape, image_wh) for s in request.subjects])
        pairs = zip(request.subjects, heights, strict=True)
        return await asyncio.gather(*(self._score(request, subject, height) for subject, height in pairs))

    async def _score(self, request: ProposeRequest, subject: Subject, height: str) -> Proposal:
        prompts = [self._prompt(request, subject, sentence, height) for sentence in request.sentences]
        view = request.sentences[-1].view
        try:
            seen = await asyncio.gather(*(self._vlm.score(prompt, subject.wordings) for prompt in prompts))
            unseen = await asyncio.gather(*(self._unseen(prompt, subject.wordings) for prompt in prompts))
        except InputError as error:
            return Proposal(view=view, declined=str(error))
        scores = [
            [
                (max(one, IMPOSSIBLE), max(other, IMPOSSIBLE))
                for one, other in zip(scored.logprobs, without, strict=True)
            ]
            for scored, without in zip(seen, unseen, strict=True)
        ]
        return Proposal(view=view, scores=scores, usage=sum((scored.usage for scored in seen), Usage()))

    def _prompt(self, request: ProposeRequest, subject: Subject, sentence: Sentence, height: str) -> Prompt:
        question, prefill = self._prompts.render(sentence.template, height=height)
        turns: tuple[str, ...] = (question,)
        if request.review and subject.answer:
            turns = (question, f"{prefill} {subject.answer}.", self._prompts.render("review")[0])
        elif subject.correction:
            turns = (f"{question}\n\n{self._prompts.render('correct', name=subject.correction)[0]}",)
        return Prompt(View(request.photo, sentence.view, subject.shape), turns, prefill)

    async def _unseen(self, prompt: Prompt, wordings: Sequence[str]) -> list[float]:
        """With no image and no feedback: how much the model likes each name anyway."""
        question = prompt.turns[0].partition("\n\n")[0]
        keys = [(question, prompt.prefill, text) for text in wordings]
        known = {key: self._unseen_scores[key] for key in keys if key in self._unseen_scores}
        if lacking := [key for key in keys if key not in known]:
            scored = await self._vlm.score(Prompt(BLANK, (question,), prompt.prefill), [key[2] for key in lacking])
            known.update(zip(lacking, scored.logprobs, strict=True))
            self._unseen_scores.update(zip(lacking, scored.logprobs, strict=True))
        return [known[key] for key in keys]
