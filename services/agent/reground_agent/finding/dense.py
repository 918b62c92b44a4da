"""A vector for every patch of a photo, from DINOv2. A large grid is stitched from tiles."""

import itertools
import math
from functools import cached_property, partial

import numpy as np
from PIL import Image

from reground_core.encoders.dinov2 import Dinov2Images, open_dinov2
from reground_core.encoders.runners import start_runner
from reground_core.errors import ModelError
from reground_core.settings import Settings

# In patches. Attention's cost grows with the square of a tile's area.
TILE, OVERLAP = 40, 4


class DenseEncoder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._checkpoint = settings, open_dinov2(settings.visual_model)
        self.identity, self.width = self._checkpoint.identity, self._checkpoint.config["hidden_size"]

    def grid(self, pixels: Image.Image, side: int) -> np.ndarray:
        """(rows, columns, width), with `side` patches along the photo's longer side."""
        model, (rows, columns) = self._model, grid_shape(pixels.size, side)
        patches = model.patcher.cut(pixels, (0, 0, *pixels.size), (rows, columns)).reshape(rows, columns, -1)
        vectors = np.empty((rows, columns, self.width), np.float16)
        for (down, kept_down), (across, kept_across) in itertools.product(_spans(rows), _spans(columns)):
            tile = patches[down, across]
            tokens = model.tokens(tile.reshape(1, -1, tile.shape[2]), tile.shape[:2])[0, 1:]
            vectors[down, across][kept_down, kept_across] = tokens.reshape(*tile.shape[:2], -1)[kept_down, kept_across]
        if not np.isfinite(vectors).all():
            raise ModelError("an encoder gave values that are not finite: set REGROUND_DTYPE=float32")
        return vectors

    def glance(self, pixels: Image.Image, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The photo stretched to a square: the vector of the whole, and one for each patch, row by row."""
        [tokens] = self._model.tokens(self._model.patcher.cut(pixels, (0, 0, *pixels.size), side)[None], side)
        return tokens[0], tokens[1:]

    @cached_property
    def _model(self) -> Dinov2Images:
        with self._checkpoint.reading():
            return Dinov2Images(self._checkpoint, partial(start_runner, self._settings))


def grid_shape(image_wh: tuple[int, int], side: int) -> tuple[int, int]:
    columns, rows = (max(1, round(side * length / max(image_wh))) for length in image_wh)
    return rows, columns


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)


def centres(rows: int, columns: int) -> np.ndarray:
    """The x and y of every patch, row by row, in patches."""
    return np.indices((rows, columns), np.float32)[::-1].reshape(2, -1).T + 0.5


def _spans(length: int) -> list[tuple[slice, slice]]:
    """Each tile along an axis, and the part of it that replaces what the tile before it gave."""
    count = max(1, math.ceil((length - OVERLAP) / (TILE - OVERLAP)))
    size = math.ceil((length + OVERLAP * (count - 1)) / count)
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    return [(slice(start, start + size), slice(OVERLAP // 2 if start else 0, None)) for start in starts]
