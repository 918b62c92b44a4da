"""A worker's part in a job. Any step may be taken twice, or be cut short at any point."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from filelock import AsyncFileLock

from reground.jobs.feeder import JOBS_AT_ONCE
from reground.jobs.metrics import count_regions
from reground.jobs.store import Job, JobStore
from reground.runs import ImageResult, Run, Runner, Source, open_source, write_summary
from reground.stack import Stack
from reground_core.errors import InputError, ModelError, UnavailableError
from reground_core.http.client import DroppedError
from reground_core.http.observe import note, reported, request_id
from reground_core.regions import Region
from reground_core.settings import Settings
from reground_core.views import BLANK

ATTEMPTS = 3
PAUSE_SECONDS = 1


def data_folder(settings: Settings) -> Path:
    if settings.data_dir is None:
        raise InputError("jobs are off: set REGROUND_DATA_DIR, on the orchestrator and the workers, to allow them")
    return settings.data_dir


@dataclass(frozen=True)
class _Yielding:
    """A service whose every call first gives way to interactive ones."""

    service: Any
    give_way: Callable[[], Awaitable[None]]

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def call(*arguments: Any) -> Any:
            await self.give_way()
            return await getattr(self.service, name)(*arguments)

        return call


@dataclass
class _Opened:
    started: float
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    source: Source | None = None
    runner: Runner | None = None


class Stepper:
    def __init__(self, stack: Stack, settings: Settings, give_way: Callable[[], Awaitable[None]]) -> None:
        services = {name: getattr(stack, name) for name in ("agent", "verifier", "mapper", "locator")}
        yielding: dict[str, Any] = {name: _Yielding(service, give_way) for name, service in services.items() if service}
        self._stack, self._settings, self._store = replace(stack, **yielding), settings, JobStore(settings.runs_dir)
        self._opened: LRUCache[str, _Opened] = LRUCache(JOBS_AT_ONCE)
        self._door, self._slots = asyncio.Lock(), asyncio.Semaphore(settings.worker_images)

    async def take(self, id: str, index: int | None) -> None:
        """Do one image; with none, start the job or end it. What is left undone, the orchestrator offers again."""
        request_id.set(id if index is None else f"{id}:{index}")
        try:
            job = self._store.read(id)
        except InputError as error:
            return note("is REGROUND_RUNS_DIR the orchestrator's?", logging.WARNING, cause=str(error))
        try:
            if job.state == "running" or (job.state == "queued" and index is None):
                await (self._run_step(job) if index is None else self._image_step(job, index))
                if job.waiting:
                    await self._change(job, waiting=None)
        except (UnavailableError, OSError) as error:
            # A model service may come back with another model, which starting the run again finds out.
            if id in self._opened:
                self._opened[id].runner = None
            await asyncio.sleep(PAUSE_SECONDS)
            if not job.waiting:
                await self._change(job, waiting=str(error))
        except Exception as error:
            self._opened.pop(id, None)
            await self._change(job, state="failed", error=str(reported(error)), waiting=None)

    async def _run_step(self, job: Job) -> None:
        async with self._counted(job, "run") as exhausted:
            if not exhausted:
                await (self._start(job) if job.state == "queued" else self._finish(job))
        if exhausted:
            raise InputError(f"{ATTEMPTS} workers died while they opened or summarised the run")

    async def _image_step(self, job: Job, index: int) -> None:
        runner = await self._runner(job)
        if await asyncio.to_thread(runner.run.result, index):
            return
        async with self._counted(job, str(index)) as exhausted:
            if exhausted:
                result = await asyncio.to_thread(runner.fail, index, f"it ended a worker or model {ATTEMPTS} times")
            else:
                result = await self._do(runner, index)
        count_regions("job", result.regions)

    async def _do(self, runner: Runner, index: int) -> ImageResult:
        for _ in range(ATTEMPTS):
            try:
                return await runner.do(index)
            except (UnavailableError, ModelError, OSError):
                raise
            except Exception as error:
                cause = str(reported(error))
        await _rule_out_outage(runner)
        return await asyncio.to_thread(runner.fail, index, cause)

    async def _start(self, job: Job) -> None:
        self._opened.pop(job.id, None)
        runner = await self._runner(job)
        await asyncio.to_thread(runner.recheck)
        progress, started = await asyncio.to_thread(runner.run.progress), time.time()
        if job.id in self._opened:
            self._opened[job.id].started = started
        await self._change(job, state="running", started=started, done_before=progress.done, waiting=None)

    async def _finish(self, job: Job) -> None:
        run = await asyncio.to_thread(Run.open, self._store.folder(job.id))
        if not await asyncio.to_thread(run.pending):
            self._opened.pop(job.id, None)
            await asyncio.to_thread(write_summary, run)
            await self._change(job, state="done", waiting=None)

    async def _change(self, job: Job, **changes: Any) -> None:
        await asyncio.to_thread(self._store.change, job.id, [job.state], **changes)

    async def _runner(self, job: Job) -> Runner:
        """A dataset is opened once by each worker, and again after a resume."""
        opened = self._opened.get(job.id)
        if opened is None or opened.started != job.started:
            opened = self._opened[job.id] = _Opened(job.started)
        async with opened.lock:
            if opened.source is None:
                opened.source = await asyncio.to_thread(open_source, job.spec, data_folder(self._settings))
            if opened.runner is None:
                folder, settings = self._store.folder(job.id), self._settings.model_copy(update=dict(job.defaults))
                opened.runner = await Runner.start(folder, opened.source, replace(self._stack), settings)
            return opened.runner

    @asynccontextmanager
    async def _counted(self, job: Job, step: str) -> AsyncIterator[bool]:
        """Whether the step has used up its attempts. Only the death of a worker or a model service uses one.

        A step that has seen a death has its worker to itself, and no other such step of the job runs meanwhile, so
        that it cannot use up the attempts of its neighbours.
        """
        folder = self._store.folder(job.id)
        record = folder / f"job.attempts.{step}"
        deaths = record.stat().st_size if record.exists() else 0
        async with AsyncExitStack() as held:
            async with self._door:
                for _ in range(self._settings.worker_images if deaths else 1):
                    await held.enter_async_context(self._slots)
            if deaths:
                await held.enter_async_context(AsyncFileLock(folder / ".suspect.lock"))
            record.write_bytes(b"x" * (deaths + 1))
            try:
                yield deaths >= ATTEMPTS
            except UnavailableError as error:
                deaths += isinstance(error, DroppedError) and step.isdecimal()
                raise
            else:
                deaths = 0
            finally:
                if deaths:
                    record.write_bytes(b"x" * deaths)
                else:
                    record.unlink(missing_ok=True)


async def _rule_out_outage(runner: Runner) -> None:
    """A model that fails on a blank picture too is down, and no image is to blame."""
    setup, vocabulary = runner.run.settings.setup, runner.run.settings.vocabulary
    try:
        if setup:
            whole = Region(box_xyxy=(0, 0, *BLANK.photo.size_wh))
            await runner.stack.ground(BLANK.photo, [whole], vocabulary, setup.method, truths=[0])
        else:
            await runner.stack.locate(BLANK.photo, ["a thing"])
    except Exception as error:
        raise UnavailableError(str(reported(error))) from None
