"""What a phrase costs, and how well `present` tells a class that is in the image from one that is not.

python -m benchmarks.locate instances_val2017.json --limit 30
"""

import random
import time
from pathlib import Path

import numpy as np
import typer
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

from reground import Grounder
from reground_core.datasets import open_dataset
from reground_core.datasets.phrases import class_phrases
from reground_core.images import load_photo


def main(dataset: Path, limit: int = 30, min_area: float = 1024) -> None:
    labelled, grounder, draw = open_dataset(dataset), Grounder(), random.Random(0)
    entries = zip(labelled.entries, class_phrases(labelled, min_area).entries, strict=True)
    chosen = [(entry, phrases) for entry, phrases in entries if phrases.annotations][:limit]
    grounder.locate(np.zeros((64, 64, 3), np.uint8), ["loading"])
    rows = []
    for entry, phrases in chosen:
        photo, seen = load_photo(entry.path), {annotation.category for annotation in entry.annotations}
        absent = [item.wordings[0] for index, item in enumerate(labelled.vocabulary.categories) if index not in seen]
        row = []
        for phrase in (draw.choice(phrases.annotations).phrase, draw.choice(absent)):
            started = time.perf_counter()
            row += [grounder.locate(photo, [phrase])[0].present, time.perf_counter() - started]
        rows.append(row)
    there, first, missing, further = np.array(rows).T
    figures = {
        "median seconds, first phrase": (np.median, first),
        "median seconds, a further phrase": (np.median, further),
        "present over 0.5, class in the image": (np.mean, there > 0.5),
        "present over 0.5, class not in it": (np.mean, missing > 0.5),
        "AUROC of present": (
            lambda yes, no: roc_auc_score([1] * len(yes) + [0] * len(no), [*yes, *no]),
            there,
            missing,
        ),
    }
    print(f"{len(rows)} images; 95% bootstrap intervals")
    for name, (statistic, *samples) in figures.items():
        interval = bootstrap(samples, statistic, paired=True, n_resamples=500, method="percentile", random_state=0)
        low, high = interval.confidence_interval
        print(f"{name}: {statistic(*samples):.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    typer.run(main)
