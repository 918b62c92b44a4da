"""Free text to the nearest class, by the cosine of sentence embeddings."""

import threading
from typing import Any

import numpy as np
from cachetools import LRUCache

from reground_core.hardware import placement
from reground_core.hub import fetch_model, loading
from reground_core.protocols import MapRequest, Match
from reground_core.vocabulary import Vocabulary

CACHED_VECTORS = 50_000


class Sentences:
    """The model is loaded by the first call that needs it."""

    def __init__(self, model: str, device: str | None = None) -> None:
        self.name, self._device = model, device
        self._model: Any = None
        self._lock = threading.Lock()
        self._vectors: LRUCache[str, np.ndarray] = LRUCache(CACHED_VECTORS)
        self._vocabularies: LRUCache[str, tuple[np.ndarray, np.ndarray]] = LRUCache(8)

    def embed(self, texts: list[str]) -> np.ndarray:
        """Unit vectors, (texts, width)."""
        self._load()
        with self._lock:
            known = {text: self._vectors.get(text) for text in texts}
            if lacking := [text for text, vector in known.items() if vector is None]:
                vectors = self._model.encode(lacking, normalize_embeddings=True, show_progress_bar=False)
                known.update(zip(lacking, vectors, strict=True))
                self._vectors.update(zip(lacking, vectors, strict=True))
        return np.array([known[text] for text in texts])

    def _load(self) -> None:
        with self._lock:
            if self._model is None:
                (folder, _), (device, _) = fetch_model(self.name), placement(self._device, None)
                with loading(self.name):
                    from sentence_transformers import SentenceTransformer

                    self._model = SentenceTransformer(str(folder), device=device)

    def nearest(self, request: MapRequest) -> list[list[Match]]:
        vectors, starts = self._vocabulary(request.vocabulary)
        similarities = np.maximum.reduceat(self.embed(list(request.texts)) @ vectors.T, starts, axis=1)
        return [
            [Match(category=index, similarity=row[index]) for index in np.argsort(-row, kind="stable")[: request.top]]
            for row in similarities
        ]

    def _vocabulary(self, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of every way to say each class, and where each class's rows start."""
        with self._lock:
            found = self._vocabularies.get(vocabulary.key)
        if found is None:
            texts = [
                [*category.wordings, *([category.described] if category.description else [])]
                for category in vocabulary.categories
            ]
            found = self.embed([text for own in texts for text in own]), np.cumsum([0, *map(len, texts[:-1])])
            with self._lock:
                self._vocabularies[vocabulary.key] = found
        return found
