"""The OpenAI-compatible back end: whole replies, and the odds of yes and no where the server gives them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from reground_core.errors import InputError
from reground_core.vlm import CannotScoreError, Generated, Prompt, Sampling, Scored
from reground_core.vlm.remote.ability import Ability
from reground_core.vlm.remote.answers import Completion, Models
from reground_core.vlm.remote.connection import Connection
from reground_core.vlm.remote.failures import RefusedError
from reground_core.vlm.remote.messages import messages
from reground_core.vlm.remote.writer import Writer

# With no tokenizer, these are the only words that are sure to be one token.
ONE_TOKEN = {"yes", "no"}
# A model that is less likely than this to start with yes or no is asked to write its answer.
LEAST_MASS = 0.5
# Servers write -9999 for "very unlikely".
LOWEST_LOGPROB = -30.0
_NO_ODDS = re.compile("logprobs|max_(completion_|output_)?tokens")
_CONTROL = re.compile(r"<(?=[|/]?\w+\|?>)|\[(?=/?(INST|IMG)\])")


class CompatibleVLM:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._writer, self._scoring = connection, Writer(connection), Ability()

    async def identify(self) -> str:
        """The server is reached and the key tried. Its list proves no more: many list other names than they take."""
        try:
            await self._connection.request("/models", Models)
        except RefusedError as error:
            if error.complaint.status == 401:
                raise
        return self._connection.model

    async def warm_up(self) -> None:
        await self.identify()

    async def generate(self, prompt: Prompt, sampling: Sampling) -> Generated:
        # The model has to write the prefill too, at worst a token a character, and the stop may be part of that.
        longer = replace(sampling, max_tokens=sampling.max_tokens + len(prompt.prefill))
        written = await self._writer.write(await messages(prompt, _defuse), longer)
        if not any(written.texts):
            raise InputError(f"{self._connection.model} at {self._connection.url} gave an empty reply")
        if prompt.prefill or not sampling.stop:
            return replace(written, whole=bool(prompt.prefill))
        return replace(written, texts=["".join(text.partition(sampling.stop)[:2]) for text in written.texts])

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: int | None = None) -> Scored:
        words = [text.lower() for text in continuations]
        if prompt.prefill or not ONE_TOKEN.issuperset(words):
            raise CannotScoreError("OpenAI's chat API has no prefill and no scores for chosen tokens")
        completion = await self._scoring.use(lambda: self._first_token(prompt))
        top = [(item.token.strip().lower(), math.exp(item.logprob)) for item in completion.choices[0].first_tokens]
        masses = [sum(mass for token, mass in top if token == word) for word in words]
        if sum(masses) < LEAST_MASS:
            raise CannotScoreError(f"{self._connection.model} does not start its reply with yes or no")
        # A word that is not listed is at most as likely as the last one that is.
        unlisted = min(mass for _, mass in top)
        return Scored([math.log(max(mass or unlisted, math.exp(LOWEST_LOGPROB))) for mass in masses], completion.cost)

    async def _first_token(self, prompt: Prompt) -> Completion:
        # Some servers report the odds after temperature, so it is 1.
        body = {"temperature": 1, "max_tokens": 1, "logprobs": True}
        try:
            completion = await self._writer.complete(body | {"messages": await messages(prompt, _defuse)})
        except RefusedError as error:
            if error.complaint.status == 400 and _NO_ODDS.search(error.complaint.reason):
                raise CannotScoreError(str(error)) from None
            raise
        if len(completion.choices[0].first_tokens) < 2:
            raise CannotScoreError(f"{self._connection.url} gives no log-probabilities for {self._connection.model}")
        return completion


def _defuse(text: str) -> str:
    """Whatever looks like some model's control token, such as `<image>` in a class name, stays text."""
    return _CONTROL.sub(r"\g<0> ", text)
