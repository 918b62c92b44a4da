"""The time and memory of learning at 100,000 regions and 1,000 classes, on made-up vectors of the real widths.

python -m benchmarks.learning_scale review|audit [REGIONS [CLASSES]]
"""

import resource
import sys
import time

import numpy as np

from reground.learning.learner import Learner
from reground.learning.order import most_teaching
from reground.learning.proof import Proof
from reground.learning.rows import NO_CLASS, Beliefs, Rows
from reground.runs.answers import QUESTIONS

WIDTHS = {"contrastive": 768, "window": 768, "visual": 384, "surface": 384}


def made_up(truths: np.ndarray, classes: int, random: np.random.Generator) -> tuple[dict[str, np.ndarray], np.ndarray]:
    vectors, centres = {}, {}
    for feature, width in WIDTHS.items():
        centres[feature] = random.standard_normal((classes, width), np.float32) / width**0.5
        vectors[feature] = np.empty((len(truths), width), np.float16)
        for part in np.array_split(np.arange(len(truths)), 50):
            noisy = centres[feature][truths[part]] + random.standard_normal((len(part), width), np.float32) / 10
            vectors[feature][part] = noisy / np.linalg.norm(noisy, axis=1, keepdims=True)
    return vectors, 20 * centres["contrastive"]


def main(kind: str, regions: int = 100_000, classes: int = 1000) -> None:
    random = np.random.default_rng(0)
    truths = random.integers(classes, size=regions)
    vectors, names = made_up(truths, classes, random)
    swapped = random.random(regions) < 0.1
    given = np.where(swapped, (truths + 1) % classes, truths) if kind == "audit" else np.full(regions, NO_CLASS)
    start = time.perf_counter()
    learner = Learner(Rows(vectors, np.arange(regions) // 8, Beliefs.blank(regions), given), names)
    del vectors
    decided = np.full(regions, NO_CLASS)
    if kind == "review":
        decided[:2000] = truths[:2000]
        for row in range(2000):
            learner.decide(row, truths[row])
    predictions = learner.predictions
    print(f"first fit: {time.perf_counter() - start:.1f} s")
    if kind == "audit":
        found = swapped[np.argsort(-predictions.doubts)[: regions // 8]]
        print(f"swaps in the top eighth: {found.sum() / swapped.sum():.1%}")

    for count in (1, 24):
        times = []
        for _ in range(5):
            start = time.perf_counter()
            for row in random.choice(np.flatnonzero(decided == NO_CLASS), count, replace=False):
                decided[row] = truths[row]
                learner.decide(row, truths[row])
            predictions = learner.predictions
            if kind == "review":
                Proof([], predictions.classes[:, 0], decided, 0.95).draw(predictions.probabilities[:, 0], random)
                most_teaching(learner, np.flatnonzero(decided == NO_CLASS), QUESTIONS)
            else:
                np.argsort(-predictions.doubts)
            times.append(time.perf_counter() - start)
        print(f"answers and order after {count}: median {np.median(times):.2f} s, longest {max(times):.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
