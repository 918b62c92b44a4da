"""A heat map at the size of the vision tower's patches, for a model that merges many patches into a token."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad
from torchvision.transforms.functional import gaussian_blur

# In patches. Chosen, like the two grids and the likeness, on COCO train.
BLUR = 1.5


def shifted(patches: Tensor, merge: int) -> Tensor:
    """The patches (side, side, width) with half a token more all round, so that tokens straddle the old borders."""
    index = torch.arange(-(merge // 2), len(patches) + merge // 2).clamp(0, len(patches) - 1)
    return patches[index[:, None], index]


def refined(grids: Sequence[Tensor], patches: Tensor) -> Tensor:
    """From the maps (phrases, layers, rows, columns) of the plain grid and the shifted one, maps of the patches.

    Each patch takes the mean heat of the patches that look like it. That gives heat an object's outline, and drowns
    a lone hot token in the background.
    """
    side = len(patches)
    merge = side // grids[0].shape[-1]
    heat = torch.zeros(*grids[0].shape[:2], side, side)
    for maps in grids:
        margin = (maps.shape[-1] * merge - side) // 2
        heat += interpolate(maps, scale_factor=merge, mode="bicubic")[..., margin:, margin:][..., :side, :side]
    features = normalize(patches.flatten(0, 1).float().cpu())
    features = normalize(features - features.mean(0))
    likeness = normalize((features @ features.T).relu().square(), p=1)
    spread = (heat.relu().flatten(2) @ likeness.T).view_as(heat)
    reach = round(3 * BLUR)
    # Heat leaks over the image's edge, where things seldom have their middle.
    blurred = gaussian_blur(pad(spread, (reach,) * 4), [2 * reach + 1] * 2, [BLUR] * 2)
    return blurred[..., reach:-reach, reach:-reach]
