"""One run under review. A request names a region by its number, and never a path."""

import hashlib
import os
import shlex
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from reground.runs import Decision, ImageResult, RegionRecord, Reviews, Run, reopen
from reground.runs.reviews import Key, key
from reground.web.sheet import PLACES, Filter, Sheet
from reground_core.datasets.discovery import FORMATS
from reground_core.errors import InputError

NUMBER_KEYS = 9


class Choice(BaseModel):
    """What a person says of a region. `category` and `label` matter only in a `change`."""

    action: Literal["accept", "keep", "change", "skip"]
    category: int | None = None
    label: str | None = None


class Review:
    def __init__(self, folder: Path, dataset: Path | None = None, images: Path | None = None) -> None:
        """`dataset` and `images` say where these have moved to since the run."""
        self.run = Run.open(folder)
        if self.run.settings.kind == "evaluate":
            raise InputError(f"{folder} is an evaluation: review takes a run of `label` or `audit`")
        self.source = reopen(self.run, dataset, images)
        self.reviews, self.sheet = Reviews(self.run), Sheet(self.run)
        # A decision that a browser still holds must never reach another run served at the same address.
        self.key = hashlib.sha256(repr((folder.resolve(), self.run.settings.facts())).encode()).hexdigest()[:16]
        self._moved = {"--dataset": dataset, "--images": images}
        self._deciding = threading.Lock()

    def about(self) -> dict[str, Any]:
        settings = self.run.settings
        classes = settings.vocabulary.categories if settings.vocabulary else None
        return {
            "key": self.key,
            "kind": settings.kind,
            "calibrated": settings.calibrated,
            "title": f"{'Audit of' if settings.kind == 'audit' else 'Labels for'} {self.source.dataset.path.name}",
            "classes": classes and [item.model_dump(include={"name", "description"}) for item in classes],
            "export": self._export_command(),
        }

    def page(self, wanted: Filter) -> dict[str, Any]:
        finished, decisions = self.sheet.refresh(), self.reviews.decisions()
        numbers, offset, matching = self.sheet.cut(wanted, decisions)
        shown, following = numbers[: wanted.limit], numbers[wanted.limit :]
        results = {index: self.run.result(index) for index in {number // PLACES for number in shown}}
        return {
            "regions": [_card(number, result, decisions) for number in shown if (result := results[number // PLACES])],
            "following": [{"id": number, "image": number // PLACES} for number in following],
            "offset": offset,
            "matching": matching,
            "finished": finished,
            "counts": self._counts(decisions),
        }

    def find(self, number: int) -> tuple[ImageResult, int]:
        """A region's image, and its place there."""
        index, place = divmod(number, PLACES)
        result = self.run.result(index) if 0 <= index < self.run.settings.images else None
        if result is None or place >= len(result.regions):
            raise InputError(f"the run has no region number {number}")
        return result, place

    def decide(self, number: int, choice: Choice | None) -> dict[str, int]:
        """Make `choice` the one that stands, or leave the region undecided. Sending it twice does no harm."""
        result, place = self.find(number)
        image, record = result.image, result.regions[place]
        with self._deciding:
            if choice is None:
                while self.reviews.undo(key(image, record.region_id)):
                    pass
            elif choice.action == "accept":
                self.reviews.accept(image, record)
            elif choice.action == "skip":
                self.reviews.skip(image, record)
            else:
                category, label = _given(record) if choice.action == "keep" else (choice.category, choice.label)
                self.reviews.change(image, record, label or "" if category is None else category)
        return self._counts(self.reviews.decisions())

    def _counts(self, decisions: Mapping[Key, Decision]) -> dict[str, int]:
        skipped = sum(made.action == "skip" for made in decisions.values())
        return {"total": len(self.sheet), "decided": len(decisions) - skipped, "skipped": skipped}

    def _export_command(self) -> str:
        dataset = self.source.dataset
        out = f"reviewed{dataset.path.suffix}" if list(dataset.files) == [dataset.path] else "reviewed"
        if not hasattr(FORMATS.get(dataset.format), "write"):
            out = "reviewed.jsonl"
        moved = [text for flag, place in self._moved.items() if place for text in (flag, str(place))]
        words = ["reground", "export", str(self.run.folder), "--out", out, *moved]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _given(record: RegionRecord) -> tuple[int | None, str | None]:
    return record.given_category, record.given


def _card(number: int, result: ImageResult, decisions: Mapping[Key, Decision]) -> dict[str, Any]:
    record = result.regions[number % PLACES]
    made, choice = decisions.get(key(result.image, record.region_id)), None
    if made:
        kept = made.action == "change" and (made.category, made.label) == _given(record)
        choice = Choice(action="keep" if kept else made.action, category=made.category, label=made.label)
    return record.model_dump(include={"status", "confidence", "doubt", "error"}) | {
        "id": number,
        "image": result.image,
        # As text, since JavaScript rounds long numbers.
        "region_id": str(record.region_id),
        "given": record.given and {"category": record.given_category, "label": record.given},
        "suggested": record.label and {"category": record.category, "label": record.label},
        "alternatives": record.alternatives[:NUMBER_KEYS],
        "decision": choice,
    }
