"""The decisions that stand for today's regions, and making new ones. Several people and processes may share a run."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from reground.runs.contents import NONE
from reground.runs.decisions import LOG, Action, Decision, DecisionLog
from reground.runs.matching import Matcher
from reground.runs.snapshot import Snapshot
from reground_core.errors import InputError, explain
from reground_core.vocabulary import Category, plain

UNLABELLED = "unlabelled"
"""The class that an export gives a region with no label."""
SKIPPED, REMOVED = -2, -3
"""In `Reviews.labels`, beside NONE for an open region."""
ANY = "any"


class ConflictError(InputError):
    """Somebody has decided the region since the state that this decision was based on."""

    status = 409

    def __init__(self, row: int, standing: Decision) -> None:
        said = repr(standing.label) if standing.label else "not an object"
        super().__init__(f"{standing.author or 'somebody'} has decided this region meanwhile: {said}")
        self.row, self.standing = row, standing


@dataclass(frozen=True)
class Choice:
    """What a person says of a region."""

    row: int
    action: Action
    label: int | str | None = None
    """A place in `Reviews.classes`, or a name. A name that is not among them becomes a class."""
    based_on: str | None = ANY
    """The id of the decision that the person saw standing, or None if they saw none."""
    id: str | None = None
    """With an id of its own, a choice may be sent twice."""


class Reviews:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._matcher, self._log = snapshot, Matcher(snapshot), DecisionLog(snapshot.folder)
        self._lock = threading.RLock()
        vocabulary = snapshot.settings.vocabulary
        self.classes: list[Category] = []
        """The run's classes, and then those that decisions have added."""
        self._named: dict[str, list[int]] = {}
        for category in vocabulary.categories if vocabulary else ():
            self._add_class(category)
        self.labels = np.full(len(snapshot), NONE)
        """For each region a place in `classes`, NONE, SKIPPED or REMOVED."""
        self.events: list[tuple[int | None, Decision]] = []
        """The whole log, each line with its region's row, or None if it fits none."""
        self._places: dict[str, int] = {}
        self._undone: set[str] = set()
        self._history: dict[int, list[Decision]] = {}
        self.catch_up()

    def catch_up(self) -> None:
        """Take in what others have decided."""
        with self._lock:
            for decision in self._log.read():
                if decision.id not in self._places:
                    self._apply(decision)

    def standing(self, row: int) -> Decision | None:
        """The region's last decision. A skip displaces no label, and a label that the dataset has changed wins."""
        history = [made for made in self._history.get(row, ()) if made.id not in self._undone]
        last = next((made for made in reversed(history) if made.action != "skip"), history[-1] if history else None)
        return last if last and not self._is_overruled(row, last) else None

    def decide(self, choices: Sequence[Choice], author: str) -> list[Decision]:
        """All are saved, or none."""
        if self._snapshot.settings.is_experiment:
            raise InputError(f"{self._snapshot.folder} is an evaluation: review takes a run of `label` or `audit`")
        with self._lock, self._log.lock:
            self.catch_up()
            made = [self._decision(choice, author) for choice in choices]
            self._log.append([decision for decision in made if decision.id not in self._places])
            self.catch_up()
        return made

    def undo(self, author: str, ids: Sequence[str] | None = None) -> list[Decision]:
        """Take back these decisions of the author's, or else their last one. Nobody else's is touched."""
        with self._lock, self._log.lock:
            self.catch_up()
            events = reversed(self.events) if ids is None else (self.events[at] for at in self._places_of(ids))
            own = (made for _, made in events if made.author == author and made.action != "undo")
            taken = [made for made in own if made.id not in self._undone][: 1 if ids is None else None]
            self._log.append(
                [
                    Decision(image=made.image, region_id=made.region_id, action="undo", author=author, based_on=made.id)
                    for made in taken
                ]
            )
            self.catch_up()
        return taken

    def stranded(self) -> list[tuple[Decision, str]]:
        """The decisions that are kept but not applied, each with the reason."""
        last: dict[Any, tuple[int | None, Decision]] = {}
        for row, made in self.events:
            if made.action not in ("undo", "skip") and made.id not in self._undone:
                last[(made.image, str(made.region_id), made.region.geometry) if row is None else row] = row, made
        contents = self._snapshot.contents
        return [
            (made, "it fits no region" if row is None else f"the dataset now says {contents.given_name(row)!r}")
            for row, made in last.values()
            if row is None or self._is_overruled(row, made)
        ]

    def problems(self) -> list[str]:
        lines = [f"line {number} of {LOG} is not a decision, and is left out" for number in self._log.unreadable]
        for made, reason in self.stranded():
            said = repr(made.label) if made.label else "not an object"
            lines.append(f"{made.image}, region {made.region_id}: the decision {said} is not applied, since {reason}")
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

    def _places_of(self, ids: Sequence[str]) -> list[int]:
        return [self._places[id] for id in ids if id in self._places]

    def _decision(self, choice: Choice, author: str) -> Decision:
        if choice.id in self._places:
            return self.events[self._places[choice.id]][1]
        row, contents, standing = choice.row, self._snapshot.contents, self.standing(choice.row)
        label = self._category(choice.label, row) if choice.action in ("accept", "change") else None
        if standing and standing.action != "skip" and choice.action != "skip":
            agrees = standing.label == (label and label.name)
            if choice.based_on not in (ANY, standing.id) and not agrees:
                raise ConflictError(row, standing)
        return Decision(
            **({"id": choice.id} if choice.id else {}),
            image=contents.images[contents.image_of[row]].name,
            region_id=contents.ids[row],
            action=choice.action,
            label=label and label.name,
            description=label.description if label and len(self._named.get(plain(label.name), ())) > 1 else None,
            author=author,
            based_on=standing and standing.id,
            region=self._matcher.describe(row),
        )

    def _category(self, label: int | str | None, row: int) -> Category:
        if label is None:
            raise InputError("this region has no answer to accept")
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
        places = [int(self._snapshot.given[row])] if self._snapshot.given[row] in places else places
        if len(places) > 1:
            raise InputError(f"several classes are named {category.name!r}: choose one by its number")
        return self.classes[places[0]] if places else category

    def _apply(self, decision: Decision) -> None:
        if decision.action == "undo":
            self._undone.update([decision.based_on] if decision.based_on in self._places else [])
            row = self.events[self._places[decision.based_on]][0] if decision.based_on in self._places else None
        elif (row := self._matcher.find(decision)) is not None:
            self._history.setdefault(row, []).append(decision)
        self._places[decision.id] = len(self.events)
        self.events.append((row, decision))
        if row is not None:
            self.labels[row] = self._label(self.standing(row))

    def _label(self, decision: Decision | None) -> int:
        if decision is None or decision.label is None:
            return NONE if decision is None else REMOVED if decision.action == "remove" else SKIPPED
        places = self._named.get(plain(decision.label), [])
        if len(places) > 1:
            places = [place for place in places if self.classes[place].description == decision.description] or places
            places = [place for place in places if self.classes[place].name == decision.label] or places
        return places[0] if places else self._add_class(Category(name=decision.label))

    def _add_class(self, category: Category) -> int:
        self._named.setdefault(plain(category.name), []).append(len(self.classes))
        self.classes.append(category)
        return len(self.classes) - 1

    def _is_overruled(self, row: int, decision: Decision) -> bool:
        now = self._snapshot.contents.given_name(row)
        if now is None or now == decision.region.given:
            return False
        return plain(now) not in (UNLABELLED, plain(decision.region.given or ""), plain(decision.label or ""))
