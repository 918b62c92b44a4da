"""A language model behind an OpenAI-compatible server."""

import asyncio
from collections.abc import Sequence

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
        sampling = Sampling(max_tokens=task.max_tokens)
        written = await asyncio.gather(*(self._writer.write(task.messages(text), sampling) for text in texts))
        return [generated.texts[0] for generated in written]
