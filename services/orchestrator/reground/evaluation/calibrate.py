"""The threshold that gives a wanted precision, from runs whose labels are known or reviewed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from scipy.stats import beta

from reground.calibration import Calibration, Setup
from reground.evaluation.bootstrap import Bootstrap
from reground.evaluation.metrics import precision_curve
from reground.runs import Run
from reground_core.errors import InputError
from reground_core.files import read_text, write_atomically
from reground_core.vocabulary import plain

FEWEST_LABELS = 50
FEWEST_VERIFIED = 20
UNKNOWN = -1


@dataclass(frozen=True)
class Finding:
    calibration: Calibration
    known: int
    verified: int
    """Of the `known` labels, those that reach the threshold. The precision rests on these alone."""
    interval: tuple[float, float]


def calibrate(runs: Sequence[Run], precision: float, cautious: bool = False) -> Finding:
    """The lowest threshold whose answers reach `precision`; if `cautious`, at the low end of their exact interval."""
    if not 0 < precision < 1:
        raise InputError("the wanted precision is a fraction above 0 and below 1, such as 0.95")
    setup = _one_setup(runs)
    images, confidence, approved, right = np.array(list(_answers(runs)), float).reshape(-1, 4).T
    known = right != UNKNOWN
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
            f"and there are {usable.sum()}: review more of the confident ones"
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
    return Finding(calibration, int(known.sum()), int(kept[at]), (float(min(ends)), float(max(ends))))


def save(calibration: Calibration, out: Path) -> None:
    """It replaces an earlier calibration, and no other file."""
    try:
        if out.exists():
            Calibration.model_validate_json(read_text(out))
    except ValidationError:
        raise InputError(f"{out} exists and is not a calibration: choose another --out") from None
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
    """Each region's image, confidence, verdict and rightness. A person's word counts for more than the dataset's."""
    images: dict[str, int] = {}
    for run in {run.folder.resolve(): run for run in runs}.values():
        state = run.refresh()
        snapshot, decided, stored = state.snapshot, state.reviews.labels, state.snapshot.stored
        for row in np.flatnonzero(snapshot.answered):
            file, answer, right = snapshot.contents.images[snapshot.contents.image_of[row]], stored[row], UNKNOWN
            if decided[row] >= 0 and answer["text"] >= 0:
                right = plain(snapshot.index.texts[answer["text"]]) == plain(state.reviews.classes[decided[row]].name)
            elif decided[row] >= 0 or run.settings.kind == "evaluate":
                right = 0 <= answer["guesses"][0] == (decided if decided[row] >= 0 else snapshot.given)[row]
            yield (
                images.setdefault(file.picture or file.name, len(images)),
                answer["confidence"],
                answer["approved"],
                right,
            )


def _exact(hits: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's 95% interval."""
    low, high = beta.ppf(0.025, hits, count - hits + 1), beta.ppf(0.975, hits + 1, count - hits)
    return np.nan_to_num(low, nan=0), np.nan_to_num(high, nan=1)
