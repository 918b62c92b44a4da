"""Which label an export gives each region. Only what was checked is written."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reground.calibration import UNCALIBRATED_THRESHOLD, choose_threshold
from reground.exports import ExportOptions, Tally
from reground.runs.contents import NONE
from reground.runs.found import FITS, SURE, found_store
from reground.runs.geometry import overlaps
from reground.runs.index import COUNTS, UNSURE, VERIFIED
from reground.runs.reviews import REMOVED
from reground.runs.run import RunState
from reground.runs.suspicion import doubts, suggested_names
from reground_core.datasets import UNLABELLED, Dataset, NewLabel, NewRegion, RegionKey
from reground_core.datasets.base import Corners
from reground_core.errors import InputError
from reground_core.regions import Region
from reground_core.vocabulary import plain


class Change(NamedTuple):
    """A row of the list of changes."""

    image: str
    region_id: int | str
    before: str | None
    after: str | None
    by: str
    confidence: float | None = None
    change: str = "renamed"
    box: str | None = None
    """x1, y1, x2 and y2 of a box that is added or moved."""


@dataclass
class ExportPlan:
    dataset: Dataset
    tally: Tally
    labels: dict[RegionKey, NewLabel] = field(default_factory=dict)
    removed: list[RegionKey] = field(default_factory=list)
    unnamed: dict[RegionKey, str | None] = field(default_factory=dict)
    """Each with the label that stands in for a name, if it has one."""
    added: list[NewRegion] = field(default_factory=list)
    moved: dict[RegionKey, Corners] = field(default_factory=dict)
    unnamed_found: dict[RegionKey, int] = field(default_factory=dict)
    """The rows of the likely objects that were found, and that nothing has named yet."""
    changes: list[Change] = field(default_factory=list)
    """Without those of the `unnamed`, which depend on the user's choice."""


def plan_export(state: RunState, options: ExportOptions, calibration: Path | None = None) -> ExportPlan:
    snapshot, contents = state.snapshot, state.snapshot.contents
    if snapshot.settings.setup is None:
        raise InputError("the pointing game gives no labels: export to a .jsonl file")
    tally = Tally(problems=state.reviews.problems(), unanswered=int((~snapshot.answered).sum()))
    plan, decided, own = ExportPlan(snapshot.source().dataset, tally), state.reviews.labels.copy(), _own_classes(state)
    applied = _answers_to_apply(state, own, options, calibration, tally)
    answer, confidence, stand_ins = state.answers.label, state.answers.confidence.round(4), _stand_ins(state)
    is_likely = (contents.found_scores > SURE) & ~state.answers.not_object
    moves, drawn = state.reviews.moves, state.reviews.drawn
    redrawn = _redrawn(state)

    def label_of(place: int, sure: float | None = None) -> NewLabel:
        """A class that the dataset has keeps the dataset's name for it."""
        if contents.classes and place in own:
            return NewLabel(contents.classes[own[place][0]].name, sure, own[place][0])
        return NewLabel(state.reviews.classes[place].name, sure)

    for row, key in enumerate(region_keys(state)):
        given, label = contents.given_name(row), None
        if row in contents.scores and decided[row] < 0 and (redrawn[row] or not applied[row]):
            if decided[row] != REMOVED and is_likely[row] and not redrawn[row] and snapshot.settings.kind == "label":
                plan.unnamed_found[key] = row
            continue
        if decided[row] == REMOVED:
            by = "removed"
            plan.removed.append(key)
            plan.changes.append(Change(*key, given, None, "person", change="removed"))
        elif decided[row] >= 0:
            by, label = "person", label_of(int(decided[row]))
        elif applied[row] and answer[row] == NONE:
            by, label = "model", NewLabel(snapshot.index.texts[snapshot.stored["text"][row]], float(confidence[row]))
        elif applied[row]:
            by, label = "model", label_of(int(answer[row]), float(confidence[row]))
        else:
            by = UNLABELLED if contents.given[row] in stand_ins else "given"
        tally.regions[by] += 1
        if label and row in contents.scores:
            box_xyxy = moves.get(row) or contents.boxes_xyxy[row].tolist()
            plan.added.append(found_region(state, row, label))
            plan.changes.append(Change(*key, None, label.name, by, label.confidence, "added", _in_words(box_xyxy)))
        elif label:
            plan.labels[key] = label
            if plain(label.name) != plain(given or "") or label.category not in (None, contents.given[row]):
                plan.changes.append(Change(*key, given, label.name, by, label.confidence))
        if row in moves and row not in contents.scores and by != "removed":
            plan.moved[key], name = moves[row], label.name if label else given
            plan.changes.append(Change(*key, name, name, "person", None, "moved", _in_words(moves[row])))
    for box in drawn:
        image, label = contents.images[box.image].name, label_of(box.place)
        plan.added.append(NewRegion(image, Region(box_xyxy=box.box_xyxy), label))
        plan.changes.append(Change(image, "", None, label.name, "person", None, "added", _in_words(box.box_xyxy)))
    tally.regions += Counter(person=len(drawn))

    # In the dataset's own format, an export touches nothing outside the run.
    within, settled = None if options.format else set(region_keys(state)), {*plan.labels, *plan.removed}
    for entry in plan.dataset.entries:
        for item in entry.annotations:
            key, category = (entry.name, item.id), NONE if item.category is None else item.category
            if category in stand_ins and key not in settled and (within is None or key in within):
                plan.unnamed[key] = stand_ins[category]
    tally.changed, tally.unnamed = len(plan.changes), len(plan.unnamed) + len(plan.unnamed_found)
    return plan


