"""A run folder, opened. Nothing here calls a model."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from reground.examples.example import Example
from reground.runs.answers import Answers
from reground.runs.as_examples import decided_examples
from reground.runs.contents import CONTENTS, NONE, Contents
from reground.runs.decisions import default_author
from reground.runs.folder import SETTINGS, load, stamp
from reground.runs.found import with_found
from reground.runs.index import Index
from reground.runs.migration import open_settings
from reground.runs.records import ImageResult, PhraseRecord, RegionRecord
from reground.runs.rereading import read_since
from reground.runs.reviews import Choice, Reviews
from reground.runs.settings import RunSettings
from reground.runs.snapshot import LazySource, Snapshot
from reground.runs.source import Address
from reground.runs.work import Progress, Stage
from reground_core.datasets.folders import absolute
from reground_core.errors import InputError

if TYPE_CHECKING:
    from reground.exports import Exported

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class RunState:
    """A snapshot with its decisions and answers. A row means the same region for as long as one state is held."""

    snapshot: Snapshot

    @cached_property
    def reviews(self) -> Reviews:
        return Reviews(self.snapshot)

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.snapshot, self.reviews)

    def line(self, row: int) -> dict[str, Any]:
        contents = self.snapshot.contents
        line = self.answers.record(row).line(contents.images[contents.image_of[row]].name)
        line |= {"found": contents.scores[row]} if row in contents.scores else {}
        line |= {"moved_xyxy": list(moved)} if (moved := self.reviews.moves.get(row)) else {}
        return line | ({"review": review} if (review := self.reviews.describe(row)) else {})

    def results(self) -> Iterator[ImageResult]:
        """Today's answers, an image at a time, in the dataset's order. Images that have none yet are left out."""
        snapshot = self.snapshot
        for image, file in enumerate(snapshot.contents.images):
            if rows := [row for row in snapshot.contents.rows(image) if snapshot.answered[row]]:
                records = [self.answers.record(row) for row in rows]
                regions = [record for record in records if isinstance(record, RegionRecord)]
                phrases = [record for record in records if isinstance(record, PhraseRecord)]
                own = {"index": image, "image": file.name, "regions": regions, "phrases": phrases}
                yield snapshot.result(rows[0]).model_copy(update=own)

    def problems(self) -> list[str]:
        """All that a user should know is broken or left aside, one line each."""
        snapshot = self.snapshot
        trouble = [f"the dataset is taken as it was last seen: {snapshot.trouble}"] if snapshot.trouble else []
        return [*trouble, *self.reviews.problems(), *snapshot.contents.problems, *snapshot.contents.unsearched]


class Run:
    """What `label`, `audit` or `evaluate` made. A run of the first two follows its dataset as that changes."""

    def __init__(
        self,
        folder: Path,
        dataset: Path | None = None,
        images: Path | None = None,
        *,
        root: Path | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        """With `root`, no part of the dataset is read from outside it."""
        self._root = root
        self.folder, self._moved, self._lock = folder, (dataset, images), threading.RLock()
        self._stamps = self._read_stamps()
        self.settings: RunSettings = snapshot.settings if snapshot is not None else open_settings(folder)
        self._state = RunState(snapshot) if snapshot is not None else None

    @classmethod
    def open(cls, folder: PathLike, dataset: PathLike | None = None, images: PathLike | None = None) -> Self:
        """`dataset` and `images` say where these have moved to."""
        moved = (None if place is None else absolute(os.path.expanduser(place)) for place in (dataset, images))
        return cls(Path(folder).expanduser(), *moved)

    def lines(self) -> Iterator[dict[str, Any]]:
        """Today's answer for each region that has one, with its `review` where a person has decided."""
        state = self.refresh()
        shown = state.snapshot.answered | (state.reviews.labels != NONE)
        return map(state.line, shown.nonzero()[0].tolist())

    def to_review(self, count: int = 24) -> list[dict[str, Any]]:
        """The lines of the regions that are most worth deciding next."""
        state = self.refresh()
        return [state.line(row) for row in state.answers.order()[:count].tolist()]

    def decide(self, image: str, region_id: int | str, label: str, author: str | None = None) -> None:
        """Give a region a name. One that is not among the run's classes becomes a class."""
        state, row = self._find(image, region_id)
        answer = state.answers.label[row]
        agrees = answer != NONE and answer < len(state.reviews.classes) and state.reviews.classes[answer].name == label
        state.reviews.decide([Choice(row, "accept" if agrees else "change", label)], author or default_author())

    def remove(self, image: str, region_id: int | str, author: str | None = None) -> None:
        """Say that a region is not an object. An export leaves it out."""
        state, row = self._find(image, region_id)
        state.reviews.decide([Choice(row, "remove")], author or default_author())

    def move(self, image: str, region_id: int | str, box_xyxy: Sequence[float], author: str | None = None) -> None:
        """Give a region another box, in pixels. An export scales its outline or mask to fit."""
        state, row = self._find(image, region_id)
        state.reviews.decide([Choice(row, "move", to_xyxy=box_xyxy)], author or default_author())

    def add(self, image: str, box_xyxy: Sequence[float], label: str, author: str | None = None) -> None:
        """Draw a box that the dataset lacks, in pixels. An export adds it."""
        state = self.state if image in self.state.snapshot.contents.by_name else self.refresh()
        if image not in state.snapshot.contents.by_name:
            raise InputError(f"the run has no image {image!r}")
        seen = state.reviews.seen_image(state.snapshot.contents.by_name[image])
        state.reviews.decide([Choice(seen, "add", label, to_xyxy=box_xyxy)], author or default_author())

    def export(self, out: PathLike, **options: Any) -> "Exported":
        """Write the dataset back or, to a .jsonl file, the lines. `options` are those of `reground export`."""
        from reground.runs.export import export

        return export(self, Path(out).expanduser(), **options)

    def table(self) -> dict[str, list[Any]]:
        """A row for each region, in columns: `pandas.DataFrame(run.table())`."""
        from reground.runs.columns import columns

        return columns(self.refresh())

    def examples(self) -> list[Example]:
        """The decided regions, for another run to learn from."""
        state = self.refresh()
        return list(decided_examples(state.snapshot, state.reviews))

    @property
    def summary(self) -> dict[str, Any]:
        """The figures of summary.json, as they are now."""
        from reground.evaluation.summary import summarise

        return summarise(self.refresh())

    def problems(self) -> list[str]:
        """The dataset's broken records, and the decisions that fit no region or that the dataset has overruled."""
        return self.refresh().problems()

    def progress(self) -> Progress:
        """Of the last command. It takes only a listing."""
        return Stage.read(self.folder).progress(self.folder)

    @property
    def state(self) -> RunState:
        """As it was when it was last refreshed."""
        return self._state or self.refresh()

    def refresh(self) -> RunState:
        """Take in what has happened since: new results, decisions, commands and changes to the dataset."""
        with self._lock:
            stamps, before = self._read_stamps(), self._state.snapshot if self._state else None
            if before is None or stamps != self._stamps:
                self.settings = open_settings(self.folder)
                self._stamps, before = self._read_stamps(), None
            snapshot = self._follow(before)
            if self._state is None or snapshot is not self._state.snapshot:
                self._state = RunState(snapshot)
            else:
                self._state.answers.update()
            return self._state

    @property
    def address(self) -> Address:
        settings, place, (dataset, images) = self.settings, self.settings.dataset, self._moved
        path, own_images = (dataset, None) if dataset else place.seen_from(self.folder)
        images = images or own_images
        return Address(settings.kind, path, images, self._root or (None if dataset else place.root), settings.selection)

    def last_snapshot(self) -> Snapshot:
        """With the dataset as the last command saw it."""
        file = self.folder / CONTENTS
        contents = load(file, Contents, "delete it, and run the command again") if file.exists() else Contents()
        index = Index.open(self.folder, self.settings.questions)
        return Snapshot(self.folder, self.settings, contents, index, LazySource(self.address))

    def _find(self, image: str, region_id: int | str) -> tuple[RunState, int]:
        """An id means the region that it was last shown with. Only one that was not there is looked for anew."""
        with suppress(InputError):
            return (state := self.state), state.snapshot.contents.find(image, region_id)
        return (state := self.refresh()), state.snapshot.contents.find(image, region_id)

    def _follow(self, before: Snapshot | None) -> Snapshot:
        if before is None:
            before = self.last_snapshot()
        elif (index := before.index.updated()) is not before.index:
            before = replace(before, index=index)
        if self.settings.is_experiment or before.contents.is_current(self.address):
            return replace(before, trouble=None) if before.trouble else before
        source = LazySource(self.address)
        try:
            contents = with_found(read_since(self.folder, source, before.contents), self.folder, self.settings)
            return replace(before, contents=contents, source=source, trouble=None)
        except InputError as error:
            return before if before.trouble == str(error) else replace(before, source=source, trouble=str(error))

    def _read_stamps(self) -> tuple[object, ...]:
        return stamp(self.folder / SETTINGS), stamp(self.folder / CONTENTS)
