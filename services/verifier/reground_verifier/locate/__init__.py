"""Locating phrases: which model does it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reground_core.encoders.service import Encoders
from reground_core.hardware import on_model_thread
from reground_core.images import Photo
from reground_core.profiles import locating_weights
from reground_core.prompts import Prompts
from reground_core.protocols import LocateRequest, Location
from reground_core.settings import Settings
from reground_core.vlm.backends import Backends
from reground_core.vlm.local import LocalVLM
from reground_verifier.locate.models import is_blip, load_matcher, parse_layers
from reground_verifier.verifier import Locator

if TYPE_CHECKING:
    from reground_core.vlm.local.engine import Engine
    from reground_verifier.locate.finder import Finder

# It bounds how long other callers wait for the model.
PHRASES_AT_ONCE = 12


def build_locator(settings: Settings, backends: Backends, prompts: Prompts, encoders: Encoders) -> Locator | None:
    """None where no model of this process can give gradients. It loads nothing."""
    verifier = settings.spec("verifier")
    if settings.locate_model is None and verifier.backend != "transformers":
        return None
    name, adapter = settings.locate_model or verifier.model, settings.adapter
    # The adapter is the verifier's. Behind a server it may be a name that only the server knows.
    if name != verifier.model or (verifier.backend != "transformers" and not Path(adapter or "").is_dir()):
        adapter = None
    return GradCamLocator(name, backends.local(name, adapter), settings, prompts, encoders)


class GradCamLocator:
    """A VLM works on the weights that it shares with the other roles; BLIP has its own."""

    def __init__(self, name: str, vlm: LocalVLM, settings: Settings, prompts: Prompts, encoders: Encoders) -> None:
        self._name, self._vlm, self._settings, self._prompts = name, vlm, settings, prompts
        self._encoders = encoders
        self._is_blip: bool | None = None
        self._finder: Finder | None = None

    async def locate(self, request: LocateRequest) -> list[Location]:
        if self._is_blip is None:
            self._is_blip = await asyncio.to_thread(is_blip, self._name)
        phrases, found = list(dict.fromkeys(request.phrases)), {}
        for start in range(0, len(phrases), PHRASES_AT_ONCE):
            for location in await self._locate(request.photo, phrases[start : start + PHRASES_AT_ONCE]):
                found[location.phrase] = location
        return [found[phrase] for phrase in request.phrases]

    async def _locate(self, photo: Photo, phrases: Sequence[str]) -> list[Location]:
        if (weights := locating_weights(self._name, self._settings.contrastive_model)) is None:
            return await self._submit(photo, phrases)
        from reground_verifier.locate.witness import Witness

        return await Witness(self._encoders, self._vlm, self._prompts, weights).locate(photo, phrases, self._submit)

    async def _submit(self, photo: Photo, phrases: Sequence[str], weights: np.ndarray | None = None) -> list[Location]:
        if self._is_blip:
            return await on_model_thread(lambda: self._ready(None).find(photo, phrases, weights))
        return await self._vlm.model.call(lambda engine: self._ready(engine).find(photo, phrases, weights))

    def _ready(self, engine: Engine | None) -> Finder:
        if self._finder is None:
            from reground_verifier.locate.finder import Finder
            from reground_verifier.locate.matchers.vlm import VLMMatcher

            matcher = VLMMatcher(engine, self._prompts) if engine else load_matcher(self._name, self._settings)
            layers = parse_layers(self._settings.locate_layers, matcher)
            self._finder = Finder(matcher, layers, self._settings.locate_tiles)
        if engine:
            engine.switch_adapter(self._vlm.adapted)
        return self._finder
