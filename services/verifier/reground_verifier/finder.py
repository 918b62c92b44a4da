"""From a matcher's Grad-CAM to a heat map, a point and a box."""

from collections.abc import Sequence

import numpy as np
import torch
from cachetools import LRUCache
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from reground_core.images import Photo
from reground_core.protocols import Location
from reground_verifier.gradcam import grad_cam, scaled
from reground_verifier.matchers import Matcher, Sight
from reground_verifier.refine import refined

# The box goes around the connected part of the map that is at least this warm.
BOX_HEAT = 0.5
FINE_SIDE = 256
CACHED_PHOTOS = 4


class Finder:
    def __init__(self, matcher: Matcher, layers: Sequence[int]) -> None:
        self._matcher, self._layers = matcher, layers
        self._sights: LRUCache[str, Sight] = LRUCache(CACHED_PHOTOS)

    def find(self, photo: Photo, phrases: Sequence[str]) -> list[Location]:
        logits, maps = self.maps(photo, phrases)
        return [
            place(phrase, heat, photo.size_wh, present)
            for phrase, heat, present in zip(phrases, maps.sum(1), logits.sigmoid().tolist(), strict=True)
        ]

    def maps(self, photo: Photo, phrases: Sequence[str]) -> tuple[Tensor, Tensor]:
        """The match logits, and each layer's part of the heat maps, (phrases, layers, rows, columns)."""
        if (sight := self._sights.get(photo.key)) is None:
            with torch.no_grad():
                sight = self._sights[photo.key] = self._matcher.sight(photo)
        logits, grids = [], []
        for look in sight.looks:
            with torch.enable_grad():
                trace = self._matcher.trace(look, phrases, self._layers)
                grids.append(grad_cam(trace).cpu())
            logits.append(trace.logits.detach().cpu())
        return logits[0], grids[0] if sight.patches is None else refined(grids, sight.patches)


def peak(heat: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The map enlarged bicubically, and its maximum as fractions of the width and height. If flat, the centre."""
    fine = scaled(interpolate(scaled(heat)[None, None], size=FINE_SIDE, mode="bicubic"))[0, 0].numpy()
    row, column = np.unravel_index(fine.argmax(), fine.shape) if fine.any() else (FINE_SIDE // 2,) * 2
    return fine, (np.array([column, row]) + 0.5) / FINE_SIDE


def place(phrase: str, heat: Tensor, image_wh: tuple[int, int], present: float) -> Location:
    fine, point = peak(heat)
    parts, _ = ndimage.label(fine >= BOX_HEAT)
    column, row = (point * FINE_SIDE).astype(int)
    rows, columns = np.nonzero(parts == parts[row, column])
    cell = np.array(image_wh) / FINE_SIDE
    corners = np.floor(cell * (columns.min(), rows.min())), np.ceil(cell * (columns.max() + 1, rows.max() + 1))
    return Location(
        phrase=phrase,
        point_xy=(point * image_wh).round(2).tolist(),
        box_xyxy=np.concatenate(corners).astype(int).tolist(),
        present=present,
        heat_map=scaled(heat).double().round(decimals=3).tolist(),
    )
