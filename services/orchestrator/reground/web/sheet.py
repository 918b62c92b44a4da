"""The order of a review: a row of five numbers a region, from which any page of any filter is cut."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from reground.results import Status
from reground.runs import Decision, ImageResult, Run
from reground.runs.reviews import Key, key
from reground.runs.table import NONE, Table

# A region's number is its image's index times this, plus its place in the image. No restart or resume changes it.
PLACES = 1_000_000
STATUSES = ("verified", "unsure", "no_match", "failed")
ROW = np.dtype([("number", "i8"), ("doubt", "f8"), ("given", "i4"), ("answer", "i4"), ("status", "i1")])


class Filter(BaseModel):
    show: Literal["open", "skipped", "decided", "all"] = "open"
    answer: Status | Literal["any", "differs"] = "any"
    category: int | None = Field(None, ge=0, lt=2**31, description="As the given or the suggested class")
    after: int | None = Field(None, ge=0, lt=2**53, description="The page starts after this region")
    before: int | None = Field(None, ge=0, lt=2**53, description="The page ends before this region")
    limit: int = Field(24, ge=1, le=200)


class Sheet:
    """It follows a run that is still going, and reads each result once."""

    def __init__(self, run: Run) -> None:
        self._run, self._lock = run, threading.Lock()
        self._clear()

    def __len__(self) -> int:
        return len(self._rows)

    def refresh(self) -> bool:
        """Take in new results, and say whether the run is complete."""
        with self._lock:
            finished = set(range(self._run.settings.images)).difference(self._run.pending())
            if self._read and (new := finished - self._read):
                self._add(filter(None, map(self._run.result, new)))
            progress = self._run.progress()
            failed = int((self._rows["status"] == STATUSES.index("failed")).sum())
            # A resume does failed images again, and what was read of those is then out of date.
            if not self._read or (progress.images_done <= len(self._read) and progress.failed != failed):
                self._clear()
                self._add(self._run.results())
            return len(self._read) == self._run.settings.images

    def cut(self, wanted: Filter, decisions: Mapping[Key, Decision]) -> tuple[list[int], int, int]:
        """The numbers on a page and on the one after it, how many matches come before them, and how many in all."""
        with self._lock:
            rows, numbers = self._rows, self._numbers
        skipped, decided = (
            np.isin(rows["number"], [numbers.get(at, -1) for at, made in decisions.items() if made.action in actions])
            for actions in (("skip",), ("accept", "change"))
        )
        shown = {"open": ~(skipped | decided), "skipped": skipped, "decided": decided, "all": np.ones_like(decided)}
        keep = shown[wanted.show]
        if wanted.answer == "differs":
            keep &= (rows["given"] != rows["answer"]) & (rows["answer"] != NONE)
        elif wanted.answer != "any":
            keep &= rows["status"] == STATUSES.index(wanted.answer)
        if wanted.category is not None:
            keep &= (rows["given"] == wanted.category) | (rows["answer"] == wanted.category)
        matches, start = np.flatnonzero(keep), 0
        # The region that a page goes by may have left the filter since, so it is sought among all rows.
        if (anchor := wanted.before if wanted.after is None else wanted.after) is not None:
            rank = int(np.argmax(rows["number"] == anchor)) if len(rows) else 0
            before, through = np.searchsorted(matches, [rank, rank + 1]).tolist()
            start = max(before - wanted.limit, 0) if wanted.after is None else through
        return rows["number"][matches[start : start + 2 * wanted.limit]].tolist(), start, len(matches)

    def _clear(self) -> None:
        self._rows = np.zeros(0, ROW)
        self._numbers: dict[Key, int] = {}
        self._read: set[int] = set()

    def _add(self, results: Iterable[ImageResult]) -> None:
        numbers: dict[Key, int] = {}
        statuses, read = [], []

        def noted() -> Iterator[ImageResult]:
            for result in results:
                read.append(result.index)
                for number, record in enumerate(result.regions, result.index * PLACES):
                    numbers[key(result.image, record.region_id)] = number
                    statuses.append(STATUSES.index(record.status))
                yield result

        table = Table.of(self._run.settings, noted())
        rows = np.zeros(len(table), ROW)
        rows["number"], rows["status"] = list(numbers.values()), statuses
        rows["given"], rows["answer"] = table["given"], table["answer"]
        rows["doubt"] = table["doubt"] if self._run.settings.kind == "audit" else -table["confidence"]
        # NaN sorts last: most failures have no picture to judge.
        rows["doubt"][rows["status"] == STATUSES.index("failed")] = np.nan
        rows = np.concatenate([self._rows, rows])
        self._rows = rows[np.lexsort((rows["number"], -rows["doubt"]))]
        self._numbers.update(numbers)
        self._read.update(read)
