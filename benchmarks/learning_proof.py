"""How often an export falls short of the precision that was proved, when a reviewer stops at the first proof.

The classifier claims 99.8% whatever the truth is, and changes some answers after every page.

python -m benchmarks.learning_proof
"""

import numpy as np
from scipy.stats import binomtest

from reground.learning.order import mix_in_checks
from reground.learning.proof import Proof
from reground.learning.rows import NO_CLASS

RUNS, MOST_DECISIONS, PRECISION = 300, 360, 0.95


def first_export(regions: int, error_rate: float, random: np.random.Generator) -> float | None:
    """Its precision, or None if there is no proof. Class 0 is right."""
    answers = random.permutation(np.arange(regions) < round(error_rate * regions)).astype(int)
    decided, batches = np.full(regions, NO_CLASS), []
    while (decided != NO_CLASS).sum() < MOST_DECISIONS:
        proof = Proof(batches, answers, decided, PRECISION)
        if proof.exportable.any():
            return (answers[proof.exportable] == 0).mean()
        if batch := proof.draw(np.full(regions, 0.998), random):
            batches.append(batch)
            continue
        page = min(24, proof.current.needed) if proof.current else 24
        decided[mix_in_checks(proof, np.flatnonzero(decided == NO_CLASS))[:page]] = 0
        moved = random.choice(regions, regions // 200, replace=False)
        answers[moved] = random.random(len(moved)) < error_rate
    return None


def main() -> None:
    random = np.random.default_rng(0)
    for regions in (400, 4000):
        for error_rate in (0.005, 0.02, 0.052):
            exports = [first_export(regions, error_rate, random) for _ in range(RUNS)]
            short = sum(precision < PRECISION for precision in exports if precision is not None)
            low, high = binomtest(short, RUNS).proportion_ci()
            print(
                f"{regions} regions, {error_rate:.1%} wrong: proved in {1 - exports.count(None) / RUNS:.1%},",
                f"fell short in {short / RUNS:.1%} ({low:.1%} to {high:.1%})",
                flush=True,
            )


if __name__ == "__main__":
    main()
