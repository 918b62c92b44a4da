"""One run under review. A request names a region by its number, and never a path."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from reground.results import Status
from reground.runs import Run
from reground.runs.contents import NONE
from reground.runs.decisions import default_author
from reground.runs.index import STATUSES
from reground.runs.records import RegionRecord
from reground.runs.reviews import SKIPPED
from reground.runs.reviews import Choice as Made
from reground.runs.settings import short_hash
from reground_core.datasets.discovery import FORMATS
from reground_core.errors import InputError

NUMBER_KEYS = 9


class Choice(BaseModel):
    """What a person says of a region. `category` and `label` matter only in a `change`."""

    action: Literal["accept", "keep", "change", "skip"]
    category: int | None = None
    label: str | None = None


class Filter(BaseModel):
    show: Literal["open", "skipped", "decided", "all"] = "open"
    answer: Status | Literal["any", "differs"] = "any"
    category: int | None = Field(None, ge=0, lt=2**31, description="As the given or the suggested class")
    after: int | None = Field(None, ge=0, lt=2**53, description="The page starts after this region")
    before: int | None = Field(None, ge=0, lt=2**53, description="The page ends before this region")
    limit: int = Field(24, ge=1, le=200)


class Review:
    def __init__(self, folder: Path, dataset: Path | None = None, images: Path | None = None) -> None:
        """`dataset` and `images` say where these have moved to since the run."""
        self.run = Run.open(folder, dataset, images)
        if self.run.settings.is_experiment:
            raise InputError(f"{folder} is an evaluation: review takes a run of `label` or `audit`")
        # A decision that a browser still holds must never reach another run served at the same address.
        self.key = short_hash(str(folder.resolve()), self.run.state.snapshot.contents.keys)
        self._moved = {"--dataset": dataset, "--images": images}

    def about(self) -> dict[str, Any]:
        settings = self.run.settings
        classes = settings.vocabulary.categories if settings.vocabulary else None
        return {
            "key": self.key,
            "kind": settings.kind,
            "calibrated": settings.calibrated,
            "title": f"{'Audit of' if settings.kind == 'audit' else 'Labels for'} {self.run.address.path.name}",
            "classes": classes and [item.model_dump(include={"name", "description"}) for item in classes],
            "export": self._export_command(),
        }

    def page(self, wanted: Filter) -> dict[str, Any]:
        state = self.run.refresh()
        snapshot, answers, labels = state.snapshot, state.answers, state.reviews.labels
        worth = np.nan_to_num(answers.doubt, nan=-1) if snapshot.settings.kind == "audit" else -answers.confidence
        order = np.argsort(np.where(answers.status == STATUSES.index("failed"), np.inf, -worth), kind="stable")
        shown = {"open": labels == NONE, "skipped": labels == SKIPPED, "decided": labels >= 0, "all": True}
        keep = snapshot.answered & shown[wanted.show]
        if wanted.answer == "differs":
            keep &= (snapshot.given != answers.label) & (answers.label != NONE)
        elif wanted.answer != "any":
            keep &= answers.status == STATUSES.index(wanted.answer)
        if wanted.category is not None:
            keep &= (snapshot.given == wanted.category) | (answers.label == wanted.category)
        matches, start = np.flatnonzero(keep[order]), 0
        if (anchor := wanted.before if wanted.after is None else wanted.after) is not None:
            rank = int(np.argmax(order == anchor))
            before, through = np.searchsorted(matches, [rank, rank + 1]).tolist()
            start = max(before - wanted.limit, 0) if wanted.after is None else through
        rows = order[matches[start : start + 2 * wanted.limit]].tolist()
        return {
            "regions": [self._card(row) for row in rows[: wanted.limit]],
            "following": [{"id": row, "image": int(snapshot.contents.image_of[row])} for row in rows[wanted.limit :]],
            "offset": start,
            "matching": len(matches),
            "finished": bool(snapshot.answered.all()),
            "counts": self._counts(),
        }

    def find(self, row: int) -> int:
        if not 0 <= row < len(self.run.state.snapshot):
            raise InputError(f"the run has no region number {row}")
        return row

    def decide(self, row: int, choice: Choice | None) -> dict[str, int]:
        """Make `choice` the one that stands, or leave the region undecided. Sending it twice does no harm."""
        state, author = self.run.state, default_author()
        record = state.answers.record(self.find(row))
        assert isinstance(record, RegionRecord)
        if choice is None:
            state.reviews.undo(author, [made.id for at, made in state.reviews.events if at == row])
        else:
            category, label = {
                "accept": (record.category, record.label),
                "keep": (record.given_category, record.given),
            }.get(choice.action, (choice.category, choice.label))
            action = "change" if choice.action == "keep" else choice.action
            state.reviews.decide([Made(row, action, label if category is None else category)], author)
        return self._counts()

    def _counts(self) -> dict[str, int]:
        state = self.run.state
        decided, skipped = int((state.reviews.labels >= 0).sum()), int((state.reviews.labels == SKIPPED).sum())
        return {"total": int(state.snapshot.answered.sum()), "decided": decided, "skipped": skipped}

    def _export_command(self) -> str:
        path = self.run.address.path
        out = f"reviewed{path.suffix}" if path.suffix in (".json", ".xml") else "reviewed"
        if not hasattr(FORMATS.get(self.run.settings.dataset.format), "write"):
            out = "reviewed.jsonl"
        moved = [text for flag, place in self._moved.items() if place for text in (flag, str(place))]
        words = ["reground", "export", str(self.run.folder), "--out", out, *moved]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def _card(self, row: int) -> dict[str, Any]:
        line, choice = self.run.state.line(row), None
        given = line["given"] and {"category": line["given_category"], "label": line["given"]}
        if made := line.get("review"):
            named = {"category": made["category"], "label": made["label"]}
            choice = {"action": "keep" if made["action"] == "change" and named == given else made["action"], **named}
        return {name: line[name] for name in ("image", "status", "confidence", "doubt", "error")} | {
            "id": row,
            # As text, since JavaScript rounds long numbers.
            "region_id": str(line["region_id"]),
            "given": given,
            "suggested": line["label"] and {"category": line["category"], "label": line["label"]},
            "alternatives": line["alternatives"][:NUMBER_KEYS],
            "decision": choice,
        }
