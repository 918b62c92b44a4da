"""The encoders of one process. Each model is fetched when it is first named, and loaded when it is first needed."""

import asyncio
import math
import threading
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from cachetools import LRUCache
from PIL import Image

from reground_core.encoders.cache import DiskCache
from reground_core.encoders.checkpoint import Checkpoint
from reground_core.encoders.dinov2 import Dinov2Images, open_dinov2
from reground_core.encoders.features import (
    CONTRASTIVE_FEATURES,
    PICTURE_SIDE,
    RECIPE,
    VISUAL_FEATURES,
    contrastive_features,
    picture_features,
    unit,
    visual_features,
)
from reground_core.encoders.protocol import EmbedRequest, LogitScale, TextsRequest
from reground_core.encoders.runners import start_runner
from reground_core.encoders.siglip import SiglipImages, SiglipTexts, open_siglip
from reground_core.errors import InputError, ModelError
from reground_core.hardware import on_model_thread
from reground_core.images import Photo
from reground_core.regions import Shape
from reground_core.settings import Settings

# Regions or texts in one pass. It bounds the memory, and how long another caller waits for the model thread.
BATCH = 8
CACHED_TEXTS, CACHED_PICTURES = 200_000, 8
FEATURES = (*CONTRASTIVE_FEATURES, *VISUAL_FEATURES)


class Encoders:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start = partial(start_runner, settings)
        self._cache = DiskCache(settings.cache_dir / "texts.sqlite", CACHED_TEXTS)
        self._fetching = threading.Lock()
        self._pictures: LRUCache[str, np.ndarray] = LRUCache(CACHED_PICTURES)

    async def features(self) -> dict[str, str]:
        siglip, dinov2 = await self._checkpoints()
        models = dict.fromkeys(CONTRASTIVE_FEATURES, siglip) | dict.fromkeys(VISUAL_FEATURES, dinov2)
        return {name: f"{model.identity} {name} {RECIPE}" for name, model in models.items()}

    async def embed(self, request: EmbedRequest) -> dict[str, np.ndarray]:
        names = FEATURES if request.features is None else request.features
        if unknown := set(names) - set(FEATURES):
            raise InputError(f"there is no feature {min(unknown)!r}: choose from {', '.join(FEATURES)}")
        pixels, shapes = request.photo.pixels, request.shapes
        for shape in shapes:
            x1, y1, x2, y2 = shape.box_xyxy
            if not (0 <= x1 < x2 <= pixels.width and 0 <= y1 < y2 <= pixels.height):
                raise InputError(f"the box {shape.box_xyxy} is not inside the {pixels.width}x{pixels.height} image")
        await self._checkpoints()
        batches = [
            await on_model_thread(partial(self._embed, pixels, shapes[start : start + BATCH], names))
            for start in range(0, len(shapes), BATCH)
        ]
        return {name: np.concatenate([batch[name] for batch in batches] or [_nothing()]) for name in names}

    async def embed_texts(self, request: TextsRequest) -> np.ndarray:
        siglip, _ = await self._checkpoints()
        keys = {text: f"{siglip.identity} {text}" for text in request.texts}
        known = await asyncio.to_thread(self._cache.get, [*keys.values()])
        lacking = [text for text, key in keys.items() if key not in known]
        for start in range(0, len(lacking), BATCH):
            texts = lacking[start : start + BATCH]
            vectors = await on_model_thread(partial(self._read, texts))
            fresh = {keys[text]: vector.tobytes() for text, vector in zip(texts, vectors, strict=True)}
            await asyncio.to_thread(self._cache.put, fresh)
            known |= fresh
        return (
            np.array([np.frombuffer(known[keys[text]], np.float16) for text in request.texts]) if keys else _nothing()
        )

    async def logit_scale(self) -> LogitScale:
        siglip, _ = await self._checkpoints()
        return LogitScale(scale=math.exp(siglip.tensor("logit_scale").item()), bias=siglip.tensor("logit_bias").item())

    async def match(self, photo: Photo, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds that each text fits the whole photo, (texts,), and each of its patches, (texts, side, side)."""
        vectors, logit = await self.embed_texts(TextsRequest(texts=texts)), await self.logit_scale()
        seen = await on_model_thread(partial(self._see, photo))
        logits = logit.scale * np.einsum("tw,pw->tp", vectors, seen, dtype=np.float32) + logit.bias
        return logits[:, 0], logits[:, 1:].reshape(len(texts), PICTURE_SIDE, PICTURE_SIDE)

    async def warm_up(self) -> None:
        await self._checkpoints()
        await on_model_thread(lambda: (self._siglip_images, self._dinov2_images))

    async def _checkpoints(self) -> tuple[Checkpoint, Checkpoint]:
        def fetch() -> tuple[Checkpoint, Checkpoint]:
            with self._fetching:
                return self._siglip, self._dinov2

        return await asyncio.to_thread(fetch)

    def _embed(self, pixels: Image.Image, shapes: Sequence[Shape], names: Sequence[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        if set(names) & set(CONTRASTIVE_FEATURES):
            found |= contrastive_features(self._siglip_images, pixels, shapes)
        if set(names) & set(VISUAL_FEATURES):
            found |= visual_features(self._dinov2_images, pixels, shapes)
        return {name: _stored(found[name]) for name in names}

    def _see(self, photo: Photo) -> np.ndarray:
        if photo.key not in self._pictures:
            self._pictures[photo.key] = _stored(picture_features(self._siglip_images, photo.pixels))
        return self._pictures[photo.key]

    def _read(self, texts: Sequence[str]) -> np.ndarray:
        return _stored(self._siglip_texts.embed(texts))

    @cached_property
    def _siglip(self) -> Checkpoint:
        return open_siglip(self._settings.contrastive_model)

    @cached_property
    def _dinov2(self) -> Checkpoint:
        return open_dinov2(self._settings.visual_model)

    @cached_property
    def _siglip_images(self) -> SiglipImages:
        with self._siglip.reading():
            return SiglipImages(self._siglip, self._start)

    @cached_property
    def _siglip_texts(self) -> SiglipTexts:
        with self._siglip.reading():
            return SiglipTexts(self._siglip, self._start)

    @cached_property
    def _dinov2_images(self) -> Dinov2Images:
        with self._dinov2.reading():
            return Dinov2Images(self._dinov2, self._start)


def _stored(vectors: np.ndarray) -> np.ndarray:
    if not np.isfinite(vectors).all():
        raise ModelError("an encoder gave values that are not finite: set REGROUND_DTYPE=float32")
    return unit(vectors).astype(np.float16)


def _nothing() -> np.ndarray:
    return np.zeros((0, 0), np.float16)
