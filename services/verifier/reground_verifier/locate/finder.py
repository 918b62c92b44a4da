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
from reground_verifier.locate.gradcam import grad_cam, scaled
from reground_verifier.locate.matchers.base import Matcher, PreparedImage
from reground_verifier.locate.refine import refined, with_tiles

# The box goes around the connected part of the map that is at least this warm.
BOX_HEAT = 0.5
FINE_SIDE = 256
CACHED_PHOTOS = 4
# They bound the memory of a backward pass: its text for one window, and for all. A token has a byte or more.
WINDOW_BYTES, PASS_BYTES = 600, 1800
QUESTION_BYTES = 30


class Finder:
    def __init__(self, matcher: Matcher, layers: Sequence[int], tiles_across: int = 1) -> None:
        self._matcher, self._layers, self._across = matcher, layers, tiles_across
        self._prepared: LRUCache[str, tuple[PreparedImage, PreparedImage | None]] = LRUCache(CACHED_PHOTOS)

    def find(self, photo: Photo, phrases: Sequence[str], weights: np.ndarray | None = None) -> list[Location]:
        """The heat is multiplied by `weights`, (phrases, rows, columns) on any grid."""
        whole, tiles = self._see(photo)
        [logits], [maps] = self._trace(whole, phrases)
        heats = maps.sum(1)
        if tiles:
            odds, tiled = self._trace(tiles, phrases)
            heats = with_tiles(heats, tiled.sum(2), odds)
        if weights is not None:
            heats = heats * interpolate(torch.from_numpy(weights)[None], heats.shape[1:], mode="bilinear")[0]
        return [
            place(phrase, heat, photo.size_wh, present)
            for phrase, heat, present in zip(phrases, heats, logits.sigmoid().tolist(), strict=True)
        ]

    def maps(self, photo: Photo, phrases: Sequence[str]) -> Tensor:
        """Each layer's part of the whole image's heat maps, (phrases, layers, rows, columns)."""
        return self._trace(self._see(photo)[0], phrases)[1][0]

    @torch.no_grad()
    def _see(self, photo: Photo) -> tuple[PreparedImage, PreparedImage | None]:
        if photo.key not in self._prepared:
            tiles = self._matcher.tiles(photo, self._across) if self._across > 1 else None
            self._prepared[photo.key] = self._matcher.prepare(photo), tiles
        return self._prepared[photo.key]

    def _trace(self, prepared: PreparedImage, phrases: Sequence[str]) -> tuple[Tensor, Tensor]:
        room = min(WINDOW_BYTES, PASS_BYTES // max(len(prepared.likenesses), 1))
        size = max(room // (QUESTION_BYTES + max(len(phrase.encode()) for phrase in phrases)), 1)
        parts = [
            heat_maps(self._matcher, prepared, phrases[start : start + size], self._layers)
            for start in range(0, len(phrases), size)
        ]
        logits, maps = (torch.cat(part, 1) for part in zip(*parts, strict=True))
        return logits, maps


def heat_maps(
    matcher: Matcher, prepared: PreparedImage, phrases: Sequence[str], layers: Sequence[int], trained: bool = False
) -> tuple[Tensor, Tensor]:
    """The match logits, (windows, phrases), and the maps, (windows, phrases, layers, rows, columns).

    If `trained`, a loss on either reaches the weights.
    """
    logits, grids = [], []
    for look in prepared.looks:
        with torch.enable_grad():
            trace = matcher.trace(look, phrases, layers)
            grids.append(grad_cam(trace, trained).cpu().unflatten(0, (-1, len(phrases))))
        logits.append((trace.logits if trained else trace.logits.detach()).cpu().view(-1, len(phrases)))
    finer = [refined([grid[window] for grid in grids], alike) for window, alike in enumerate(prepared.likenesses)]
    return logits[0], torch.stack(finer) if finer else grids[0]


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
