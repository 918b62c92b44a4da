"""Macro error on val with a few examples a class from train, against the names alone and the baseline.

python -m benchmarks.learning_examples DOMAIN_FOLDER... [--general COCO_FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.learning_data import Domain, interval
from reground.evaluation.bootstrap import Bootstrap
from reground.learning.learner import Learner
from reground_core.encoders.likeness import picture_groups

DRAWS = 10


def draw(truths: np.ndarray, each: int, seed: int) -> np.ndarray:
    shuffled = np.random.default_rng(seed).permutation(len(truths))
    return np.concatenate([shuffled[truths[shuffled] == label][:each] for label in np.unique(truths)])


def baseline(examples: np.ndarray, labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Class probabilities by logistic regression on centred unit vectors."""
    examples, regions = (
        v / np.linalg.norm(v, axis=1, keepdims=True) for v in (examples - examples.mean(0), regions - examples.mean(0))
    )
    model = LogisticRegression(alpha=0.1, max_iter=1000).fit(examples, labels)
    probabilities = np.zeros((len(regions), max(labels.max() + 1, 2)))
    probabilities[:, model.classes_] = model.predict_proba(regions)
    return probabilities


def measure(domain: Domain, with_baseline: bool) -> dict[str, np.ndarray]:
    """Each way's macro error in percent, as a mean over the draws of examples, for each resampling of val."""
    train, val = domain.train, domain.val
    pictures = picture_groups(val.likenesses + train.likenesses)
    regions = val.rows(pictures=pictures[: len(val.likenesses)])
    pool = train.rows(train.truths, pictures[len(val.likenesses) :])
    answers = {"names": [Learner(regions, val.names).predictions.classes[:, 0]]}
    for each in (1, 5):
        draws = [draw(train.truths, each, seed) for seed in range(DRAWS)]
        predictions = [Learner(regions, val.names, pool[rows]).predictions for rows in draws]
        answers[f"{each} a class"] = [made.classes[:, 0] for made in predictions]
    confidence = np.mean([made.probabilities[:, 0] for made in predictions])
    right = np.mean(np.array(answers["5 a class"]) == val.truths)
    print(
        f"{domain.name}, {len(val.truths)} regions. With 5: {right:.1%} right at a mean confidence of {confidence:.1%}"
    )
    if with_baseline:
        answers["baseline, 5 a class"] = [
            baseline(train.baseline[r], train.truths[r], val.baseline).argmax(1) for r in draws
        ]
    images = Bootstrap(val.images)
    errors = {
        way: 100 * images.macro((np.array(a) != val.truths).mean(0), val.truths).draws for way, a in answers.items()
    }
    for way, error in errors.items():
        print(f"  {way}: {interval(error)}; against the names {interval(error - errors['names'])}")
    return errors


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("domains", nargs="+", type=Path)
    parser.add_argument("--general", type=Path)
    arguments = parser.parse_args()
    errors = [measure(Domain.open(folder), with_baseline=True) for folder in arguments.domains]
    ours, theirs = (sum(error[way] for error in errors) for way in ("5 a class", "baseline, 5 a class"))
    print(f"summed: {interval(ours)} against {interval(theirs)}, a ratio of {interval(ours / theirs, 2)}")
    if arguments.general:
        measure(Domain.open(arguments.general), with_baseline=False)


if __name__ == "__main__":
    main()
