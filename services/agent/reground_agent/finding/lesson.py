"""What labelled photos taught: a small network that says, for each patch, whether an object is centred there and
where its box lies.
"""

import base64
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from reground_agent.finding.boxes import areas, box_shape, distinct, intersections, overlaps
from reground_agent.finding.dense import centres
from reground_agent.finding.patches import Describer
from reground_core import limits
from reground_core.errors import InputError
from reground_core.finding import LONGEST_SIDE, Found

LAYERS = 3
# An output of 1 moves a box's centre by this share of its size, and a size stays within e to this power of the usual.
SHIFT, SIZE_RANGE = 0.25, 4
MOST_SIDE = LONGEST_SIDE // 14
FAINTEST, MOST_CANDIDATES = 0.02, 5000
SAME_OBJECT, VOTES = 0.5, 0.45
NESTED = 0.5
# From the log-odds of a score to those of a true object.
SLOPE, OFFSET = 3.75, 0.66
LOWEST_SCORE = 0.05


class Guesses(NamedTuple):
    """A row for each patch, in shares of the photo."""

    boxes: np.ndarray
    scores: np.ndarray
    points: np.ndarray


@dataclass(frozen=True)
class Lesson:
    side: int
    """Patches along a photo's longer side."""
    usual: float
    """The median object's side, in patches."""
    describer: Describer
    layers: list[tuple[np.ndarray, np.ndarray]]
    """Weights, (inputs, outputs), and biases."""

    def pack(self) -> str:
        arrays = {"side": np.array([self.side]), "usual": np.array([self.usual]), **asdict(self.describer)}
        for place, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights{place}": weights.astype(np.float16, order="C"), f"biases{place}": biases}
        return base64.b64encode(safetensors.numpy.save(arrays)).decode()

    @classmethod
    def unpack(cls, packed: str, width: int) -> Self:
        """`width` is that of the encoder that it will be used with."""
        try:
            arrays = safetensors.numpy.load(base64.b64decode(packed))
            lesson = cls(
                min(max(int(arrays["side"][0]), 1), MOST_SIDE),
                float(arrays["usual"][0]),
                Describer(arrays["mean"], arrays["axes"], arrays["spreads"]),
                [(arrays[f"weights{place}"].astype(np.float32), arrays[f"biases{place}"]) for place in range(LAYERS)],
            )
            lesson.guesses(np.zeros((1, 1, width)))
        except ValueError, LookupError, safetensors.SafetensorError:
            raise InputError("the finder's lesson is damaged, or was learnt with another encoder") from None
        return lesson

    def guesses(self, grid: np.ndarray) -> Guesses:
        values, (rows, columns) = self.describer.describe(grid), grid.shape[:2]
        for weights, biases in self.layers[:-1]:
            values = (values @ weights + biases).clip(0)
        outputs, points = values @ self.layers[-1][0] + self.layers[-1][1], centres(rows, columns)
        sizes = np.exp(outputs[:, 3:].clip(-SIZE_RANGE, SIZE_RANGE)) * self.usual
        middles = points + outputs[:, 1:3] * sizes * SHIFT
        boxes = np.hstack([middles - sizes / 2, middles + sizes / 2]) / ((columns, rows) * 2)
        return Guesses(boxes.clip(0, 1), 1 / (1 + np.exp(-outputs[:, 0].clip(-15, 15))), points / (columns, rows))

    def find(self, grid: np.ndarray, image_wh: tuple[int, int]) -> list[Found]:
        boxes, scores = merge(self.guesses(grid))
        chances = 1 / (1 + np.exp(-OFFSET) * (1 / scores - 1) ** SLOPE)
        return [
            Found(shape=box_shape(box.tolist(), image_wh), score=chance)
            for box, chance in zip(boxes * (image_wh * 2), chances.tolist(), strict=True)
            if chance >= LOWEST_SCORE
        ]


def merge(guesses: Guesses) -> tuple[np.ndarray, np.ndarray]:
    """One box for each object: the mean of the guesses that agree with the best."""
    likely = np.argsort(-guesses.scores)[:MOST_CANDIDATES]
    likely = likely[(guesses.scores[likely] > FAINTEST) & (areas(guesses.boxes[likely]) > 0)]
    boxes, scores = guesses.boxes[likely], guesses.scores[likely]
    best = distinct(boxes, scores, SAME_OBJECT, limits.REGIONS)
    shared = overlaps(boxes[best], boxes)
    votes = (shared > VOTES) * shared * scores + 1e-12
    boxes, scores = votes @ boxes / votes.sum(1, keepdims=True), scores[best]
    best = distinct(boxes, scores, SAME_OBJECT, limits.REGIONS)
    boxes, scores = boxes[best], scores[best]
    # A box in or around a better one is more often a second guess than a second object.
    nested = np.tril(intersections(boxes, boxes) / np.minimum.outer(areas(boxes), areas(boxes)), -1)
    scores = scores * (1 - NESTED * nested.max(1, initial=0) ** 2)
    return boxes, np.sqrt(scores * [_support(box, guesses) for box in boxes]).clip(1e-6, 1 - 1e-6)


def _support(box: np.ndarray, guesses: Guesses) -> float:
    """How far the patches near a box's centre guess that same box."""
    far = (((2 * guesses.points - box[:2] - box[2:]) / (box[2:] - box[:2])) ** 2).sum(1)
    near = far < far.min() + 2
    weights = np.exp(-2 * (far[near] - far.min()))
    return float(np.average(overlaps(box[None], guesses.boxes[near])[0] * guesses.scores[near], weights=weights))
