"""The threshold that gives a wanted precision, from runs whose labels are known or were reviewed whole."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import beta

from reground.calibration import Calibration, Setup
from reground.evaluation.bootstrap import Bootstrap
from reground.evaluation.metrics import precision_curve
from reground.replacing import check_replaceable
from reground.runs import Run
from reground.runs.reviews import REMOVED
from reground.runs.run import RunState
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.vocabulary import plain

FEWEST_LABELS = 50
FEWEST_VERIFIED = 20
# A run counts as reviewed whole with no more than this share of its accepted answers open. Those count as wrong.
MOST_OPEN = 0.05
UNKNOWN, UNFAIR = -1, -2


@dataclass(frozen=True)
class Finding:
    calibration: Calibration
    known: int
    verified: int
    """Of the `known` labels, those that reach the threshold. The precision rests on these alone."""
    interval: tuple[float, float]
    unused: int
    """Decisions of runs that were reviewed only in part."""


def calibrate(runs: Sequence[Run], precision: float, cautious: bool = False) -> Finding:
    """The lowest threshold whose answers reach `precision`; if `cautious`, at the low end of their exact interval."""
    if not 0 < precision < 1:
        raise InputError("the wanted precision is a fraction above 0 and below 1, such as 0.95")
    setup = _one_setup(runs)
    images, confidence, approved, right = np.array(list(_answers(runs)), float).reshape(-1, 4).T
    known, unused = right >= 0, int((right == UNFAIR).sum())
    if known.sum() < FEWEST_LABELS and unused:
        raise InputError(
            f"{unused:,} decisions in a partly reviewed run are no fair sample, since review shows doubtful regions "
            "first: review a small run (--limit) whole, or go on until review has proved the precision, and export"
        )
    if known.sum() < FEWEST_LABELS:
        raise InputError(
            f"a calibration takes {FEWEST_LABELS} known or reviewed labels or more, and there are {known.sum()}"
        )
    usable = known & (approved > 0)
    thresholds, kept, hits = precision_curve(confidence[usable], right[usable])
    # Fewer answers than this could not show the wanted error rate at all.
    fewest = max(FEWEST_VERIFIED, math.ceil(round(1 / (1 - precision), 6)))
    if usable.sum() < fewest:
        raise InputError(
            f"a precision of {precision:.1%} takes {fewest} labelled answers that the verifier accepted, "
            f"and there are {usable.sum()}: review a larger run"
        )
    reached = np.where(kept >= fewest, _exact(hits, kept)[0] if cautious else hits / kept, 0)
    if reached.max() < precision:
        bound = "lower bound" if cautious else "precision"
        raise InputError(
            f"no threshold reaches {precision:.1%} on these labels: the best {bound} is {reached.max():.1%}"
        )
    at = np.flatnonzero(reached >= precision)[-1]
    verified = (approved > 0) & (confidence >= thresholds[at])
    # Resampling sees that an image's regions err together, and the exact interval that no error in few proves little.
    ends = [
        *_exact(hits[at], kept[at]),
        *(Bootstrap(images[known]).share(right[known], verified[known]).interval or ()),
    ]
    calibration = Calibration(
        setup=setup,
        threshold=thresholds[at],
        precision=hits[at] / kept[at],
        coverage=verified.mean(),
        regions=len(right),
    )
    return Finding(calibration, int(known.sum()), int(kept[at]), (float(min(ends)), float(max(ends))), unused)


def save(calibration: Calibration, out: Path) -> None:
    """It replaces an earlier calibration, and no other file."""
    check_replaceable(out, "a calibration", b'"setup"', b'"threshold"', b'"precision"', b'"coverage"')
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, calibration.model_dump_json(indent=1))


def _one_setup(runs: Sequence[Run]) -> Setup:
    setups = []
    for run in runs:
        if (setup := run.settings.setup) is None or setup.method.feedback != "verifier":
            raise InputError(f"{run.folder} has no verifier's verdicts, so there is nothing to calibrate")
        setups.append(setup)
        if differences := setup.differences(setups[0]):
            raise InputError(f"{run.folder} and {runs[0].folder} differ in {', '.join(differences)}")
    return setups[0]


def _answers(runs: Sequence[Run]) -> Iterator[tuple[int, float, bool, int]]:
    """Each region's image, confidence, verdict and rightness."""
    images: dict[str, int] = {}
    for run in {run.folder.resolve(): run for run in runs}.values():
        state = run.refresh()
        contents, stored, right = state.snapshot.contents, state.snapshot.stored, _rightness(state)
        for row in np.flatnonzero(state.snapshot.answered):
            file = contents.images[contents.image_of[row]]
            image = images.setdefault(file.picture or file.name, len(images))
            yield image, stored["confidence"][row], stored["approved"][row], right[row]


def _rightness(state: RunState) -> np.ndarray:
    """Of the models' own answers: today's have learnt from the very decisions that would judge them."""
    snapshot, decided, stored = state.snapshot, state.reviews.labels, state.snapshot.stored
    answer = stored["guesses"][:, 0]
    if snapshot.settings.kind == "evaluate":
        return (answer >= 0) & (answer == snapshot.given)
    settled = (decided >= 0) | (decided == REMOVED)
    if not settled.any() or (stored["approved"] & ~settled).sum() > MOST_OPEN * stored["approved"].sum():
        return np.where(settled, UNFAIR, UNKNOWN)
    right = (decided >= 0) & (answer == decided)
    for row in np.flatnonzero((decided >= 0) & (stored["text"] >= 0)):
        right[row] = plain(snapshot.index.texts[stored["text"][row]]) == plain(state.reviews.classes[decided[row]].name)
    return np.where(settled | stored["approved"], right, UNKNOWN)


def _exact(hits: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's 95% interval."""
    low, high = beta.ppf(0.025, hits, count - hits + 1), beta.ppf(0.975, hits + 1, count - hits)
    return np.nan_to_num(low, nan=0), np.nan_to_num(high, nan=1)
