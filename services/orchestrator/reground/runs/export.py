"""A run's labels, written back into the user's dataset or out as JSON lines."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from reground.calibration import choose_threshold
from reground.runs.folder import Run
from reground.runs.records import RegionRecord
from reground.runs.reviews import Reviews, key
from reground.runs.sheets import to_csv
from reground.runs.source import Source, reopen
from reground_core.datasets import NewLabel, write_dataset
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.vocabulary import plain

UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class Exported:
    changes: Path
    """The list of the labels that differ from the dataset's."""
    changed: int
    regions: Counter[str]
    """Every region of the dataset, by where its label came from: `person`, `model`, `given` or `unlabelled`."""
    withheld: int
    """Verified answers that were not applied, since the run has no calibrated threshold."""


def export_lines(run: Run, out: Path) -> int:
    """The result lines, each with its `review` if it has one. The dataset is not needed."""
    _refuse_existing(out)
    decisions, count = Reviews(run).decisions(), 0
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as scratch:
        with (draft := Path(scratch, "lines")).open("w", encoding="utf-8") as file:
            for line in run.lines():
                if decision := decisions.get(key(line["image"], line["region_id"])):
                    line["review"] = decision.model_dump(exclude={"image", "region_id"})
                file.write(json.dumps(line) + "\n")
                count += 1
        draft.rename(out)
    return count


def export_dataset(
    run: Run, out: Path, source: Source | None = None, calibration: Path | None = None, uncalibrated: bool = False
) -> Exported:
    """Apply people's decisions and, for `label`, verified answers.

    Those count only under a calibrated threshold (the run's own, or that of `calibration`), or with `uncalibrated`.
    """
    if run.settings.setup is None:
        raise InputError("the pointing game gives no labels: export to a .jsonl file")
    listing = Path(f"{os.path.abspath(out)}.changes.csv")
    _refuse_existing(out, listing)
    threshold, trusted = None, run.settings.calibrated or uncalibrated
    if calibration:
        method = run.settings.setup.method.model_copy(update={"threshold": None})
        threshold, trusted = choose_threshold(run.settings.setup.model_copy(update={"method": method}), calibration)
    source = source or reopen(run)
    chosen = {place: (by, label) for place, by, label in _choices(run, source, threshold)}
    withheld = 0 if trusted else sum(by == "model" for by, _ in chosen.values())

    labels, rows, regions = {}, [], Counter[str]()
    for entry in source.dataset.entries:
        for item in entry.annotations:
            given = source.given(item)[0]
            by, label = chosen.get((entry.name, item.id), ("given", None))
            if label is None or (by == "model" and not trusted):
                lacking = given is None and run.settings.kind == "label"
                by, label = (UNLABELLED, NewLabel(UNLABELLED)) if lacking else ("given", None)
            regions[by] += 1
            if label:
                labels[entry.name, item.id] = label
                if plain(label.name) != plain(given or "") or label.category not in (None, item.category):
                    rows.append((entry.name, item.id, given, label.name, by, label.confidence))
    write_dataset(source.dataset, labels, out)
    write_atomically(listing, to_csv(("image", "region_id", "before", "after", "by", "confidence"), rows))
    return Exported(listing, len(rows), regions, withheld)


def _choices(
    run: Run, source: Source, threshold: float | None
) -> Iterator[tuple[tuple[str, int | str], str, NewLabel]]:
    decisions, classes = Reviews(run).decisions(), source.dataset.vocabulary
    own = {place: index for index, place in enumerate(source.places) if place is not None}

    def new_label(name: str, category: int | None, confidence: float | None = None) -> NewLabel:
        """A class that the dataset has keeps the dataset's name for it."""
        if classes and category in own:
            return NewLabel(classes[own[category]].name, confidence, own[category])
        return NewLabel(name, confidence)

    def is_sure(region: RegionRecord) -> bool:
        return region.status == "verified" if threshold is None else region.approved and region.confidence >= threshold

    for result in run.results():
        result.check(source.entries[result.index].path)
        for region in result.regions:
            place, decision = (result.image, region.region_id), decisions.get(key(result.image, region.region_id))
            if decision and decision.label:
                yield place, "person", new_label(decision.label, decision.category)
            elif run.settings.kind == "label" and region.label and is_sure(region):
                yield place, "model", new_label(region.label, region.category, round(region.confidence, 4))


def _refuse_existing(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already, and an export overwrites nothing")
