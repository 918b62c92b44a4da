"""An audit of val with a tenth of its labels swapped, against cleanlab (install it) on the baseline's vectors.

python -m benchmarks.learning_audit DOMAIN_FOLDER...
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.learning_data import Domain, Labelled, interval
from benchmarks.learning_examples import baseline
from reground.evaluation.bootstrap import Bootstrap
from reground.learning.learner import Learner

DRAWS = 5


def swap(truths: np.ndarray, vectors: np.ndarray, kind: str, seed: int) -> np.ndarray:
    """The most similar class is the one whose mean of `vectors` is nearest."""
    random, labels, classes = np.random.default_rng(seed), truths.copy(), np.unique(truths)
    means = np.array([vectors[truths == label].mean(0, dtype=float) for label in classes])
    for row in random.choice(len(truths), len(truths) // 10, replace=False):
        others = classes != truths[row]
        nearest = np.linalg.norm(means[others] - means[~others], axis=1).argmin()
        labels[row] = classes[others][nearest] if kind == "similar" else random.choice(classes[others])
    return labels


def cleanlab(data: Labelled, labels: np.ndarray) -> np.ndarray:
    from cleanlab.rank import get_label_quality_scores

    probabilities = np.zeros((len(labels), labels.max() + 1))
    for known, held in GroupKFold(5).split(labels, groups=data.images):
        found = baseline(data.baseline[known], labels[known], data.baseline[held])
        probabilities[held, : found.shape[1]] = found
    return 1 - get_label_quality_scores(labels, probabilities)


def in_top_eighth(doubts: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-doubts, axis=-1), axis=-1) < round(doubts.shape[-1] / 8)


def main(folders: list[str]) -> None:
    for folder in folders:
        domain = Domain.open(Path(folder))
        val, images = domain.val, Bootstrap(domain.val.images)
        clean = Learner(val.rows(val.truths), val.names).predictions.doubts
        print(f"{domain.name}: {(clean > 0.5).sum()} of {len(clean)} labels score over 0.5 with nothing swapped")
        for kind in ("random", "similar"):
            labels = np.array([swap(val.truths, val.baseline, kind, seed) for seed in range(DRAWS)])
            swapped = labels != val.truths
            ours = np.array([Learner(val.rows(given), val.names).predictions.doubts for given in labels])
            theirs = np.array([cleanlab(val, given) for given in labels])
            found, rival = (
                100 * images.ratio((in_top_eighth(d) & swapped).sum(0), swapped.sum(0)).draws for d in (ours, theirs)
            )
            alarms = images.ratio(((ours > 0.5) & ~swapped).sum(0), swapped.sum(0)).draws
            print(
                f"  {kind}: top eighth {interval(found)}, cleanlab {interval(rival)},",
                f"ahead by {interval(found - rival)};",
                f"AUROC {roc_auc_score(swapped.ravel(), ours.ravel()):.3f};",
                f"over 0.5: {(ours[swapped] > 0.5).mean():.0%} of swaps, and {interval(alarms, 2)} right labels a swap",
            )


if __name__ == "__main__":
    main(sys.argv[1:])
