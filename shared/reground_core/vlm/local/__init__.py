"""The Transformers back end: one copy of a model, on one thread, for every role in the process."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reground_core.hardware import on_model_thread, placement
from reground_core.hub import fetch_model
from reground_core.settings import Settings
from reground_core.vlm import Generated, Prompt, Sampling, Scored
from reground_core.vlm.local.batcher import Batcher
from reground_core.vlm.local.jobs import Generate, Score

if TYPE_CHECKING:
    from reground_core.vlm.local.engine import Engine

VIEWS_PER_BATCH = 32


class LocalModel:
    """Loads on first use, so that a process which only calls other services never imports torch."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self.adapter: str | None = None
        self.batcher: Batcher[Any, Any] = Batcher(lambda jobs: self._engine.run(jobs), VIEWS_PER_BATCH)

    @cached_property
    def files(self) -> tuple[Path, str]:
        """The model's folder, and its name with its revision."""
        return fetch_model(self._name)

    @cached_property
    def _engine(self) -> Engine:
        # Before torch is imported, so that a wrong name fails at once.
        folder, revision = self.files
        placement(self._settings.device, self._settings.dtype)
        from reground_core.vlm.local.engine import Engine

        return Engine.load(folder, revision, self._settings, self.adapter)

    async def call[T](self, function: Callable[[Engine], T]) -> T:
        """Run `function` on the model's thread."""
        return await on_model_thread(lambda: function(self._engine))


@dataclass(frozen=True)
class LocalVLM:
    """One role's use of a model, with its adapter switched on or off."""

    model: LocalModel
    adapted: bool = False

    async def generate(self, prompt: Prompt, sampling: Sampling) -> Generated:
        return await self.model.batcher.submit(prompt.view.key, Generate(prompt, self.adapted, sampling))

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: int | None = None) -> Scored:
        return await self.model.batcher.submit(prompt.view.key, Score(prompt, self.adapted, continuations, beam))

    async def identify(self) -> str:
        return await asyncio.to_thread(lambda: self.model.files[1])

    async def warm_up(self) -> None:
        await self.model.call(lambda _engine: None)
