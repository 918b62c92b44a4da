"""The features of a region: which window each encoder sees, and how its tokens become vectors.

docs/results/encoders.md has the measurements behind each constant.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from reground_core.encoders.dinov2 import Dinov2Images
from reground_core.encoders.patches import Patcher, cover, surround
from reground_core.encoders.protocol import CONTRASTIVE
from reground_core.encoders.siglip import SiglipImages
from reground_core.errors import InputError
from reground_core.regions import BoxXYXY, Shape

# Part of each feature's identity. Raise it with any change here, so that stored vectors are not mixed with new ones.
RECIPE = 1
CONTRASTIVE_FEATURES = (CONTRASTIVE, "window")
VISUAL_FEATURES = ("visual", "surface")

# Patches along a side: for SigLIP as a share of those that it was trained with, and for DINOv2 as a number.
CONTRASTIVE_SCALE, VISUAL_SIDE = 6 / 7, 10
PICTURE_SIDE = 24
MARGIN = 0.15
# A patch that the region only half covers shows mostly something else.
COVER_POWER = 4
SURROUNDINGS_WEIGHT, WINDOW_WEIGHT = -0.3, 0.2
# Surroundings count in full from this share of the window on.
ENOUGH_SURROUNDINGS = 0.1


def contrastive_features(model: SiglipImages, pixels: Image.Image, shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """`window` is the model's own vector of the window, and `contrastive` that of the region against its surroundings.

    The model's pooling attends to the most striking object, even where that only touches the region. So the head is
    given the plain mean of the region's tokens instead.
    """
    side = round(model.trained_side * CONTRASTIVE_SCALE)
    windows = [surround(shape, MARGIN, pixels.size) for shape in shapes]
    patches, covers = _cut(model.patcher, pixels, shapes, windows, side)
    tokens, outside = model.tokens(patches, side), (1 - covers) ** 2
    means = np.concatenate([_mean(tokens, covers**COVER_POWER), _mean(tokens, outside)])
    region, surroundings = np.split(unit(model.pool(means[:, None])), 2)
    surroundings *= (outside.mean(1, keepdims=True) / ENOUGH_SURROUNDINGS).clip(max=1)
    window = unit(model.pool(tokens))
    return {CONTRASTIVE: region + SURROUNDINGS_WEIGHT * surroundings + WINDOW_WEIGHT * window, "window": window}


def visual_features(model: Dinov2Images, pixels: Image.Image, shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """`visual` is the class token, and `surface` the mean of the region's patch tokens.

    DINOv2 sees the box alone, so that a box and the same pixels saved as a file have nearly the same vectors.
    """
    patches, covers = _cut(model.patcher, pixels, shapes, [shape.box_xyxy for shape in shapes], VISUAL_SIDE)
    tokens = model.tokens(patches, VISUAL_SIDE)
    return {"visual": tokens[:, 0], "surface": _mean(tokens[:, 1:], covers**COVER_POWER)}


def picture_features(model: SiglipImages, pixels: Image.Image) -> np.ndarray:
    """The whole picture's vector, and then each patch's, row by row, on a finer grid than the model was trained on."""
    whole, fine = (
        model.tokens(model.patcher.cut(pixels, (0, 0, *pixels.size), side)[None], side)
        for side in (model.trained_side, PICTURE_SIDE)
    )
    return np.concatenate([model.pool(whole), model.pool(fine[0, :, None])])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _cut(
    patcher: Patcher, pixels: Image.Image, shapes: Sequence[Shape], windows: Sequence[BoxXYXY], side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's patches, and how much it covers of each, relative to the one that it covers most."""
    covers = np.array([cover(shape, window, side) for shape, window in zip(shapes, windows, strict=True)])
    if not covers.any(1).all():
        raise InputError("the mask is empty")
    return np.array([patcher.cut(pixels, window, side) for window in windows]), covers / covers.max(1, keepdims=True)


def _mean(tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-9
    return (weights[:, None] @ tokens)[:, 0] / weights.sum(1, keepdims=True)
