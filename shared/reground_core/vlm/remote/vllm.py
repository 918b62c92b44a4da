"""The vLLM back end. It prefills the reply, and checks that the server's tokens are the ones it means."""

import asyncio
from collections.abc import Sequence
from typing import Any

from reground_core.errors import ModelError
from reground_core.hardware import on_model_thread
from reground_core.hub import loading
from reground_core.vlm import CannotScoreError, Generated, Prompt, Sampling, Scored
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.remote.ability import Ability
from reground_core.vlm.remote.answers import Models
from reground_core.vlm.remote.compatible import CompatibleVLM
from reground_core.vlm.remote.connection import Connection
from reground_core.vlm.remote.messages import messages
from reground_core.vlm.remote.prefill import Conversation, Scorer


class VllmVLM:
    """A server that turns out not to prefill or score as vLLM does is used as any OpenAI-compatible one."""

    def __init__(self, connection: Connection, model: str, trust_remote_code: bool) -> None:
        self._connection, self._model, self._trusted = connection, model, trust_remote_code
        self._plain = CompatibleVLM(connection)
        self._prefilling, self._scoring = Ability(), Ability()
        self._chat: ChatFormat | None = None
        self._loading = asyncio.Lock()

    async def identify(self) -> str:
        served = [model.id for model in (await self._connection.request("/models", Models)).data]
        if self._connection.model not in served:
            raise ModelError(f"{self._connection.url} serves {', '.join(served[:9])}, not {self._connection.model}")
        return self._model

    async def warm_up(self) -> None:
        await self.identify()
        await self._format()

    async def generate(self, prompt: Prompt, sampling: Sampling) -> Generated:
        if prompt.prefill:
            try:
                return await self._prefilling.use(lambda: self._continue(prompt, sampling))
            except CannotScoreError:
                pass
        return await self._plain.generate(prompt, sampling)

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: int | None = None) -> Scored:
        async def walk() -> Scored:
            conversation = await self._conversation(prompt)
            trie = await asyncio.to_thread(conversation.chat.trie, prompt, continuations)
            return await Scorer(conversation, trie).walk(beam)

        return await self._scoring.use(walk)

    async def _continue(self, prompt: Prompt, sampling: Sampling) -> Generated:
        conversation = await self._conversation(prompt)
        tokens = conversation.chat.trie(prompt).prompt
        body: dict[str, Any] = {name: getattr(sampling, name) for name in ("temperature", "top_p", "max_tokens")}
        body |= {"stop": [sampling.stop], "include_stop_str_in_output": True} if sampling.stop else {}
        # vLLM refuses several greedy samples, which would all be the same.
        wanted = sampling.samples if sampling.temperature else 1
        first = await conversation.ask(tokens, body | {"seed": sampling.seed, "n": wanted})
        lacking = range(len(first.choices), wanted)
        rest = await asyncio.gather(*(conversation.ask(tokens, body | {"seed": sampling.seed + i}) for i in lacking))
        texts = [choice.text for completion in (first, *rest) for choice in completion.choices][:wanted]
        return Generated(texts * (sampling.samples // wanted), conversation.usage)

    async def _conversation(self, prompt: Prompt) -> Conversation:
        chat = await self._format()
        return Conversation(self._connection, chat, prompt, await messages(prompt, chat.defuse))

    async def _format(self) -> ChatFormat:
        async with self._loading:
            if self._chat is None:
                self._chat = await on_model_thread(lambda: load_format(self._model, self._trusted))
        return self._chat


def load_format(model: str, trust_remote_code: bool) -> ChatFormat:
    """The model's tokenizer and chat template, without its weights."""
    from transformers import AutoProcessor

    with loading(f"the tokenizer of {model} (vLLM must serve the model under its Hugging Face name or its folder)"):
        return ChatFormat(AutoProcessor.from_pretrained(model, trust_remote_code=trust_remote_code))
