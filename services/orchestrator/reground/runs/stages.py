"""Which regions a run asks the VLM about, stage by stage."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from reground.learning.blindness import SAMPLE, blindness
from reground.learning.second_opinion import PROBE, REAL_DOUBT, adds_nothing, in_doubt, knows_the_names
from reground.learning.teaching import may_skip_vlm
from reground.runs.contents import NONE
from reground.runs.index import FAILED
from reground.runs.records import RegionRecord
from reground.runs.reviews import Reviews
from reground.runs.snapshot import Snapshot
from reground.runs.student import Student, audits_one_class, can_learn
from reground.runs.work import results_folder
from reground_core.files import write_atomically
from reground_core.finding import LIKELY

# With this many decisions, a run's answers are learnt, and no longer the models' own.
ENOUGH_TO_LEARN = 20
# A run of more regions than this looks at a sample first.
LOOKS_FIRST = 100
OF_ONE_IMAGE = 6


@dataclass(frozen=True)
class Wanted:
    """Each array has a truth value for each region."""

    answered: np.ndarray
    """These must have a result, and their vectors."""
    asked: np.ndarray
    """About these, the VLM must have been asked too."""
    title: str = ""
    warning: str | None = None


def stages(snapshot: Snapshot) -> Iterator[Wanted]:
    """The run does the first that is not yet met, and then calls this again. The last must answer every region."""
    worth_asking = _worth_asking(snapshot)
    return (replace(wanted, asked=wanted.asked & worth_asking) for wanted in _stages(snapshot))


def _worth_asking(snapshot: Snapshot) -> np.ndarray:
    """Half of a finder's proposals are probably no object. They get their names without the VLM, where that can be."""
    settings = snapshot.settings
    can_spare = bool(settings.setup and settings.vocabulary and may_skip_vlm(settings.setup.method))
    return ~(snapshot.contents.found_scores < (LIKELY if can_spare else 0))


def _stages(snapshot: Snapshot) -> Iterator[Wanted]:
    settings, everything = snapshot.settings, np.ones(len(snapshot), bool)
    method = settings.setup and settings.setup.method
    if not (method and settings.vocabulary and may_skip_vlm(method)) or (
        settings.is_experiment and not snapshot.examples
    ):
        yield from _asking_all(snapshot, may_stop=False)
        return
    if audits_one_class(snapshot):
        yield Wanted(everything, everything)
        return
    # What an earlier command has left unasked stays so: a run with nothing new calls no model.
    file, settled = results_folder(snapshot.folder, settings.questions) / f"settled-{settings.examples_key}.txt", -1
    with suppress(OSError, ValueError):
        settled = int(file.read_bytes())
    new = ~snapshot.answered | (snapshot.stored["stage"] > settled)
    if not new.any():
        yield Wanted(everything, ~everything)
        return
    decided = Reviews(snapshot).labels
    if snapshot.examples or settings.kind == "audit" or (decided >= 0).sum() >= ENOUGH_TO_LEARN:
        yield Wanted(everything, ~everything, "Looking at the regions")
        if can_learn(snapshot) and not method.fast:
            yield from _asking_in_doubt(snapshot, decided, new)
    else:
        yield from _asking_all(snapshot, may_stop=True)
    write_atomically(file, str(snapshot.stored["stage"].max()))


def cannot_see(snapshot: Snapshot) -> str | None:
    """A warning, if the dialogue's answers show that the models do not know the domain."""
    usable = snapshot.stored["asked"] & (snapshot.stored["status"] != FAILED)
    if len(snapshot.settings.vocabulary or ()) == 1:
        return None
    records = map(snapshot.record, _sample(snapshot, usable).tolist())
    return blindness([record for record in records if isinstance(record, RegionRecord)])


def _asking_all(snapshot: Snapshot, may_stop: bool) -> Iterator[Wanted]:
    everything, warning = np.ones(len(snapshot), bool), None
    if len(snapshot) > LOOKS_FIRST and snapshot.settings.setup and not snapshot.settings.setup.method.uses_marks:
        if snapshot.stored["asked"].sum() < SAMPLE:
            first = np.isin(np.arange(len(snapshot)), _sample(snapshot, _worth_asking(snapshot)))
            yield Wanted(first, first, "Naming a first sample")
        warning = cannot_see(snapshot)
    if warning and may_stop:
        yield Wanted(everything, ~everything, "Looking at the rest without the VLM", warning)
    else:
        yield Wanted(everything, everything, warning=warning)


def _asking_in_doubt(snapshot: Snapshot, decided: np.ndarray, new: np.ndarray) -> Iterator[Wanted]:
    """Doubt is judged without the VLM, so that its replies do not change whom it is asked about."""
    everything, alone = np.ones(len(snapshot), bool), Student(snapshot, hears_vlm=False)
    alone.teach(decided)
    doubtful = np.zeros(len(snapshot), bool)
    doubtful[alone.rows] = in_doubt(alone.learner)
    if doubtful.mean() < REAL_DOUBT or not knows_the_names(alone.learner):
        return
    del alone
    doubtful &= new & (decided == NONE)
    if snapshot.settings.kind == "audit":
        # Its own labels are what the VLM is tried on.
        first = np.isin(np.arange(len(snapshot)), _sample(snapshot, doubtful)[:PROBE])
        yield Wanted(everything, first, "Trying the VLM on a few regions")
    if (doubtful & ~snapshot.stored["asked"]).any():
        helped = Student(snapshot)
        helped.teach(decided)
        if not adds_nothing(helped.learner, helped.asked):
            yield Wanted(everything, doubtful, "Asking the VLM about the doubtful regions")


def _sample(snapshot: Snapshot, among: np.ndarray) -> np.ndarray:
    """Rows from all over the dataset, a few of each image. Keys are hashes, so their order is random and lasts."""
    contents, rows = snapshot.contents, np.flatnonzero(among)
    images, pictures = contents.image_of[rows], np.array([image.picture for image in contents.images])
    by_key = np.lexsort((np.array(contents.keys)[rows], images))
    turns = (np.arange(len(rows)) - np.searchsorted(images, images)) // OF_ONE_IMAGE
    return rows[by_key][np.lexsort((pictures[images], turns))][:SAMPLE]
