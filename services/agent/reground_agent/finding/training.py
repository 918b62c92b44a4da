"""Training the head. It is small enough for a CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reground_agent.finding.curriculum import CENTRE, SHARES, Targets
from reground_agent.finding.lesson import LAYERS, SHIFT, SIZE_RANGE
from reground_core.errors import InputError

STEPS, BATCH, HIDDEN = 300, 512, 256
RATE, DECAY, DROPOUT, BOX_WEIGHT = 3e-3, 0.05, 0.5, 0.5


def train(
    described: np.ndarray, targets: Targets, allowed: np.ndarray, usual: float
) -> Sequence[tuple[np.ndarray, np.ndarray]]:
    """The layers of a `Lesson`, from the patches that are `allowed`. The same input gives the same weights."""
    kinds, random = targets.kinds * allowed[:, None], np.random.default_rng(0)
    if not kinds.sum(0).all():
        raise InputError("finding needs a photo with every object labelled")
    batches = random.choice(len(kinds), (STEPS, BATCH), p=kinds / kinds.sum(0) @ SHARES)
    # Drawing random numbers for each batch's dropout would take as long as the rest.
    kept = torch.tensor((random.random((2 * BATCH, described.shape[1])) > DROPOUT) / (1 - DROPOUT), dtype=torch.float32)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        widths = [described.shape[1], *[HIDDEN] * (LAYERS - 1), 5]
        layers = list(map(nn.Linear, widths, widths[1:], strict=False))
    network = nn.Sequential(*[part for layer in layers[:-1] for part in (layer, nn.ReLU())], layers[-1])
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, STEPS, pct_start=0.1, cycle_momentum=False)
    inputs, boxes, distances = map(torch.from_numpy, (described, targets.boxes, targets.distances))
    with torch.enable_grad():
        for batch, start in zip(torch.from_numpy(batches), random.integers(BATCH, size=STEPS), strict=True):
            outputs = network(inputs[batch].float() * kept[start : start + BATCH])
            optimiser.zero_grad()
            _loss(outputs, boxes[batch], distances[batch], usual).backward()
            optimiser.step()
            schedule.step()
    return [(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in layers]


def _loss(outputs: Tensor, boxes: Tensor, distances: Tensor, usual: float) -> Tensor:
    """A central patch learns to score its own box's overlap with the truth, so that the best box ranks first."""
    sizes = outputs[:, 3:].clamp(-SIZE_RANGE, SIZE_RANGE).exp() * usual
    low = outputs[:, 1:3] * sizes * SHIFT - sizes / 2
    high = low + sizes
    shared = (high.minimum(boxes[:, 2:]) - low.maximum(boxes[:, :2])).clamp(min=0).prod(1)
    union = sizes.prod(1) + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared
    hull = (high.maximum(boxes[:, 2:]) - low.minimum(boxes[:, :2])).prod(1)
    wanted = (distances < CENTRE) * (shared / union).detach()
    weights = (distances < 1) * (1.2 - distances)
    misfit = ((2 - shared / union - union / hull) * weights).sum() / weights.sum().clamp(min=1)
    return nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], wanted) + BOX_WEIGHT * misfit
