"""The batches of a run's precision proof, in `checks/`. Each file is written once."""

from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, Field

from reground.learning.precision import Outcome, Tally
from reground.learning.proof import GONE, Batch, Proof
from reground.runs.folder import load, names_in
from reground.runs.reviews import Reviews
from reground.runs.settings import short_hash
from reground.runs.snapshot import Snapshot
from reground_core.files import write_atomically

LOST_CLASS = -9
REMEDY = "delete the folder that holds it, and review again"


class BatchFile(BaseModel):
    keys: list[str] = Field(description="The regions, in the order of the check")
    twins: list[int] = Field(description="For each, how many earlier regions of the dataset have the same key")
    answers: list[int] = Field(description="Places in `classes`")
    classes: list[tuple[str, str | None]] = Field(description="Names and descriptions")
    failures: int
    decisions: int


class ProofFile(BaseModel):
    wrong: int
    left: int


class Checks:
    def __init__(self, snapshot: Snapshot, reviews: Reviews) -> None:
        self._snapshot, self._reviews, self._folder = snapshot, reviews, snapshot.folder / "checks"
        self._batches: list[Batch] = []
        self._names: set[str] = set()

    def are_behind(self) -> bool:
        return set(names_in(self._folder)) != self._names

    def proof(self, answers: np.ndarray, decided: np.ndarray) -> Proof:
        """With the batches that any process has drawn. A proof that is new is recorded."""
        names = self._names = set(names_in(self._folder))
        while (name := f"{len(self._batches)}.json") in names:
            self._batches.append(self._batch(load(self._folder / name, BatchFile, REMEDY)))
        for number, batch in enumerate(self._batches):
            if not batch.proved_at and (name := f"{number}.proved.json") in names:
                batch.proved_at = Tally(**dict(load(self._folder / name, ProofFile, REMEDY)))
        proof = Proof([*self._batches], answers, decided, self._snapshot.settings.precision)
        if self._batches and proof.verdicts[-1].proved and not self._batches[-1].proved_at:
            tally = proof.verdicts[-1].tally
            self._write(f"{len(self._batches) - 1}.proved.json", ProofFile(wrong=tally.wrong, left=tally.left))
        return proof

    def add(self, batch: Batch) -> None:
        """Of two processes that draw the next batch at once, the first stands."""
        keys, rows = self._snapshot.contents.keys, batch.rows.tolist()
        stored = BatchFile(
            keys=[keys[row] for row in rows],
            twins=[self._twins[row] for row in rows],
            answers=batch.classes.tolist(),
            classes=[(category.name, category.description) for category in self._reviews.classes],
            failures=batch.failures,
            decisions=batch.decisions,
        )
        self._write(f"{len(self._batches)}.json", stored)

    def _write(self, name: str, content: BaseModel) -> None:
        # A folder that cannot be written is read all the same.
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            with FileLock(self._folder / ".lock"):
                if not (self._folder / name).exists():
                    write_atomically(self._folder / name, content.model_dump_json())

    @cached_property
    def _twins(self) -> list[int]:
        seen, earlier = Counter[str](), []
        for key in self._snapshot.contents.keys:
            earlier.append(seen[key])
            seen[key] += 1
        return earlier

    def _batch(self, stored: BatchFile) -> Batch:
        regions = zip(self._snapshot.contents.keys, self._twins, strict=True)
        row_of = {region: row for row, region in enumerate(regions)}
        rows = np.array([row_of.get(region, GONE) for region in zip(stored.keys, stored.twins, strict=True)])
        self._reviews.catch_up()
        now = list(enumerate(self._reviews.classes))
        by_name, exactly = {one.name: at for at, one in now}, {(one.name, one.description): at for at, one in now}
        places = np.array([exactly.get(one, by_name.get(one[0], LOST_CLASS)) for one in stored.classes])
        batch = Batch(rows, places[stored.answers], stored.failures, stored.decisions)

        if (rows != GONE).all():
            return batch
        # A check counts for ever, or deleting the regions that were wrong would prove anything.
        log = [made for _, made in self._reviews.events]
        undone = {made.based_on for made in log if made.action == "undo"}
        standing = (made for made in log if made.action != "undo" and made.id not in undone)
        said = {short_hash(made.region.picture, made.region.geometry): made.label for made in standing}
        for place in np.flatnonzero(rows == GONE).tolist():
            if (key := stored.keys[place]) in said:
                right = said[key] == stored.classes[stored.answers[place]][0]
                batch.of_gone[place] = Outcome.RIGHT if right else Outcome.WRONG
        return batch
