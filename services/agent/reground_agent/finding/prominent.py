"""Whatever stands out, for classes that no detector knows: SAM is prompted where DINOv2's patches show something."""

import numpy as np
from PIL import Image
from scipy import ndimage

from reground_agent.finding.boxes import box_shape, distinct
from reground_agent.finding.dense import DenseEncoder, centres, unit
from reground_agent.finding.masks import Segmenter, with_mask
from reground_core.finding import Found

SIDE, ROUNDS, POINTS = 32, 6, 16
# As shares of the photo. A good mask under SMALL spares the points in it.
TINY, SMALL, HUGE = 0.0005, 0.05, 0.5
GOOD, USABLE = 0.7, 0.5
# The log-odds of an object, from SAM's estimate, the contrast with its surroundings, its rarity and its centrality.
WEIGHTS, OFFSET = (2.4, 4.4, 4.4, 6.3), -11.6
LOWEST_SCORE, SAME_OBJECT, MOST = 0.15, 0.5, 60


def find_prominent(pixels: Image.Image, dense: DenseEncoder, segmenter: Segmenter, masks: bool) -> list[Found]:
    whole, patches = dense.glance(pixels, SIDE)
    own, centred = unit(patches), unit(patches - patches.mean(0))
    # A patch is rare if even the quarter of the photo that is most like it is not very like it.
    rare = _stretched(-np.sort(own @ own.T)[:, -len(own) // 4 :].mean(1))
    central = _stretched(own @ whole)
    wanted, window = _halved(rare + central), (0, 0, *pixels.size)
    points, prompt = centres(SIDE // 2, SIDE // 2) / (SIDE // 2) * pixels.size, segmenter.see(pixels, window)
    drawn, boxes, odds = [], [], []
    for _ in range(ROUNDS):
        chosen = np.argsort(-wanted)[:POINTS]
        wanted[chosen] = -np.inf
        spared = np.zeros(len(wanted), bool)
        for logits, estimate in (pair for three in prompt(points[chosen]) for pair in zip(*three, strict=True)):
            inside, stability = logits > 0, (logits > 1).sum() / max((logits > -1).sum(), 1)
            if not TINY < inside.mean() < HUGE or min(estimate, stability) <= USABLE:
                continue
            cover = np.asarray(Image.fromarray(inside.astype(np.float32)).resize((SIDE, SIDE), Image.Resampling.BOX))
            if inside.mean() < SMALL and estimate * stability > GOOD:
                spared |= _halved(cover) > 0.6
            core, ring = _shares(cover**2), _shares(ndimage.maximum_filter(cover, 5) - cover)
            contrast = max((core - ring) @ centred @ unit(core @ centred), 0)
            rows, columns = ndimage.find_objects(inside.astype(np.uint8))[0]
            drawn.append(logits)
            boxes.append(np.array([columns.start, rows.start, columns.stop, rows.stop]) / len(inside))
            odds.append(np.dot(WEIGHTS, (estimate, contrast, core @ rare, core @ central)) + OFFSET)
        wanted[spared] -= 10
    corners, scores = np.reshape(boxes, (-1, 4)) * (pixels.size * 2), 1 / (1 + np.exp(-np.array(odds)))
    best = [place for place in distinct(corners, scores, SAME_OBJECT, MOST) if scores[place] >= LOWEST_SCORE]
    found = {place: Found(shape=box_shape(corners[place].tolist(), pixels.size), score=scores[place]) for place in best}
    return [with_mask(one, drawn[place], window) if masks else one for place, one in found.items()]


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / max(np.ptp(values), 1e-6)


def _halved(values: np.ndarray) -> np.ndarray:
    """A value for each point, from those of its four patches."""
    return values.reshape(SIDE // 2, 2, SIDE // 2, 2).mean((1, 3)).ravel()


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights.ravel() / max(weights.sum(), 1e-6)
