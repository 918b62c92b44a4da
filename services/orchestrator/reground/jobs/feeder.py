"""The orchestrator's part in a job: keeping a few of its pending images in the queue, whatever became of the last."""

import asyncio
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reground.jobs.metrics import JOBS, WORKERS
from reground.jobs.queue import Queue
from reground.jobs.status import ACTIVE
from reground.jobs.store import JobStore
from reground.runs.work import Stage
from reground_core.errors import InputError
from reground_core.settings import Settings

FEED_SECONDS = 0.25
# For the jobs that another orchestrator accepted, and may not live to finish.
SCAN_SECONDS = 30
JOBS_AT_ONCE = 4


@dataclass
class _Cursor:
    folder: Path
    stage: Stage
    later: Iterator[int] = field(default_factory=lambda: iter(()))
    offered: list[int] = field(default_factory=list)

    def advance(self, slots: int) -> list[int]:
        """Enough tasks that no slot falls idle before the next call, and so few that jobs take turns."""
        unfinished = [task for task in self.offered if not self.stage.is_done(self.folder, task)]
        room = 2 * (slots + len(self.offered) - len(unfinished)) - len(unfinished)
        self.offered = [*unfinished, *itertools.islice(self.later, max(room, 0))]
        if not self.offered:
            self.later = iter(self.stage.pending(self.folder))
            self.offered = list(itertools.islice(self.later, room))
        return self.offered


class Feeder:
    def __init__(self, settings: Settings, queue: Queue) -> None:
        self._store, self._queue, self._images_per_worker = JobStore(settings.runs_dir), queue, settings.worker_images
        self._active: list[str] = []
        self._arrived: list[str] = []
        self._cursors: dict[str, _Cursor] = {}
        # A server whose jobs are off leaves alone those of another in the same folder.
        self._next_scan = 0.0 if settings.data_dir else math.inf

    @property
    def load(self) -> int:
        return len({*self._active, *self._arrived})

    def watch(self, id: str) -> None:
        self._arrived.append(id)

    async def feed(self) -> None:
        if time.monotonic() >= self._next_scan:
            stored = await asyncio.to_thread(self._store.all)
            self._active = [job.id for job in stored if job.state in ACTIVE]
            self._cursors = {id: cursor for id, cursor in self._cursors.items() if id in self._active[:JOBS_AT_ONCE]}
            self._next_scan = time.monotonic() + SCAN_SECONDS
        self._active, self._arrived = list(dict.fromkeys(self._active + self._arrived)), []
        workers = await self._queue.workers()
        for id in self._active[:JOBS_AT_ONCE]:
            if steps := await asyncio.to_thread(self._steps, id, max(workers, 1) * self._images_per_worker):
                await self._queue.offer(id, steps)
            else:
                self._active.remove(id)
        WORKERS.set(workers)
        JOBS.set(self.load)

    def _steps(self, id: str, slots: int) -> Sequence[int | None]:
        """Nothing once the job is over. The step with no task starts a job, begins its next stage, or ends it."""
        cursor = self._cursors.pop(id, None)
        try:
            state = self._store.read(id).state
            if state != "running":
                return [None] if state == "queued" else []
            stage = Stage.read(folder := self._store.folder(id))
            self._cursors[id] = cursor = cursor if cursor and cursor.stage == stage else _Cursor(folder, stage)
            return cursor.advance(slots) or [None]
        except InputError as error:
            with suppress(InputError):
                self._store.change(id, ACTIVE, state="failed", error=str(error))
            return []
