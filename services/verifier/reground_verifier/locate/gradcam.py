"""Grad-CAM of a match score. Inference and training both use it, for every model family."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Trace:
    """The match scores of several phrases with one image, and the attention that led to them."""

    logits: Tensor
    """(phrases,) log-odds of a match. No phrase's score depends on another phrase's tokens."""
    attentions: Sequence[Tensor]
    """For each traced layer, after the softmax: (heads, tokens, keys), perhaps with a batch axis in front."""
    words: Tensor
    """(phrases, tokens of the whole batch): 1 at each phrase's own words."""
    cells: Tensor
    """(rows, columns): which key looks at each cell of the image."""


def grad_cam(trace: Trace, differentiable: bool = False) -> Tensor:
    """Attention times the positive part of its gradient, averaged over heads and words.

    The result is (phrases, layers, rows, columns). If `differentiable`, a loss on it reaches the weights through
    both factors.
    """
    gradients = torch.autograd.grad(trace.logits.sum(), trace.attentions, create_graph=differentiable)
    with torch.set_grad_enabled(differentiable), torch.autocast(trace.logits.device.type, enabled=False):
        products = [
            (attention * gradient.relu()).mean(-3).flatten(0, -2)[:, trace.cells]
            for attention, gradient in zip(trace.attentions, gradients, strict=True)
        ]
        maps = precise(torch.stack(products))
        words = trace.words.to(maps)
        return torch.einsum("pt,ltrc->plrc", words / words.sum(1, keepdim=True).clamp(min=1), maps)


def scaled(maps: Tensor) -> Tensor:
    """Each map (..., rows, columns) stretched to run from 0 to 1. A flat one becomes 0."""
    maps = maps - maps.amin((-2, -1), keepdim=True)
    peak = maps.amax((-2, -1), keepdim=True)
    return maps / torch.where(peak > 1e-18, peak, 1)


def precise(values: Tensor) -> Tensor:
    """In float32 at least."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
