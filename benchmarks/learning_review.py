"""From no labels: simulated decisions on val, in pages of 24, in the offered order and in a random one.

python -m benchmarks.learning_review DOMAIN_FOLDER...
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.learning_data import Domain
from reground.learning.learner import Learner
from reground.learning.order import mix_in_checks, most_teaching
from reground.learning.proof import Proof
from reground.learning.rows import NO_CLASS, Rows

RUNS, DECISIONS, MOST, PAGE, PRECISION = 10, 160, 304, 24, 0.95


def review(rows: Rows, names: np.ndarray, truths: np.ndarray, seed: int, offered: bool = True):
    """After each page: the decisions so far, and the rest's share that is exported, its precision, and its accuracy."""
    random, learner, batches = np.random.default_rng(seed), Learner(rows, names), []
    decided = np.full(len(rows), NO_CLASS)
    while True:
        answers, confidence = learner.predictions.classes[:, 0], learner.predictions.probabilities[:, 0]
        proof, rest = Proof(batches, answers, decided, PRECISION), decided == NO_CLASS
        for batch, verdict in zip(batches, proof.verdicts, strict=True):
            batch.proved_at = batch.proved_at or (verdict.tally if verdict.proved else None)
        made, right = int((~rest).sum()), answers == truths
        yield (
            made,
            proof.exportable[rest].mean(),
            right[proof.exportable].mean() if proof.exportable.any() else np.nan,
            right[rest].mean(),
        )
        if made == MOST or (made >= DECISIONS and proof.exportable[rest].mean() >= 0.85):
            return
        if batch := proof.draw(confidence, random):
            batches.append(batch)
            proof = Proof(batches, answers, decided, PRECISION)
        order, count = (
            random.permutation(np.flatnonzero(rest)),
            min(PAGE, DECISIONS - made) if made < DECISIONS else PAGE,
        )
        if offered:
            first = most_teaching(learner, np.flatnonzero(proof.doubtful()), count)
            order = np.array([*first, *(row for row in order[np.argsort(confidence[order])] if row not in first)])
        for row in mix_in_checks(proof, order)[:count]:
            decided[row] = truths[row]
            learner.decide(row, truths[row])


def main(folders: list[str]) -> None:
    for folder in folders:
        domain = Domain.open(Path(folder))
        rows, names, truths = domain.val.rows(), domain.val.names, domain.val.truths
        for offered in (True, False):
            runs = [np.array(list(review(rows, names, truths, seed, offered))) for seed in range(RUNS)]
            _, exported, precision, _ = np.array([run[run[:, 0] == DECISIONS][0] for run in runs]).T
            reached = [run[run[:, 1] >= 0.85, 0].min(initial=np.inf) for run in runs]
            print(
                f"{domain.name}, {'offered' if offered else 'random'} order: target met in",
                f"{((exported >= 0.85) & (precision >= PRECISION)).sum()} of {RUNS} runs,",
                f"85% after a median of {np.median(reached)} decisions;",
                f"exported {np.median(exported):.1%} ({exported.min():.1%} to {exported.max():.1%}),",
                f"lowest precision {np.nanmin([*precision, 1]):.1%};",
                "rest right by page:",
                *(f"{share:.1%}" for share in np.mean([run[:8, 3] for run in runs], 0)),
            )


if __name__ == "__main__":
    main(sys.argv[1:])
