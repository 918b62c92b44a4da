"""The contrastive model's view of the classes."""

import numpy as np

from reground_core.encoders.protocol import TextsRequest
from reground_core.protocols import MapperService
from reground_core.vocabulary import Vocabulary


async def name_vectors(mapper: MapperService, vocabulary: Vocabulary) -> np.ndarray:
    """(classes, width), scaled so that their products with a region's vector are logits."""
    wordings = vocabulary.wordings
    texts = await mapper.embed_texts(TextsRequest(texts=[f"a photo of a {text}." for text in wordings.texts]))
    means = np.array([texts[wordings.rows([index])].mean(0, np.float32) for index in range(len(vocabulary))])
    return (await mapper.logit_scale()).scale * means / np.linalg.norm(means, axis=1, keepdims=True)
