"""The decisions that stand for today's regions, and making new ones. Several people and processes may share a run."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from reground.runs.boxes import Boxes, DrawnBox
from reground.runs.contents import NONE
from reground.runs.decisions import LOG, OF_BOXES, Action, Decision, DecisionLog, Whereabouts
from reground.runs.events import UNLABELLED, Event, Events
from reground.runs.matching import Matcher
from reground.runs.snapshot import Snapshot
from reground_core.datasets.base import Corners
from reground_core.errors import InputError, explain
from reground_core.vocabulary import Category, plain

__all__ = ["REMOVED", "SKIPPED", "UNLABELLED", "Choice", "ConflictError", "Reviews", "SeenRegion"]

SKIPPED, REMOVED = -2, -3
"""In `Reviews.labels`, beside NONE for an open region."""
ANY = "any"


class ConflictError(InputError):
    """Somebody has decided the region since the state that this decision was based on."""

    status = 409

    def __init__(self, row: int, standing: Decision) -> None:
        super().__init__(f"{standing.author or 'somebody'} has decided this region meanwhile: {standing.said}")
        self.row, self.standing = row, standing


class SeenRegion(BaseModel):
    """A region as it was shown to a person. Unlike a row, it keeps its meaning when the dataset changes."""

    image: str
    region_id: int | str
    region: Whereabouts


@dataclass(frozen=True)
class Choice:
    """What a person says of a region."""

    region: int | SeenRegion
    """A row, or a region that is matched as a stored decision is: if it fits none, the decision is only listed."""
    action: Action
    label: int | str | Category | None = None
    """A place in `Reviews.classes`, a name or a class. One that is not among them becomes a class."""
    based_on: str | None = ANY
    """The id of the decision that the person saw standing, or None if they saw none. To `erase`, of the drawn box."""
    id: str | None = None
    """With an id of its own, a choice may be sent twice."""
    to_xyxy: Sequence[float] | None = None
    """The new box of a `move` or an `add`. What is added belongs to `Reviews.seen_image`."""


class Reviews:
    boxes: Boxes
    _strays: dict[Event, tuple[Decision, str]]

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._lock = snapshot, threading.RLock()
        vocabulary = snapshot.settings.vocabulary
        self.classes: list[Category] = []
        """The run's classes, and then those that decisions have added."""
        self._named: dict[str, list[int]] = {}
        for category in vocabulary.categories if vocabulary else ():
            self._add_class(category)
        self._log = DecisionLog(snapshot.folder)
        self._open_log()

    def catch_up(self) -> None:
        """Take in what others have decided."""
        with self._lock:
            if self._log.was_edited():
                self._open_log()
            known = len(self.events)
            if self.events.read() < known:
                self._replay()
            else:
                self._apply(self.events.briefly[known:], self.labels, self.boxes)

    @property
    def moves(self) -> dict[int, Corners]:
        """By row, the new boxes that the dataset does not have yet."""
        return self.boxes.moves

    @property
    def drawn(self) -> list[DrawnBox]:
        """The drawn boxes that the dataset does not have yet."""
        return self.boxes.drawn

    def standing(self, row: int) -> Decision | None:
        """The region's last decision. A skip displaces no label, and a label that the dataset has changed wins."""
        with self._lock:
            last = self._last(row)
            return self.events.decision(last) if last and not last.overruled else None

    def latest_rows(self) -> np.ndarray:
        """The regions that are not open, the one that was last decided first."""
        with self._lock:
            rows = dict.fromkeys(event.row for event in reversed(self.events.briefly) if event.row is not None)
        latest = np.fromiter(rows, int)
        return latest[self.labels[latest] != NONE]

    def seen(self, row: int) -> SeenRegion:
        contents = self._snapshot.contents
        image = contents.images[contents.image_of[row]].name
        return SeenRegion(image=image, region_id=contents.ids[row], region=self._matcher.describe(row))

    def seen_image(self, image: int) -> SeenRegion:
        """For a box that is drawn on it."""
        name = self._snapshot.contents.images[image].name
        return SeenRegion(image=name, region_id="", region=self._matcher.describe_image(image))

    def fits(self, decision: Decision) -> bool:
        """Whether a saved decision has found its region, or a drawn box its image."""
        if decision.action in ("add", "erase"):
            return self._matcher.image(decision) is not None
        return self.events.by_id[decision.id].row is not None

    def place_of(self, name: str, description: str | None = None) -> int | None:
        """In `classes`. The description tells apart classes of one name."""
        places = self._named.get(plain(name), [])
        if len(places) > 1:
            places = [place for place in places if self.classes[place].description == description] or places
            places = [place for place in places if self.classes[place].name == name] or places
        return places[0] if places else None

    def decide(self, choices: Sequence[Choice], author: str) -> list[Decision]:
        """All are saved, or none."""
        with self._lock, self._log.lock:
            self.catch_up()
            made = [self._decision(choice, author) for choice in choices]
            self._save(made)
        return made

    def decide_each(self, choices: Sequence[Choice], author: str) -> list[Decision | ConflictError]:
        """As `decide`, but a conflict holds back only its own choice."""
        outcomes: list[Decision | ConflictError] = []
        with self._lock, self._log.lock:
            self.catch_up()
            for choice in choices:
                try:
                    outcomes.append(self._decision(choice, author))
                except ConflictError as conflict:
                    outcomes.append(conflict)
            self._save([made for made in outcomes if isinstance(made, Decision)])
        return outcomes

    def undo(self, author: str, ids: Sequence[str] | None = None) -> list[Decision]:
        """Take back these decisions of the author's, or else their last one. Nobody else's is touched."""
        with self._lock, self._log.lock:
            self.catch_up()
            known = self.events.by_id
            events = reversed(self.events.briefly) if ids is None else (known[id] for id in ids if id in known)
            own = (event for event in events if event.author == author and event.action != "undo")
            standing = (event for event in own if event.id not in self._undone)
            taken = list(map(self.events.decision, islice(standing, 1 if ids is None else None)))
            self._save(
                [
                    Decision(image=made.image, region_id=made.region_id, action="undo", author=author, based_on=made.id)
                    for made in taken
                ]
            )
        return taken

    def stranded(self) -> list[tuple[Decision, str]]:
        """The decisions that are kept but not applied, each with the reason."""
        with self._lock:
            unmatched = (event for event in self._unmatched if event.id not in self._undone)
            events = [event for event in (*unmatched, *self._overruled.values()) if event.action != "skip"]
            self._strays = {event: self._strays.get(event) or self._stray(event) for event in sorted(events)}
            last = {
                (made.image, str(made.region_id), made.region.geometry) if event.row is None else event.row: (made, why)
                for event, (made, why) in self._strays.items()
            }
            return [*(pair for pair in last.values() if pair[1]), *self.boxes.stranded]

    def problems(self) -> list[str]:
        lines = [
            f"line {number} of {LOG} is not a decision, and is left out" for number in self._log.bookmark.unreadable
        ]
        for made, reason in self.stranded():
            place = made.image if made.action == "add" else f"{made.image}, region {made.region_id}"
            what = made.said if made.action in OF_BOXES else f"the decision {made.said}"
            lines.append(f"{place}: {what} is not applied, since {reason}")
        return lines

    def describe(self, row: int) -> dict[str, Any] | None:
        """The `review` of a result line."""
        if not (made := self.standing(row)):
            return None
        listed = len(self._snapshot.settings.vocabulary or ())
        category = int(self.labels[row]) if 0 <= self.labels[row] < listed else None
        return {
            "action": made.action,
            "label": made.label,
            "category": category,
            "time": made.time,
            "author": made.author,
        }

    def _stray(self, event: Event) -> tuple[Decision, str]:
        """There is no reason to give for a region that was to be removed, and is gone."""
        made = self.events.decision(event)
        if event.row is not None:
            return made, f"the dataset now says {self._snapshot.contents.given_name(event.row)!r}"
        if made.action == "remove" and self._matcher.is_gone(made):
            return made, ""
        left_out = sum(self._snapshot.contents.left_out.values())
        return made, f"it fits no region{f' of this run, which leaves out {left_out:,}' if left_out else ''}"

    def _open_log(self) -> None:
        self._matcher = Matcher(self._snapshot)
        self.events = Events(self._snapshot, self._log, self._matcher)
        self._replay()

    def _replay(self) -> None:
        self._undone: set[str | None] = set()
        self._history: dict[int, list[Event]] = {}
        self._unmatched: list[Event] = []
        self._overruled: dict[int, Event] = {}
        self._strays = {}
        labels, boxes = np.full(len(self._snapshot), NONE), Boxes(self._snapshot, self.events, self._matcher)
        self._apply(self.events.briefly, labels, boxes)
        self.boxes = boxes
        self.labels = labels
        """For each region a place in `classes`, NONE, SKIPPED or REMOVED."""

    def _save(self, decisions: Sequence[Decision]) -> None:
        if self._snapshot.settings.is_experiment:
            raise InputError(f"{self._snapshot.folder} is an evaluation: review takes a run of `label` or `audit`")
        if new := [decision for decision in decisions if decision.id not in self.events.by_id]:
            self._log.append(new)
            self.catch_up()

    def _last(self, row: int) -> Event | None:
        history = [made for made in self._history.get(row, ()) if made.id not in self._undone]
        return next((made for made in reversed(history) if made.action != "skip"), history[-1] if history else None)

    def _decision(self, choice: Choice, author: str) -> Decision:
        if choice.id in self.events.by_id:
            return self.events.decision(self.events.by_id[choice.id])
        region = choice.region
        seen, row = (region, None) if isinstance(region, SeenRegion) else (self.seen(region), region)
        label = self._category(choice.label, row) if choice.action in ("accept", "change", "add") else None
        made = Decision(
            **({"id": choice.id} if choice.id else {}),
            **dict(seen),
            action=choice.action,
            label=label and label.name,
            description=label.description if label and len(self._named.get(plain(label.name), ())) > 1 else None,
            author=author,
        )
        if made.action == "erase":
            return made.model_copy(update={"based_on": choice.based_on})
        if made.action in OF_BOXES:
            self._give_box(made, choice.to_xyxy)
        if made.action == "add" or (row := self._matcher.find(made) if row is None else row) is None:
            return made
        if made.action == "move":
            if (moved := self.boxes.last_moves.get(row)) and choice.based_on not in (ANY, moved.id):
                raise ConflictError(row, moved)
            made.based_on = moved.id if moved else None
        elif standing := self.standing(row):
            agrees = (standing.label, standing.description) == (made.label, made.description)
            if not (agrees or choice.based_on in (ANY, standing.id) or "skip" in (standing.action, made.action)):
                raise ConflictError(row, standing)
            made.based_on = standing.id
        return made

    def _give_box(self, made: Decision, box_xyxy: Sequence[float] | None) -> None:
        if not (size_wh := made.region.size_wh):
            raise InputError(f"the image {made.image} cannot be read, so no box can be placed on it")
        try:
            x1, y1, x2, y2 = np.clip(np.array(box_xyxy, float), 0, size_wh * 2).round(2).tolist()
        except ValueError, TypeError:
            raise InputError("a box is four numbers: x1, y1, x2 and y2") from None
        if not (x2 - x1 >= 1 and y2 - y1 >= 1):
            raise InputError(
                f"a box is x1, y1, x2 and y2, and must cover a pixel of the {size_wh[0]}x{size_wh[1]} image"
            )
        made.to_xyxy = x1, y1, x2, y2
        if (image := self._matcher.image(made)) is not None:
            made.beside = [self._snapshot.contents.geometries[row] for row in self._matcher.newcomers(made, image)]

    def _category(self, label: int | str | Category | None, row: int | None) -> Category:
        if label is None:
            raise InputError("this region has no answer to accept")
        if isinstance(label, Category):
            return label if (place := self.place_of(label.name, label.description)) is None else self.classes[place]
        if not isinstance(label, str):
            if not 0 <= label < len(self.classes):
                raise InputError(f"the run has no class number {label}")
            return self.classes[label]
        try:
            category = Category(name=label)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        places = self._named.get(plain(category.name), [])
        places = [place for place in places if self.classes[place].name == category.name] or places
        places = [place for place in places if row is not None and place == self._snapshot.given[row]] or places
        if len(places) > 1:
            raise InputError(f"several classes are named {category.name!r}: choose one by its number")
        return self.classes[places[0]] if places else category

    def _apply(self, events: Sequence[Event], labels: np.ndarray, boxes: Boxes) -> None:
        label = cache(self._label)
        for event in events:
            if event.action in OF_BOXES:
                boxes.take(event, label(event.action, event.label, event.description))
                continue
            if event.action == "undo":
                self._undone.add(event.undoes)
            else:
                (self._unmatched if event.row is None else self._history.setdefault(event.row, [])).append(event)
            if (row := event.row) is None:
                continue
            self._overruled.pop(row, None)
            if (last := self._last(row) if event.action in ("undo", "skip") else event) and last.overruled:
                self._overruled[row], last = last, None
            labels[row] = label(last.action, last.label, last.description) if last else NONE
        if events:
            boxes.settle(self._undone)

    def _label(self, action: Action, name: str | None, description: str | None) -> int:
        if name is None:
            return REMOVED if action == "remove" else SKIPPED
        place = self.place_of(name, description)
        return self._add_class(Category(name=name)) if place is None else place

    def _add_class(self, category: Category) -> int:
        self._named.setdefault(plain(category.name), []).append(len(self.classes))
        self.classes.append(category)
        return len(self.classes) - 1
