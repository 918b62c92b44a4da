"""A run's labels, written back into the user's dataset or out as JSON lines. Only what was checked is written."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reground.calibration import choose_threshold
from reground.runs.contents import NONE
from reground.runs.reviews import UNLABELLED
from reground.runs.run import Run, RunState
from reground.runs.spreadsheets import to_csv
from reground_core.datasets import NewLabel, write_dataset
from reground_core.errors import InputError
from reground_core.files import appearing, refuse_existing, write_atomically
from reground_core.vocabulary import plain


@dataclass
class Exported:
    out: Path
    regions: Counter[str] = field(default_factory=Counter)
    """The run's regions, by where each label came from: `person`, `model`, `given` or `unlabelled`; or `lines`."""
    changes: Path | None = None
    """The list of the labels that differ from the dataset's."""
    changed: int = 0
    withheld: int = 0
    """Verified answers that were not applied, since no threshold was calibrated for these classes."""
    protected: int = 0
    """Answers that were not applied, since the given label is one of the run's classes."""
    problems: list[str] = field(default_factory=list)
    """Decisions that could not be applied."""


def export(
    run: Run, out: Path, calibration: Path | str | None = None, uncalibrated: bool = False, replace: bool = False
) -> Exported:
    if out.suffix.lower() == ".jsonl":
        return _export_lines(run, out)
    state = run.refresh()
    snapshot, settings = state.snapshot, state.snapshot.settings
    if settings.setup is None:
        raise InputError("the pointing game gives no labels: export to a .jsonl file")
    done = Exported(out, changes=Path(f"{os.path.abspath(out)}.changes.csv"), problems=state.reviews.problems())
    refuse_existing(out, done.changes)
    dataset, threshold, trusted = (
        snapshot.source().dataset,
        settings.threshold or 0,
        settings.calibrated or uncalibrated,
    )
    if calibration:
        method = settings.setup.method.model_copy(update={"threshold": None})
        threshold, trusted = choose_threshold(settings.setup.model_copy(update={"method": method}), Path(calibration))

    contents, decided = snapshot.contents, state.reviews.labels
    verified = state.answers.verified(threshold) & (decided < 0) & (settings.kind == "label")
    sure = (verified & trusted) | state.answers.proved()
    # People made the given labels too. One that is among the run's classes is already an answer in those terms.
    protected = (snapshot.given != NONE) & (snapshot.given != state.answers.label) & (not replace)
    done.withheld, done.protected = int((verified & ~sure & ~protected).sum()), int((sure & protected).sum())

    labels, rows = {}, []
    for row in range(len(snapshot) * (not settings.is_experiment)):
        given, place = contents.given_name(row), (contents.images[contents.image_of[row]].name, contents.ids[row])
        if decided[row] >= 0:
            by, label = "person", _new_label(state, int(decided[row]))
        elif sure[row] and not protected[row]:
            by, label = "model", _answer(state, row)
        elif given is None and settings.kind == "label":
            by, label = UNLABELLED, NewLabel(UNLABELLED)
        else:
            by, label = "given", None
        done.regions[by] += 1
        if label:
            labels[place] = label
            if plain(label.name) != plain(given or "") or label.category not in (None, contents.given[row]):
                rows.append((*place, given, label.name, by, label.confidence))
    write_dataset(dataset, labels, out)
    write_atomically(done.changes, to_csv(("image", "region_id", "before", "after", "by", "confidence"), rows))
    done.changed = len(rows)
    return done


def _export_lines(run: Run, out: Path) -> Exported:
    done = Exported(out)
    with appearing(out) as draft, draft.open("w", encoding="utf-8") as file:
        for line in run.lines():
            file.write(json.dumps(line) + "\n")
            done.regions["lines"] += 1
    done.problems = run.state.reviews.problems()
    return done


def _answer(state: RunState, row: int) -> NewLabel:
    confidence, place = round(float(state.answers.confidence[row]), 4), int(state.answers.label[row])
    if place == NONE:
        return NewLabel(state.snapshot.index.texts[state.snapshot.stored["text"][row]], confidence)
    return _new_label(state, place, confidence)


def _new_label(state: RunState, place: int, confidence: float | None = None) -> NewLabel:
    """A class that the dataset has keeps the dataset's name for it."""
    snapshot = state.snapshot
    if snapshot.contents.classes and len(own := np.flatnonzero(np.equal(snapshot.places, place))):
        return NewLabel(snapshot.contents.classes[own[0]].name, confidence, int(own[0]))
    return NewLabel(state.reviews.classes[place].name, confidence)
