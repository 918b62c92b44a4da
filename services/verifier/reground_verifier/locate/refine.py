"""A finer heat map, for a model that merges many of its vision tower's patches into a token."""

import math
from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import fold, interpolate, normalize, pad
from torchvision.transforms.functional import gaussian_blur

from reground_core.regions import BoxXYXY

# In patches. Chosen, like the two grids, the likeness and the tiles' weights, on COCO train.
BLUR = 1.5


def shifted(patches: Tensor, merge: int) -> Tensor:
    """The patches (side, side, width) with half a token more all round, so that tokens straddle the old borders."""
    index = torch.arange(-(merge // 2), len(patches) + merge // 2).clamp(0, len(patches) - 1)
    return patches[index[:, None], index]


def likeness(patches: Tensor) -> Tensor:
    """How much each of the patches (side, side, width) looks like each other one. Rows add up to 1."""
    features = normalize(patches.flatten(0, 1).float().cpu())
    features = normalize(features - features.mean(0))
    return normalize((features @ features.T).relu().square(), p=1)


def refined(grids: Sequence[Tensor], alike: Tensor) -> Tensor:
    """From the maps (phrases, layers, rows, columns) of the plain grid and any shifted one, maps of the patches.

    Each patch takes the mean heat of the patches that look like it. That gives heat an object's outline, and drowns
    a lone hot token in the background.
    """
    side = math.isqrt(len(alike))
    merge = side // grids[0].shape[-1]
    heat = torch.zeros(*grids[0].shape[:2], side, side)
    for maps in grids:
        margin = (maps.shape[-1] * merge - side) // 2
        heat += interpolate(maps, scale_factor=merge, mode="bicubic")[..., margin:, margin:][..., :side, :side]
    spread = (heat.relu().flatten(2) @ alike.T).view_as(heat)
    reach = round(3 * BLUR)
    # Heat leaks over the image's edge, where things seldom have their middle.
    blurred = gaussian_blur(pad(spread, (reach,) * 4), [2 * reach + 1] * 2, [BLUR] * 2)
    return blurred[..., reach:-reach, reach:-reach]


def tiles(image_wh: tuple[int, int], across: int) -> list[BoxXYXY]:
    """So many windows across and down, row by row. Each overlaps its neighbours by half."""
    columns, rows = (
        [(place * side // (across + 1), math.ceil((place + 2) * side / (across + 1))) for place in range(across)]
        for side in image_wh
    )
    return [(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(rows, columns)]


def with_tiles(whole: Tensor, tiled: Tensor, logits: Tensor) -> Tensor:
    """The whole image's maps (phrases, side, side), plus as much heat from the tiles' (tiles, phrases, side, side).

    Every tile has a hottest place, so each counts by its odds of a match, (tiles, phrases).
    """
    side = tiled.shape[-1]
    size = side // 2 * (math.isqrt(len(tiled)) + 1)
    weighted = (tiled * logits.softmax(0)[..., None, None]).flatten(2).permute(1, 2, 0)
    total, layers = (fold(maps, size, side, stride=side // 2) for maps in (weighted, torch.ones_like(weighted)))
    parts = total / layers, interpolate(whole[:, None], size, mode="bilinear")
    return torch.cat([part / part.amax((-2, -1), keepdim=True).clamp(min=1e-30) for part in parts], 1).sum(1)
