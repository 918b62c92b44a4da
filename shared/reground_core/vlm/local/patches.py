"""SmolVLM's own way to a view: a region's patch features, taken from a vision pass that it can share."""

from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from reground_core.images import Photo
from reground_core.regions import BoxXYXY, Shape
from reground_core.views import View
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.local.decoder import Encoded

# A patch belongs to a region that covers this much of it.
COVER = 0.7
CLOSEUP_ZOOM = 1.3
SMALLEST_WINDOW = 96
# Close-ups and cut-outs are seen at this share of the tower's side, in half the time.
COARSE = 0.75
# A glance needs a region that spans about this many patches; a smaller one gets a shared tile of the image.
GLANCE_PATCHES = 1.5


class Patches:
    def __init__(self, model: Any, chat: ChatFormat, head: str, cache_bytes: int) -> None:
        self._model, self._processor = model.model, chat.processor.image_processor
        vision = model.config.vision_config
        self.side: int = vision.image_size // vision.patch_size
        self.merge: int = model.config.scale_factor
        self._patch: int = vision.patch_size
        self._coarse = self._whole(int(self.side * COARSE))
        self._positions: dict[int, Tensor] = {}
        self._grids: LRUCache[object, Tensor] = LRUCache(max(cache_bytes, 10**7), getsizeof=lambda grid: grid.nbytes)
        ids = chat.processor(
            text=[head], images=[[Image.new("RGB", (64, 64))]], add_special_tokens=chat.adds_special_tokens(head)
        )["input_ids"][0]
        places = [place for place, token in enumerate(ids) if token == chat.processor.image_token_id]
        embedded = model.get_input_embeddings()(torch.tensor(ids, device=model.device)).detach()
        self._before, self._after = embedded[: places[0]], embedded[places[-1] + 1 :]

    @staticmethod
    def fits(model: Any) -> bool:
        return model.config.model_type in ("idefics3", "smolvlm")

    def encode(self, view: View) -> Encoded:
        if view.kind == "blank":
            return self._framed(self._before[:0])
        if view.shape is None or view.kind not in ("glance", "closeup"):
            side = self._coarse if view.kind == "cutout" else self.side
            return self.tokens(self._see(view.render(side * self._patch), side))
        image_wh = view.photo.size_wh
        if view.kind == "glance":
            window, seen, shown = _tile(view.shape, image_wh, self.side), self.side, self._whole(self.side // 2)
        else:
            window, shown = _surroundings(view.shape, image_wh), self._coarse
            # The surroundings of a large region are the whole image, which the glance has seen already.
            seen = self.side if window == (0, 0, *image_wh) else self._coarse
        rows, columns = _pack(_cover(view.shape, window, seen), shown)
        return self.tokens(self.grid(view.photo, window, seen)[rows, columns])

    def grid(self, photo: Photo, window: BoxXYXY, side: int | None = None) -> Tensor:
        """The patch features of a window of the photo, (side, side, width)."""
        side = side or self.side
        if (grid := self._grids.get((photo.key, window, side))) is None:
            picture = photo.pixels.resize((side * self._patch,) * 2, Image.Resampling.LANCZOS, window, reducing_gap=3)
            grid = self._grids[photo.key, window, side] = self._see(picture, side)
        return grid

    def tokens(self, grid: Tensor) -> Encoded:
        """A square grid of patch features as the prefix of a prompt."""
        return self._framed(self._model.connector(grid.flatten(0, 1)[None])[0])

    def _whole(self, side: int) -> int:
        """The nearest smaller side that merges into whole tokens."""
        return max(side - side % self.merge, self.merge)

    def _see(self, picture: Image.Image, side: int | None = None) -> Tensor:
        side, tower = side or self.side, self._model.vision_model
        values = np.array(picture.resize((side * self._patch,) * 2, Image.Resampling.LANCZOS), np.float32) / 255
        values = (values - np.float32(self._processor.image_mean)) / np.float32(self._processor.image_std)
        patches = tower.embeddings.patch_embedding(torch.from_numpy(values).permute(2, 0, 1)[None].to(self._before))
        if side not in self._positions:
            trained = tower.embeddings.position_embedding.weight.T.view(1, -1, self.side, self.side)
            self._positions[side] = interpolate(trained.float(), side, mode="bicubic").to(patches)
        hidden = (patches + self._positions[side]).flatten(2).mT.contiguous()
        for layer in tower.encoder.layers:
            hidden = layer(hidden, None)
        return tower.post_layernorm(hidden).view(side, side, -1)

    def _framed(self, image: Tensor) -> Encoded:
        embeddings = torch.cat([self._before, image, self._after])
        is_image = torch.zeros(len(embeddings), dtype=torch.bool, device=image.device)
        is_image[len(self._before) : len(self._before) + len(image)] = True
        return Encoded(embeddings, is_image)


def _tile(shape: Shape, image_wh: tuple[int, int], side: int) -> BoxXYXY:
    """The whole image or, for a small region, the largest of a fixed set of tiles in which it can be made out."""
    size, box = np.array(image_wh, float), np.array(shape.box_xyxy).reshape(2, 2)
    tile = size
    while shape.area / tile.prod() < (GLANCE_PATCHES / side) ** 2 and tile.min() >= 2 * SMALLEST_WINDOW:
        if (box[1] - box[0] > tile / 8).any():
            break
        tile = tile / 2
    # Tiles overlap by a quarter or more, so one of them holds the whole region.
    steps = np.maximum(np.ceil((size - tile) / (tile * 0.75)), 1)
    stride = (size - tile) / steps
    corner = np.round((box.mean(0) - tile / 2) / np.maximum(stride, 1)).clip(0, steps) * stride
    x1, y1, x2, y2 = np.concatenate([corner, corner + tile]).round().astype(int).tolist()
    return x1, y1, x2, y2


def _surroundings(shape: Shape, image_wh: tuple[int, int]) -> BoxXYXY:
    """A square around the region, as far as the image allows."""
    size, box = np.array(image_wh), np.array(shape.box_xyxy).reshape(2, 2)
    window = np.minimum(max(max(shape.size_wh) * CLOSEUP_ZOOM, SMALLEST_WINDOW), size)
    corner = (box.mean(0) - window / 2).clip(0, size - window)
    x1, y1, x2, y2 = np.concatenate([corner, corner + window]).astype(int).tolist()
    return x1, y1, x2, y2


def _cover(shape: Shape, window: BoxXYXY, side: int) -> np.ndarray:
    """How much of each of the window's patches the region covers, (side, side)."""
    mask = shape.mask()
    shares = []
    for axis, length in enumerate(shape.size_wh):
        edges = np.linspace(window[axis], window[axis + 2], side + 1) - shape.box_xyxy[axis]
        pixels = np.arange(length)
        overlap = np.minimum(edges[1:, None], pixels + 1) - np.maximum(edges[:-1, None], pixels)
        shares.append((overlap.clip(0) / (edges[1] - edges[0])).astype(np.float32))
    return np.einsum("ix,jx->ij", np.stack([row[row > 0] @ mask[row > 0] for row in shares[1]]), shares[0])


def _pack(cover: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns that fill a square with the region's patches alone, in order: no holes and no outline."""
    inside = cover >= min(COVER, cover.max() * 0.75)

    def spread(items: np.ndarray) -> np.ndarray:
        return items[((np.arange(side) + 0.5) * len(items) / side).astype(int)]

    rows = spread(np.nonzero(inside)[0])
    return rows[:, None], np.stack([spread(np.flatnonzero(inside[row])) for row in rows])
