"""A run's labels, written back into the user's dataset or out as JSON lines."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from reground.exports import Exported, ExportOptions, Unnamed, changes_file
from reground.runs.export_plan import Change, ExportPlan, attributes, found_region, plan_export, region_keys
from reground.runs.run import Run
from reground.runs.spreadsheets import to_csv
from reground.wording import counted
from reground_core.datasets import UNLABELLED, Dataset, NewLabel, RegionKey, write_dataset
from reground_core.errors import InputError
from reground_core.files import appearing, refuse_existing

FOR_TRAINING = ("coco", "yolo")


def export(run: Run, out: Path, calibration: Path | str | None = None, **given: Any) -> Exported:
    options = ExportOptions.checked(**given)
    if out.suffix.lower() == ".jsonl":
        if options.format:
            raise InputError(f"{out.name} would hold the result lines, and no dataset: leave out --format")
        return _export_lines(run, out)
    refuse_existing(out, changes := changes_file(out))
    state = run.refresh()
    plan = plan_export(state, options, Path(calibration) if calibration else None)
    fate = _fate(plan, options, state.snapshot.settings.kind)
    stand_ins = {key for key, label in plan.unnamed.items() if label and fate == "skip-images"}
    if fate == "class":
        plan.added += [found_region(state, row, NewLabel(UNLABELLED)) for row in plan.unnamed_found.values()]
    # Found regions come from bare photos, whose entries are all that is written.
    left_out = {image for image, _ in plan.unnamed_found if fate == "skip-images"}
    dataset = replace(plan.dataset, entries=[entry for entry in plan.dataset.entries if entry.name not in left_out])
    with appearing(changes) as draft:
        written = write_dataset(
            _without_labels(dataset, stand_ins),
            plan.labels,
            out,
            remove=[*plan.removed, *(plan.unnamed if fate == "drop" else ())],
            add=[region for region in plan.added if region.image not in left_out],
            move={key: box_xyxy for key, box_xyxy in plan.moved.items() if key[0] not in left_out},
            format=options.format,
            unnamed=fate or "leave",
            within=None if options.format else set(region_keys(state)),
            classes=[item.name for item in state.reviews.classes],
            attributes=attributes(state) if options.attributes else None,
            images=options.with_images,
        )
        rows = list(_changes(plan, fate, {*written.skipped_images, *left_out}))
        draft.write_text(to_csv(Change._fields, rows), encoding="utf-8", newline="")
    told = dict(plan.tally) | {"changed": len(rows)}
    return Exported(**told, out=out, changes=changes, format=written.format, fate=fate, notes=list(written.notes))


def _export_lines(run: Run, out: Path) -> Exported:
    done = Exported(out=out)
    with appearing(out) as draft, draft.open("w", encoding="utf-8") as file:
        for line in run.lines():
            file.write(json.dumps(line) + "\n")
            done.regions["lines"] += 1
    done.problems, done.unanswered = run.state.reviews.problems(), int((~run.state.snapshot.answered).sum())
    return done


def _fate(plan: ExportPlan, options: ExportOptions, kind: str) -> Unnamed | None:
    """What becomes of the regions that have no name. Where the export is meant for a trainer, the user must say."""
    if not plan.tally.unnamed or options.unnamed:
        return options.unnamed
    if options.format in FOR_TRAINING:
        waiting = plan.tally.withheld
        raise InputError(
            f"still unnamed: {counted(plan.tally.unnamed, 'region')}. Review on, or choose: --unnamed skip-images "
            "leaves out their images, drop makes them background, and class keeps them as a class"
            + (f". --uncalibrated would apply {counted(waiting, 'answer')}" if waiting else "")
        )
    if plan.unnamed_found:
        return "drop"
    return "class" if kind == "label" and not options.format else None


def _without_labels(dataset: Dataset, keys: Collection[RegionKey]) -> Dataset:
    images = {image for image, _ in keys}
    entries = [
        replace(
            entry,
            annotations=[
                replace(item, category=None) if (entry.name, item.id) in keys else item for item in entry.annotations
            ],
        )
        if entry.name in images
        else entry
        for entry in dataset.entries
    ]
    return replace(dataset, entries=entries)


def _changes(plan: ExportPlan, fate: Unnamed | None, skipped: Collection[str]) -> Iterator[Change]:
    dropped = plan.unnamed if fate == "drop" else {}
    yield from (change for change in plan.changes if change.image not in skipped and change[:2] not in dropped)
    for key in plan.unnamed_found if fate != "drop" else ():
        added = fate == "class"
        yield Change(
            *key, None, UNLABELLED if added else None, UNLABELLED, None, "added" if added else "image left out"
        )
    for key, label in plan.unnamed.items():
        if fate in ("drop", "skip-images"):
            yield Change(*key, label, None, UNLABELLED, change="removed" if fate == "drop" else "image left out")
        elif fate == "class" and label is None:
            yield Change(*key, None, UNLABELLED, UNLABELLED)
