"""People's decisions about a run's regions: a log that only grows, so a crash loses none that was confirmed."""

import os
import threading
import time
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from reground.runs.folder import Run
from reground.runs.records import RegionRecord
from reground_core.errors import InputError, explain
from reground_core.vocabulary import Category

Key = tuple[str, str]


def key(image: str, region_id: int | str) -> Key:
    return image, str(region_id)


class Decision(BaseModel):
    """`accept` takes the model's label, and `change` any other, such as the given one that an audit doubts."""

    image: str
    region_id: int | str
    action: Literal["accept", "change", "skip", "undo"]
    label: str | None = Field(None, description="The label that the person stands by; None after a skip")
    category: int | None = Field(None, description="Its place in the run's class list, if it is there")
    time: float = Field(default_factory=time.time)


class Reviews:
    """Keep one for a run: each call reads only what has been added since the last, by any process."""

    def __init__(self, run: Run) -> None:
        self._vocabulary = run.settings.vocabulary
        self._file, self._lock_file = run.folder / "reviews.jsonl", run.folder / ".reviews.lock"
        self._lock, self._offset = threading.RLock(), 0
        self._history: dict[Key, list[Decision]] = {}

    def decisions(self) -> dict[Key, Decision]:
        """The one that stands for each region, by `key`."""
        with self._lock:
            self._catch_up()
            return {place: history[-1] for place, history in self._history.items()}

    def accept(self, image: str, region: RegionRecord) -> Decision:
        if region.label is None:
            raise InputError("this region has no answer to accept")
        return self._add(image, region.region_id, "accept", region.label, region.category)

    def change(self, image: str, region: RegionRecord, to: int | str) -> Decision:
        """To a class's index, or to a name. A name that is not among the run's classes makes a new class."""
        classes = self._vocabulary.categories if self._vocabulary else ()
        if isinstance(to, int):
            if not 0 <= to < len(classes):
                raise InputError(f"the run has no class number {to}")
            return self._add(image, region.region_id, "change", classes[to].name, to)
        try:
            name = Category(name=to).name
        except ValidationError as error:
            raise InputError(explain(error)) from None
        places = [index for index, category in enumerate(classes) if category.name == name]
        places = [region.given_category] if region.given_category in places else places
        if len(places) > 1:
            raise InputError(f"several classes are named {name!r}: choose one by its number")
        return self._add(image, region.region_id, "change", name, places[0] if places else None)

    def skip(self, image: str, region: RegionRecord) -> Decision:
        return self._add(image, region.region_id, "skip")

    def undo(self, place: Key | None = None) -> Decision | None:
        """Take back a region's last decision, or else the run's, and return it. The one before it stands again."""
        with self._lock:
            standing = self.decisions()
            last = standing.get(place) if place else max(standing.values(), key=lambda made: made.time, default=None)
            if last:
                self._add(last.image, last.region_id, "undo")
            return last

    def _add(
        self, image: str, region_id: int | str, action: str, label: str | None = None, category: int | None = None
    ) -> Decision:
        decision = Decision(image=image, region_id=region_id, action=action, label=label, category=category)
        with FileLock(self._lock_file), self._file.open("a+b") as file:
            # A power cut may have left half a line.
            file.seek(max(file.tell() - 1, 0))
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(start + decision.model_dump_json(exclude_none=True).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return decision

    def _catch_up(self) -> None:
        if not self._file.exists():
            return
        with self._file.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                try:
                    decision = Decision.model_validate_json(line)
                except ValidationError:
                    continue
                place = key(decision.image, decision.region_id)
                history = self._history.pop(place, [])
                if history := history[:-1] if decision.action == "undo" else [*history, decision]:
                    self._history[place] = history
