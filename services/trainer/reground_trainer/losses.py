"""The losses. Maps are (phrases, rows, columns).

`similarity_loss` and `consistency_loss` are SelfEQ's (He et al., CVPR 2024), and take maps that run from 0 to 1.
"""

import torch
from torch import Tensor
from torch.nn.functional import kl_div, normalize, softplus

# Below this variance the deviation counts as 0, where its square root has no gradient.
TINY = 1e-12
# This share of a map's heat is spread evenly, so that a cold cell costs much but not without bound.
EVEN = 0.01
SHARPNESS = 3


def shares(maps: Tensor) -> Tensor:
    """Each map as a distribution over its cells, (phrases, cells). Such a map cannot gain by growing warm all over."""
    heat = maps.flatten(1)
    return (1 - EVEN) * normalize(heat, p=1, eps=1e-30) + EVEN / heat.shape[1]


def own_places(maps: Tensor, others: Tensor) -> Tensor:
    """Each of the maps, less the heat that it shares with the rest and with `others`, sharpened. It has no gradient."""
    own, rest = shares(maps.detach()), shares(others.detach())
    return normalize((own.square() / (own.sum(0) + rest.sum(0))) ** SHARPNESS, p=1, eps=1e-30)


def taught_loss(maps: Tensor, places: Tensor) -> Tensor:
    """The Kullback-Leibler divergence of the maps from the places that they should show."""
    return kl_div(shares(maps).log(), places, reduction="batchmean")


def similarity_loss(maps: Tensor, equivalents: Tensor) -> Tensor:
    """L_sim: the mean squared difference between a phrase's map and its paraphrase's."""
    return (maps - equivalents).square().mean()


def consistency_loss(maps: Tensor, equivalents: Tensor, k: float) -> Tensor:
    """L_cst: where the two maps add up to `k` or more, each should be even, and average `k / 2` or more.

    A pair with no such place adds 0.
    """
    mask = (maps + equivalents >= k).flatten(1)
    cells = mask.sum(1)
    both = torch.stack([maps, equivalents]).flatten(2)
    mean = (both * mask).sum(2) / cells.clamp(min=1)
    variance = ((both - mean[..., None]).square() * mask).sum(2) / cells.clamp(min=1)
    deviation = variance.clamp(min=TINY).sqrt() * (variance > TINY)
    return ((deviation + (k / 2 - mean).relu()).sum(0) * (cells > 0)).mean()


def match_loss(positives: Tensor, negatives: Tensor) -> Tensor:
    """Cross-entropy of one image's match logits, half on each side.

    Negatives are weighted by the softmax of their own logits, so the hard ones make the loss.
    """
    return (softplus(-positives).mean() + (negatives.detach().softmax(0) * softplus(negatives)).sum()) / 2


def contrastive_loss(similarities: Tensor, matches: Tensor) -> Tensor:
    """Image-to-text and text-to-image cross-entropy. Both are (images, texts); a row or column may match several."""
    sides = [(similarities.log_softmax(axis) * matches).sum(axis) / matches.sum(axis).clamp(min=1) for axis in (0, 1)]
    return -(sides[0].mean() + sides[1].mean()) / 2
