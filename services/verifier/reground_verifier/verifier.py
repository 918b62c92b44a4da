"""The verifier service."""

import asyncio
import re
from typing import Protocol

from cachetools import LRUCache

from reground_core.errors import InputError
from reground_core.prompts import Prompts, question_template
from reground_core.protocols import Claim, Identity, JudgeRequest, LocateRequest, Location, Verdict
from reground_core.views import BLANK, View
from reground_core.vlm import VLM, CannotScoreError, Prompt, Sampling

ANSWERS = ("Yes", "No")
# The log-odds that stand for a yes that was written, not scored.
WRITTEN_YES = 4.0
_WRITTEN = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)


class Locator(Protocol):
    async def locate(self, request: LocateRequest) -> list[Location]: ...


class Verifier:
    def __init__(self, vlm: VLM, prompts: Prompts, adapter: str | None = None, locator: Locator | None = None) -> None:
        """`adapter` names the adapter that `vlm` runs with."""
        self._vlm, self._prompts, self._adapter, self._locator = vlm, prompts, adapter, locator
        self._leanings: LRUCache[tuple[object, ...], float] = LRUCache(50_000)

    async def identify(self) -> Identity:
        return Identity(model=await self._vlm.identify(), adapter=self._adapter, prompts=self._prompts.hashes)

    async def warm_up(self) -> None:
        await self._vlm.warm_up()

    async def judge(self, request: JudgeRequest) -> list[Verdict]:
        return await asyncio.gather(*(self._judge(request, claim) for claim in request.claims))

    async def locate(self, request: LocateRequest) -> list[Location]:
        if self._locator is None:
            raise InputError(
                "locating needs gradients, which the verifier's server does not give: set REGROUND_LOCATE_MODEL "
                "to a model that Transformers can run, or REGROUND_LOCATE_URL to a verifier that runs one"
            )
        return await self._locator.locate(request)

    async def _judge(self, request: JudgeRequest, claim: Claim) -> Verdict:
        template = question_template(request.view)
        question, prefill = self._prompts.render(
            template, name=claim.name, description=claim.description, view=request.view
        )
        prompt = Prompt(View(request.photo, request.view, claim.shape), (question,), prefill)
        try:
            return await self._ask(prompt, leans=template == "present")
        except InputError as error:
            return Verdict(logit=None, declined=str(error))

    async def _ask(self, prompt: Prompt, leans: bool) -> Verdict:
        try:
            scored, leaning = await asyncio.gather(self._vlm.score(prompt, ANSWERS), self._leaning(prompt, leans))
        except CannotScoreError:
            generated = await self._vlm.generate(prompt, Sampling(max_tokens=4))
            said = _WRITTEN.match(generated.texts[0])
            logit = said and (WRITTEN_YES if said[1].lower() == "yes" else -WRITTEN_YES)
            return Verdict(logit=logit, reply=generated.texts[0].strip(), usage=generated.usage)
        yes, no = scored.logprobs
        return Verdict(logit=yes - no, leaning=leaning, usage=scored.usage)

    async def _leaning(self, prompt: Prompt, wanted: bool) -> float:
        if not wanted:
            return 0.0
        key = prompt.turns, prompt.prefill
        if (leaning := self._leanings.get(key)) is None:
            yes, no = (await self._vlm.score(Prompt(BLANK, *key), ANSWERS)).logprobs
            leaning = self._leanings[key] = yes - no
        return leaning