def found_region(state: RunState, row: int, label: NewLabel) -> NewRegion:
    snapshot, contents = state.snapshot, state.snapshot.contents
    file = contents.images[contents.image_of[row]]
    if box_xyxy := state.reviews.moves.get(row):
        return NewRegion(file.name, Region(box_xyxy=box_xyxy), label)
    found = found_store(snapshot.folder, snapshot.settings).read(file.picture).regions
    return NewRegion(file.name, next(item.region for item in found if item.geometry == contents.geometries[row]), label)


def region_keys(state: RunState) -> Iterator[RegionKey]:
    """In the order of the rows. An evaluation changes no region."""
    contents = state.snapshot.contents
    if not state.snapshot.settings.is_experiment:
        yield from zip((contents.images[at].name for at in contents.image_of.tolist()), contents.ids, strict=True)


def attributes(state: RunState) -> dict[RegionKey, dict[str, str | float | None]]:
    """What the run thinks of each region that nobody has decided."""
    decided = state.reviews.labels
    wanted = state.snapshot.answered & (decided < 0) & (decided != REMOVED) & ~state.snapshot.contents.is_found
    found = zip(region_keys(state), wanted, doubts(state).round(4).tolist(), suggested_names(state), strict=False)
    # Without a given label, what may be doubted is the suggestion.
    others = (1 - state.answers.confidence).round(4).tolist()
    is_audit = state.snapshot.settings.kind == "audit"
    return {
        key: {"doubt": (None if np.isnan(doubt) else doubt) if is_audit else others[row], "suggestion": name}
        for row, (key, is_wanted, doubt, name) in enumerate(found)
        if is_wanted
    }


def _in_words(box_xyxy: Sequence[float]) -> str:
    return " ".join(f"{value:.1f}".removesuffix(".0") for value in box_xyxy)


def _redrawn(state: RunState) -> np.ndarray:
    """Where a person has drawn a box, so that a region that was found there would be the same object twice."""
    contents = state.snapshot.contents
    covered = np.zeros(len(contents), bool)
    for box in state.reviews.drawn:
        rows = slice(*contents.starts[box.image : box.image + 2])
        covered[rows] |= overlaps(contents.boxes_xyxy[rows], box.box_xyxy) >= FITS
    return covered


def _answers_to_apply(
    state: RunState, own: dict[int, list[int]], options: ExportOptions, calibration: Path | None, tally: Tally
) -> np.ndarray:
    snapshot, answers, decided = state.snapshot, state.answers, state.reviews.labels
    settings, setup = snapshot.settings, snapshot.settings.setup
    assert setup
    threshold, trusted = settings.threshold or 0, settings.calibrated or options.uncalibrated
    chosen = setup.method.threshold is not None and not calibration
    if calibration:
        method = setup.method.model_copy(update={"threshold": None})
        threshold, trusted = choose_threshold(setup.model_copy(update={"method": method}), calibration)
    is_open = (decided < 0) & (decided != REMOVED) & (settings.kind == "label")
    verified, proved = answers.verified(threshold) & is_open, answers.proved() & is_open
    # No calibration speaks of an answer that the VLM was spared. It takes a proof, or the user's own word.
    spared = is_open & (answers.status == UNSURE) & (snapshot.stored["counts"][:, COUNTS.index("calls")] == 0)
    confident = spared & (answers.confidence >= (threshold if chosen else UNCALIBRATED_THRESHOLD)) & ~verified
    # No threshold for names says whether a found region is an object at all.
    is_found, is_unlikely = snapshot.contents.is_found, snapshot.contents.found_scores <= SURE
    verified, confident = verified & ~is_unlikely, confident & ~is_unlikely
    sure = proved | (verified & trusted & ~is_found) | ((verified | confident) & (chosen or options.uncalibrated))

    # People made the given labels too. One that is among the run's classes is already an answer in those terms.
    places = np.full(len(snapshot.contents.classes or ()) + 1, NONE)
    for place, categories in own.items():
        places[categories] = place
    given = places[np.array(snapshot.contents.given, int)]
    differs = (given == NONE) | (given != answers.label)
    protected = (given != NONE) & differs & (not options.replace)
    waiting = is_open & np.isin(answers.status, (VERIFIED, UNSURE)) & differs & ~protected & ~sure & ~is_unlikely
    tally.waiting, tally.withheld = int(waiting.sum()), int((waiting & (verified | confident)).sum())
    tally.protected, tally.proved = int((sure & protected).sum()), int((proved & ~protected).sum())
    tally.unverified = int((sure & confident & ~protected).sum())
    return sure & ~protected


def _own_classes(state: RunState) -> dict[int, list[int]]:
    """For each of the run's classes that the dataset has too, its places among the dataset's."""
    snapshot, own = state.snapshot, dict[int, list[int]]()
    first_added = len(snapshot.settings.vocabulary or ())
    added = {plain(item.name): place for place, item in enumerate(state.reviews.classes) if place >= first_added}
    categories = snapshot.contents.classes.categories if snapshot.contents.classes else ()
    for category, (item, place) in enumerate(zip(categories, snapshot.places, strict=True)):
        if (place := added.get(plain(item.name)) if place is None else place) is not None:
            own.setdefault(place, []).append(category)
    return own


def _stand_ins(state: RunState) -> dict[int, str | None]:
    """The dataset's labels that name nothing: none, an earlier export's `unlabelled`, or a detector's one class."""
    snapshot = state.snapshot
    categories = snapshot.contents.classes.categories if snapshot.contents.classes else ()
    named = {
        category: item.name
        for category, (item, place) in enumerate(zip(categories, snapshot.places, strict=True))
        if (item.name == snapshot.stand_in and place is None) or plain(item.name) == UNLABELLED
    }
    return {NONE: None, **named}
