"""The contrastive model as a witness: it compares a region's vectors with those of every class's wordings."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from reground.dialogue.state import RegionState
from reground.evidence import Evidence
from reground_core.encoders.protocol import CONTRASTIVE, EmbedRequest, TextsRequest
from reground_core.images import Photo
from reground_core.outline import SIGNS, background_signs
from reground_core.profiles import ContrastiveWeights
from reground_core.protocols import MapperService
from reground_core.regions import Shape
from reground_core.vocabulary import Vocabulary

CACHED_VOCABULARIES = 8


@dataclass(frozen=True)
class NameVectors:
    """Scaled, so that their products with a region's vector are logits."""

    vocabulary: Vocabulary
    wordings: np.ndarray
    main: np.ndarray
    """One for each class: of its main wording, with its description."""

    def terms(self, vector: np.ndarray, shape: Shape, image_wh: tuple[int, int]) -> np.ndarray:
        """What speaks for each class, (classes, terms): both of its logits and, for background, the outline."""
        vector = vector.astype(np.float32)
        signs = background_signs(shape, image_wh) if shape.counts and self._background.any() else np.zeros(SIGNS)
        logits = self.vocabulary.wordings.by_class(self.wordings @ vector), self.main @ vector
        return np.column_stack([*logits, np.outer(self._background, signs)])

    @cached_property
    def _background(self) -> np.ndarray:
        return self.vocabulary.background


class Contrastive:
    def __init__(self, mapper: MapperService) -> None:
        self._mapper = mapper
        self._names: LRUCache[tuple[str, str], NameVectors] = LRUCache(CACHED_VOCABULARIES)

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

    async def names(self, vocabulary: Vocabulary, caption: str) -> NameVectors:
        if (names := self._names.get((vocabulary.key, caption))) is None:
            request = TextsRequest(texts=[caption.format(text) for text in vocabulary.wordings.texts])
            units = (await self._mapper.embed_texts(request)).astype(np.float32)
            # The last row of a class is its description. A mean over synonyms too names fewer regions right.
            rows = [vocabulary.wordings.rows([index]) for index in range(len(vocabulary))]
            last = [own[-1 if c.description else 0] for own, c in zip(rows, vocabulary.categories, strict=True)]
            main, scale = units[[own[0] for own in rows]] + units[last], (await self._mapper.logit_scale()).scale
            main /= np.linalg.norm(main, axis=1, keepdims=True)
            names = self._names[vocabulary.key, caption] = NameVectors(vocabulary, scale * units, scale * main)
        return names

    async def logprobs(
        self, photo: Photo, regions: Sequence[RegionState], vocabulary: Vocabulary, weights: ContrastiveWeights
    ) -> list[np.ndarray]:
        """For each region, the log-probability of every class."""
        await self.embed(photo, [r.shape for r in regions], [r.evidence for r in regions], [CONTRASTIVE])
        identity, names = (await self._mapper.features())[CONTRASTIVE], await self.names(vocabulary, weights.caption)
        terms = (names.terms(region.evidence.vectors[identity], region.shape, photo.size_wh) for region in regions)
        return await asyncio.to_thread(lambda: [class_logprobs(own, weights) for own in terms])


def class_logprobs(terms: np.ndarray, weights: ContrastiveWeights) -> np.ndarray:
    """What is left of the probability is for "none of these", so even a list's only class can be unlikely."""
    total = terms @ (weights.any_wording, weights.main_wording, *weights.outline)
    listed = weights.listed[0] + weights.listed[1] * terms[..., 0].max(-1, keepdims=True)
    return total - np.logaddexp.reduce(total, -1, keepdims=True) - np.logaddexp(0, -listed)
