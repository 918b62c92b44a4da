"""Decisions about geometry: boxes that people have moved, and boxes that they have drawn.

One is pending until the dataset itself has that box, as it does once an export is adopted.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from reground.runs.decisions import Decision
from reground.runs.events import Event, Events
from reground.runs.matching import Matcher, lies_at
from reground.runs.snapshot import Snapshot
from reground_core.datasets.base import Corners

ADOPTED = "adopted.txt"
"""The ids of the drawn boxes that the dataset has been seen to hold. One that it drops later is not added again."""


class DrawnBox(NamedTuple):
    image: int
    box_xyxy: Corners
    place: int
    """Among the classes of the reviews."""
    decision: Decision


class Boxes:
    def __init__(self, snapshot: Snapshot, events: Events, matcher: Matcher) -> None:
        self._contents, self._events, self._matcher = snapshot.contents, events, matcher
        self._file, self._adopted = snapshot.folder / ADOPTED, set[str]()
        with suppress(OSError):
            self._adopted = set(self._file.read_text("ascii", "replace").split())
        # What each would do now: a box, the reason why it cannot be applied, or None if it is done.
        self._moves: list[tuple[Event, Decision, Corners | str | None]] = []
        self._draws: list[tuple[Decision, DrawnBox | str | None]] = []
        self._erasures: list[Decision] = []
        self.last_moves: dict[int, Decision] = {}
        self.moves: dict[int, Corners] = {}
        self.drawn: list[DrawnBox] = []
        self.stranded: list[tuple[Decision, str]] = []

    def take(self, event: Event, place: int) -> None:
        """`place` is the class of a drawn box."""
        made = self._events.decision(event)
        if event.action == "move":
            self._moves.append((event, made, self._move(event.row, made)))
        elif event.action == "add":
            self._draws.append((made, self._draw(made, place)))
        else:
            self._erasures.append(made)

    def settle(self, undone: Collection[str | None]) -> None:
        """Work out what stands. Other threads see the old or the new."""
        last = {
            (made.image, made.region.geometry) if event.row is None else event.row: (made, effect)
            for event, made, effect in self._moves
            if made.id not in undone
        }
        erased = {made.based_on for made in self._erasures if made.id not in undone}
        draws = [(made, effect) for made, effect in self._draws if made.id not in undone and made.id not in erased]
        rows = [(row, *pair) for row, pair in last.items() if isinstance(row, int)]
        self.last_moves = {row: made for row, made, effect in rows if isinstance(effect, tuple)}
        self.moves = {row: effect for row, _, effect in rows if isinstance(effect, tuple)}
        self.drawn = [effect for _, effect in draws if isinstance(effect, DrawnBox)]
        self.stranded = [(made, effect) for made, effect in [*last.values(), *draws] if isinstance(effect, str)]

    def _move(self, row: int | None, made: Decision) -> Corners | str | None:
        if row is None:
            return "it fits no region"
        contents, image = self._contents, int(self._contents.image_of[row])
        before, after = (self._matcher.scaled(made, image, box) for box in (made.region.box_xyxy, made.to_xyxy))
        if contents.geometries[row] == made.region.geometry or lies_at(contents.boxes_xyxy[row], before):
            return after
        return None if lies_at(contents.boxes_xyxy[row], after) else "the dataset's box has changed since"

    def _draw(self, made: Decision, place: int) -> DrawnBox | str | None:
        if (image := self._matcher.image(made)) is None:
            return "it fits no image"
        if self._matcher.holds(made, image):
            if made.id not in self._adopted:
                with suppress(OSError), self._file.open("a") as file:
                    file.write(f"{made.id}\n")
            return None
        if made.id in self._adopted:
            return None
        return DrawnBox(image, self._matcher.scaled(made, image, made.to_xyxy), place, made)
