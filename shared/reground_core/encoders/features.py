"""The features of a region: which window each encoder sees, and how its tokens become vectors."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from reground_core.encoders.dinov2 import Dinov2Images
from reground_core.encoders.patches import cover, surround
from reground_core.encoders.protocol import CONTRASTIVE
from reground_core.encoders.siglip import SiglipImages
from reground_core.regions import Shape

# Part of each feature's identity. Raise it with any change here, so that stored vectors are not mixed with new ones.
RECIPE = 0
CONTRASTIVE_FEATURES = (CONTRASTIVE,)
VISUAL_FEATURES = ("visual",)


def contrastive_features(model: SiglipImages, pixels: Image.Image, shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    side = 12
    windows = [surround(shape, 0.1, pixels.size) for shape in shapes]
    tokens = model.tokens(np.array([model.patcher.cut(pixels, window, side) for window in windows]), side)
    covers = np.array([cover(shape, window, side) for shape, window in zip(shapes, windows, strict=True)])
    return {CONTRASTIVE: model.pool(tokens, covers)}


def visual_features(model: Dinov2Images, pixels: Image.Image, shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    side = 12
    windows = [surround(shape, 0.1, pixels.size) for shape in shapes]
    tokens = model.tokens(np.array([model.patcher.cut(pixels, window, side) for window in windows]), side)
    return {"visual": tokens[:, 0]}
