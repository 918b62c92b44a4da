"""A VLM that keeps its scores on disk, so that fitting and ablations ask the model each question once."""

import hashlib
import pickle
from collections.abc import Sequence
from pathlib import Path

from reground_core.vlm import VLM, Generated, Prompt, Sampling, Scored


class Recorded:
    def __init__(self, vlm: VLM, file: Path) -> None:
        self._vlm, self._file = vlm, file
        self._scores: dict[object, Scored] = pickle.loads(file.read_bytes()) if file.exists() else {}

    async def identify(self) -> str:
        return await self._vlm.identify()

    async def generate(self, prompt: Prompt, sampling: Sampling) -> Generated:
        return await self._vlm.generate(prompt, sampling)

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: int | None = None) -> Scored:
        question = prompt.view.key, prompt.turns, prompt.prefill, tuple(continuations), beam
        key = hashlib.sha256(repr(question).encode()).digest()
        if key not in self._scores:
            self._scores[key] = await self._vlm.score(prompt, continuations, beam)
        return self._scores[key]

    def save(self) -> None:
        self._file.write_bytes(pickle.dumps(self._scores))
