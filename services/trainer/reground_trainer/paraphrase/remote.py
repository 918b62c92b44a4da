"""A language model behind an OpenAI-compatible server."""

import asyncio
import logging
from collections.abc import Sequence

from reground_core.errors import InputError
from reground_core.settings import ModelSpec, Settings
from reground_core.vlm import Sampling
from reground_core.vlm.remote.connection import Connection
from reground_core.vlm.remote.writer import Writer
from reground_trainer.paraphrase.tasks import Task


class RemoteLLM:
    def __init__(self, spec: ModelSpec, settings: Settings) -> None:
        self._writer = Writer(Connection(spec, settings))
        self.name = f"{spec.model} at {self._writer.connection.url}"

    async def complete(self, task: Task, texts: Sequence[str]) -> list[str]:
        return await asyncio.gather(*(self._reply(task, text) for text in texts))

    async def _reply(self, task: Task, text: str) -> str:
        """Empty for a text that the server declines, so that the others go on."""
        try:
            return (await self._writer.write(task.messages(text), Sampling(max_tokens=task.max_tokens))).texts[0]
        except InputError as error:
            logging.getLogger(__name__).warning("left out %r: %s", text, error)
            return ""
