"""The contrastive model as a witness: it compares a region's vectors with those of every class's wordings."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from cachetools import LRUCache

from reground.dialogue.state import RegionState
from reground.evidence import Evidence
from reground_core.encoders.protocol import EmbedRequest, TextsRequest
from reground_core.images import Photo
from reground_core.outline import background_signs
from reground_core.profiles import ContrastiveWeights
from reground_core.protocols import MapperService
from reground_core.regions import Shape
from reground_core.vocabulary import Vocabulary

CACHED_VOCABULARIES = 8


class Contrastive:
    def __init__(self, mapper: MapperService) -> None:
        self._mapper = mapper
        self._wordings: LRUCache[tuple[str, str], np.ndarray] = LRUCache(CACHED_VOCABULARIES)

    async def embed(
        self, photo: Photo, shapes: Sequence[Shape], evidence: Sequence[Evidence], features: Iterable[str] | None
    ) -> None:
        identities = await self._mapper.features()
        wanted = list(identities if features is None else features)
        by_lack: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, known in enumerate(evidence):
            if lacking := tuple(name for name in wanted if identities[name] not in known.vectors):
                by_lack[lacking].append(index)
        for lacking, indices in by_lack.items():
            request = EmbedRequest(photo=photo, shapes=[shapes[index] for index in indices], features=lacking)
            for name, vectors in (await self._mapper.embed(request)).items():
                for index, vector in zip(indices, vectors, strict=True):
                    evidence[index].vectors[identities[name]] = vector

    async def name_vectors(self, vocabulary: Vocabulary, weights: ContrastiveWeights) -> np.ndarray:
        """One for each class: of its main wording, and its description. A mean over synonyms names fewer right."""
        vectors, means = await self._wording_vectors(vocabulary, weights.caption), []
        for index, category in enumerate(vocabulary.categories):
            rows = vocabulary.wordings.rows([index])
            means.append(vectors[rows[0]] + vectors[rows[-1] if category.description else rows[0]])
        return np.array(means) * np.linalg.norm(vectors[0]) / np.linalg.norm(means, axis=1, keepdims=True)

    async def logprobs(
        self, photo: Photo, regions: Sequence[RegionState], vocabulary: Vocabulary, weights: ContrastiveWeights
    ) -> list[np.ndarray]:
        """For each region, the log-probability of every class."""
        await self.embed(photo, [r.shape for r in regions], [r.evidence for r in regions], weights.features)
        identities, texts = await self._mapper.features(), await self._wording_vectors(vocabulary, weights.caption)
        background = vocabulary.background

        def one(region: RegionState) -> np.ndarray:
            vectors = (region.evidence.vectors[identities[name]].astype(np.float32) for name in weights.features)
            logits = np.array([vocabulary.wordings.by_class(texts @ vector) for vector in vectors])
            signs = background_signs(region.shape, photo.size_wh) if region.shape.counts and background.any() else None
            return class_logprobs(logits, signs, background, weights)

        return await asyncio.to_thread(lambda: list(map(one, regions)))

    async def _wording_vectors(self, vocabulary: Vocabulary, caption: str) -> np.ndarray:
        """Scaled, so that their products with a region's vector are logits."""
        if (vectors := self._wordings.get((vocabulary.key, caption))) is None:
            request = TextsRequest(texts=[caption.format(text) for text in vocabulary.wordings.texts])
            units, logits = await self._mapper.embed_texts(request), await self._mapper.logit_scale()
            vectors = self._wordings[vocabulary.key, caption] = units.astype(np.float32) * logits.scale
        return vectors


def class_logprobs(
    logits: np.ndarray, signs: np.ndarray | None, background: np.ndarray, weights: ContrastiveWeights
) -> np.ndarray:
    """From each feature's logits, (features, classes), and the outline of a mask."""
    total = np.array(list(weights.features.values())) @ logits
    if signs is not None:
        total = total + background * np.dot(weights.outline, signs)
    return total - np.logaddexp.reduce(total)
