"""Chat completions from a server that may refuse or ignore any optional field. What it refuses is remembered."""

import asyncio
import logging
from typing import Any

from reground_core.errors import InputError
from reground_core.usage import Usage
from reground_core.vlm import Generated, Sampling
from reground_core.vlm.remote.answers import Completion
from reground_core.vlm.remote.connection import Connection
from reground_core.vlm.remote.failures import RefusedError
from reground_core.vlm.remote.messages import Messages

OPTIONAL = ("temperature", "top_p", "seed", "n", "logprobs", "top_logprobs", "max_tokens")
# A reasoning model spends its limit on thoughts before it writes a word.
THINKING_TOKENS = 4096
# OpenAI's limit, and the lowest that other models are known to have.
TOP_LOGPROBS, FEWEST_TOP_LOGPROBS = 20, 5


class Writer:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._refused: set[str] = set()
        self._thinks = False
        self._top_logprobs = TOP_LOGPROBS

    async def write(self, messages: Messages, sampling: Sampling) -> Generated:
        """Whole replies, one for each sample. They are not cut at `sampling.stop`."""
        wanted = sampling.samples if sampling.temperature else 1
        written = await self._sample(messages, sampling, 0, wanted)
        rest = await asyncio.gather(
            *(self._sample(messages, sampling, i, 1) for i in range(len(written.texts), wanted))
        )
        texts = [text for part in (written, *rest) for text in part.texts]
        return Generated(texts * (sampling.samples // wanted), sum((part.usage for part in rest), written.usage))

    async def complete(self, body: dict[str, Any]) -> Completion:
        """Ask again without each field that the server refuses. `max_tokens` goes by its newer name instead."""
        while True:
            asked = body | ({"top_logprobs": self._top_logprobs} if "logprobs" in body else {})
            sent = {name: value for name, value in asked.items() if name not in self._refused}
            if "max_tokens" in self._refused:
                sent["max_completion_tokens"] = body["max_tokens"]
            try:
                return await self.connection.complete(sent)
            except RefusedError as error:
                if error.complaint.wants_more_tokens:
                    raise
                if blamed := error.complaint.blames([name for name in OPTIONAL if name in sent]):
                    self._give_up(blamed, sent)
                elif "n" in sent and error.complaint.status in (400, 422) and not error.complaint.lasts:
                    # Servers limit `n` in words that need not name it. If one sample comes, that was the cause.
                    completion = await self.complete({name: value for name, value in body.items() if name != "n"})
                    self._give_up({"n"}, sent)
                    return completion
                else:
                    raise

    def _give_up(self, blamed: set[str], sent: dict[str, Any]) -> None:
        if blamed & (odds := {"logprobs", "top_logprobs"}):
            self._top_logprobs = FEWEST_TOP_LOGPROBS
            blamed = blamed - odds if sent["top_logprobs"] > FEWEST_TOP_LOGPROBS else blamed | odds
        if news := ", ".join(sorted(blamed - self._refused)):
            logging.getLogger(__name__).warning("%s refuses %s; going on without", self.connection.model, news)
        self._refused |= blamed

    async def _sample(self, messages: Messages, sampling: Sampling, first: int, count: int) -> Generated:
        body = {"messages": messages, "temperature": sampling.temperature}
        if sampling.temperature:
            body |= {"top_p": sampling.top_p, "seed": sampling.seed + first} | ({"n": count} if count > 1 else {})
        usage = Usage()
        for extra in (THINKING_TOKENS,) if self._thinks else (0, THINKING_TOKENS):
            try:
                completion = await self.complete(body | {"max_tokens": sampling.max_tokens + extra})
            except RefusedError as error:
                if error.complaint.wants_more_tokens:
                    continue
                raise
            usage += completion.cost
            choices = completion.choices[:count]
            texts = [_without_thoughts(choice.text) for choice in choices]
            if all(text or choice.finish_reason != "length" for text, choice in zip(texts, choices, strict=True)):
                self._thinks |= bool(extra)
                return Generated(texts, usage)
        raise InputError(f"{self.connection.model} thought for {THINKING_TOKENS} tokens and gave no answer")


def _without_thoughts(text: str) -> str:
    return text.partition("</think>")[2].strip() if "think>" in text else text.strip()
