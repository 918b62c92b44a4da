"""What the mapper is asked about vectors and what it answers, in one process or over HTTP."""

import base64
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from reground_core.images import Photo
from reground_core.regions import Shape

# The one feature that can be compared with names. The others serve learning from labels.
CONTRASTIVE = "contrastive"


class EmbedRequest(BaseModel):
    model_config = ConfigDict(frozen=True)

    photo: Photo
    shapes: Sequence[Shape]
    features: Sequence[str] | None = Field(None, description="Names of features; all of them if left out")


class TextsRequest(BaseModel):
    model_config = ConfigDict(frozen=True)

    texts: Sequence[str]


class LogitScale(BaseModel):
    """A region and a text match with the log-odds `scale * cosine + bias`."""

    scale: float
    bias: float


class PackedVectors(BaseModel):
    """An array of vectors in JSON."""

    shape: tuple[int, int]
    float16: str = Field(description="Base64 of little-endian values, row by row")

    @classmethod
    def pack(cls, vectors: np.ndarray) -> Self:
        return cls(shape=vectors.shape, float16=base64.b64encode(vectors.astype("<f2").tobytes()).decode())

    def unpack(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.float16), "<f2").reshape(self.shape).astype(np.float16)


class EncoderService(Protocol):
    async def features(self) -> dict[str, str]:
        """Each feature's name, and the identity under which its vectors are stored. It loads no weights."""
        ...

    async def embed(self, request: EmbedRequest) -> dict[str, np.ndarray]:
        """Unit vectors in float16, (shapes, width), by feature name. None depends on the request's other shapes."""
        ...

    async def embed_texts(self, request: TextsRequest) -> np.ndarray:
        """Unit vectors in float16, (texts, width), in the space of the contrastive feature."""
        ...

    async def logit_scale(self) -> LogitScale: ...

    async def warm_up(self) -> None:
        """Load the image encoders now, so that the first request does not wait for them."""
        ...
