"""The log of decisions, with each line matched to one of today's regions.

Only a few fields of each line are held, and a long log keeps them in a file that can be deleted at any time, so that
it is not read and matched again for as long as the dataset stays as it is.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from reground.runs.decisions import LOG, OF_BOXES, Action, Bookmark, Decision, DecisionLog
from reground.runs.matching import Matcher
from reground.runs.settings import short_hash
from reground.runs.snapshot import Snapshot
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.vocabulary import plain

UNLABELLED = "unlabelled"
"""The class that an export gives a region with no label."""
INDEX = "reviews.index.json"
# Raise it with any change to `Event`, or to how decisions are matched.
INDEX_VERSION = 4
# Reading fewer lines than this again is quicker than writing the index.
WORTH_SAVING = 500


class Event(NamedTuple):
    offset: int
    id: str
    row: int | None
    action: Action
    author: str
    label: str | None
    description: str | None
    undoes: str | None
    geometry: str
    overruled: bool
    """Whether the dataset's own label has since changed to something else."""


class _Index(BaseModel):
    basis: str
    bookmark: Bookmark
    events: list[tuple[int, str, int | None, Action, str, str | None, str | None, str | None, str, bool]]


class Events:
    def __init__(self, snapshot: Snapshot, log: DecisionLog, matcher: Matcher) -> None:
        self._contents, self._log, self._matcher = snapshot.contents, log, matcher
        file = snapshot.folder / INDEX
        # Without its dataset, a picture that was saved anew cannot be recognised.
        basis = short_hash(INDEX_VERSION, self._contents.basis, len(snapshot), bool(snapshot.trouble))
        self.briefly: list[Event] = []
        log.resume(Bookmark())
        with suppress(OSError, ValidationError):
            if (index := _Index.model_validate_json(file.read_bytes())).basis == basis and log.resume(index.bookmark):
                self.briefly = list(map(Event._make, index.events))
        self.by_id = {event.id: event for event in self.briefly}
        for event in self.briefly:
            if event.action == "move":
                matcher.follow(self.decision(event))
        indexed = len(self.briefly)
        self.read()
        if len(self.briefly) - indexed >= WORTH_SAVING:
            # A folder that cannot be written is read all the same.
            with suppress(OSError):
                index = _Index.model_construct(
                    basis=basis, bookmark=log.bookmark, events=[event[:] for event in self.briefly]
                )
                write_atomically(file, index.model_dump_json())

    def __len__(self) -> int:
        return len(self.briefly)

    def __iter__(self) -> Iterator[tuple[int | None, Decision]]:
        """The lines about labels, with the undos."""
        return ((event.row, self.decision(event)) for event in self.briefly if event.action not in OF_BOXES)

    def read(self) -> int:
        """Take in the lines that are new. It returns how many of the events are as they were."""
        unchanged, moved = len(self.briefly), set[str]()
        for offset, made in self._log.read():
            if made.id not in self.by_id:
                moved |= self._matcher.follow(made) if made.action == "move" else set()
                self.by_id[made.id] = event = self._event(offset, made)
                self.briefly.append(event)
        for place, event in enumerate(self.briefly if moved else ()):
            if event.geometry in moved:
                self.briefly[place] = self.by_id[event.id] = self._event(event.offset, self.decision(event))
                unchanged = min(unchanged, place)
        return unchanged

    def decision(self, event: Event) -> Decision:
        """The whole line."""
        made = self._log.at(event.offset)
        if made and "id" not in made.model_fields_set:
            made.id = event.id
        if not made or made.id != event.id:
            raise InputError(f"{LOG} was edited while it was being read: try again")
        return made

    def _event(self, offset: int, made: Decision) -> Event:
        undoes, geometry, row = None, made.region.geometry, None
        if made.action == "undo" and (undone := self.by_id.get(made.based_on or "")):
            undoes, geometry, row = undone.id, undone.geometry, undone.row
        elif made.action not in ("undo", "add", "erase"):
            row = self._matcher.find(made)
        overruled = row is not None and made.action not in ("undo", "move") and self._is_overruled(row, made)
        said = made.action, made.author, made.label, made.description
        return Event(offset, made.id, row, *said, undoes, geometry, overruled)

    def _is_overruled(self, row: int, made: Decision) -> bool:
        now = self._contents.given_name(row)
        if now is None or now == made.region.given:
            return False
        return plain(now) not in (UNLABELLED, plain(made.region.given or ""), plain(made.label or ""))
