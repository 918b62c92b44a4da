"""A worker's part in a job. Any step may be taken twice, or be cut short at any point."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache
from filelock import AsyncFileLock

from reground.evaluation.summary import write_summary
from reground.examples.library import ExampleLibrary
from reground.jobs.feeder import JOBS_AT_ONCE
from reground.jobs.metrics import count_regions
from reground.jobs.places import Located
from reground.jobs.store import Job, JobStore
from reground.pipeline import Pipeline
from reground.runs import Run
from reground.runs.commands import check_outcome
from reground.runs.flight import PixelBudget
from reground.runs.following import Inputs, follow, with_models
from reground.runs.planning import begin_stage
from reground.runs.records import ImageResult
from reground.runs.runner import Runner
from reground.runs.snapshot import LazySource
from reground.runs.source import Address
from reground.runs.work import Stage, Task, read_tasks
from reground_core.errors import InputError, ModelError, UnavailableError
from reground_core.http.client import DroppedError
from reground_core.http.observe import note, reported, request_id
from reground_core.regions import Region
from reground_core.settings import Settings
from reground_core.views import BLANK

ATTEMPTS = 3
PAUSE_SECONDS = 1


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
    source: LazySource | None = None
    runner: Runner | None = None
    checked: bool = False
    stage: Stage | None = None
    tasks: list[Task] = field(default_factory=list)


class Stepper:
    def __init__(self, pipeline: Pipeline, settings: Settings, give_way: Callable[[], Awaitable[None]]) -> None:
        services = {name: getattr(pipeline, name) for name in ("agent", "verifier", "mapper", "locator")}
        yielding: dict[str, Any] = {name: _Yielding(service, give_way) for name, service in services.items() if service}
        self._pipeline, self._settings = replace(pipeline, **yielding), settings
        self._store, self._pixels = JobStore(settings.runs_dir), PixelBudget()
        self._examples = ExampleLibrary(self._pipeline.mapper, settings.cache_dir)
        self._opened: LRUCache[str, _Opened] = LRUCache(JOBS_AT_ONCE)
        self._door, self._slots = asyncio.Lock(), asyncio.Semaphore(settings.worker_images)

    async def take(self, id: str, index: int | None) -> None:
        """Do one task; with none, start the job, begin its next stage or end it. The rest is offered again."""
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
        # The queue may deliver a step twice, and two workers must not both begin a stage.
        async with AsyncFileLock(self._store.folder(job.id) / ".lock"), self._counted(job, "run") as exhausted:
            if not exhausted and self._store.read(job.id).state == job.state:
                await (self._start(job) if job.state == "queued" else self._advance(job))
        if exhausted:
            raise InputError(f"{ATTEMPTS} workers died while they opened or summarised the run")

    async def _image_step(self, job: Job, number: int) -> None:
        runner, stage, tasks = await self._work(job)
        if number >= len(tasks) or await asyncio.to_thread(stage.is_done, runner.folder, number):
            return
        async with self._counted(job, str(number)) as exhausted:
            if exhausted:
                cause = f"it ended a worker or model {ATTEMPTS} times"
                result = await asyncio.to_thread(runner.fail, stage, number, tasks[number], cause)
            else:
                result = await _do(runner, stage, number, tasks[number])
        count_regions("job", result.regions)

    async def _start(self, job: Job) -> None:
        self._opened.pop(job.id, None)
        folder, started = self._store.folder(job.id), time.time()
        located = Located.of(job.spec, self._settings)
        inputs = await asyncio.to_thread(Inputs.read, located.spec, folder, located.root)
        inputs = await inputs.with_examples(self._examples, root=located.examples_root)
        # A model service may have come back with another model, which a pipeline of its own finds out.
        snapshot, _ = await follow(folder, inputs, replace(self._pipeline), self._settings_of(job))
        _, stage = await asyncio.to_thread(begin_stage, snapshot, True)
        self._opened[job.id] = _Opened(started, source=inputs.source)
        await self._change(job, state="running", started=started, done_before=stage.done, waiting=None)

    async def _advance(self, job: Job) -> None:
        run = await asyncio.to_thread(self._open_run, job)
        stage = Stage.read(run.folder)
        if await asyncio.to_thread(stage.pending, run.folder):
            return
        snapshot, stage = await asyncio.to_thread(lambda: begin_stage(run.last_snapshot(), False))
        if not stage.tasks:
            opened = self._opened.pop(job.id, None)
            summary = await asyncio.to_thread(write_summary, Run(run.folder, snapshot=snapshot))
            if opened and opened.runner:
                opened.runner.replies.check(stage)
            check_outcome(summary)
            await self._change(job, state="done", waiting=None)

    async def _change(self, job: Job, **changes: Any) -> None:
        await asyncio.to_thread(self._store.change, job.id, [job.state], **changes)

    def _open_run(self, job: Job) -> Run:
        return Run.open(self._store.folder(job.id))

    def _settings_of(self, job: Job) -> Settings:
        return self._settings.model_copy(update=dict(job.defaults))

    async def _work(self, job: Job) -> tuple[Runner, Stage, list[Task]]:
        """A dataset is opened once by each worker, and again after a resume."""
        opened = self._opened.get(job.id)
        if opened is None or opened.started != job.started:
            opened = self._opened[job.id] = _Opened(job.started)
        async with opened.lock:
            if opened.runner is None:
                run, pipeline = await asyncio.to_thread(self._open_run, job), replace(self._pipeline)
                located = Located.of(job.spec, self._settings)
                opened.source = opened.source or LazySource(Address.of(located.spec, located.root))
                opened.runner = Runner(run.folder, run.settings, opened.source, pipeline, self._pixels)
                opened.checked = False
            runner, stage = opened.runner, Stage.read(opened.runner.folder)
            if stage != opened.stage:
                opened.stage, opened.tasks = stage, await asyncio.to_thread(read_tasks, runner.folder, stage)
            # A migrated run has no tasks, nor one whose worker died as it began a stage. It finds what it has done.
            if stage.tasks and not opened.tasks:
                await self._change(job, state="queued")
            elif not opened.checked:
                await self._check_models(job, runner)
                opened.checked = True
            return runner, stage, opened.tasks

    async def _check_models(self, job: Job, runner: Runner) -> None:
        stored = runner.settings
        method = stored.setup.method if stored.setup else None
        now = await with_models(stored, method, runner.pipeline, self._settings_of(job))
        if not now.asks_as(stored) or now.profile != stored.profile:
            raise InputError("a model has changed since the job began: resume the job to go on with the new one")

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


async def _do(runner: Runner, stage: Stage, number: int, task: Task) -> ImageResult:
    for _ in range(ATTEMPTS):
        try:
            return await runner.do(stage, number, task)
        except UnavailableError, ModelError, InputError, OSError:
            raise
        except Exception as error:
            cause = str(reported(error))
    await _rule_out_outage(runner)
    return await asyncio.to_thread(runner.fail, stage, number, task, cause)


async def _rule_out_outage(runner: Runner) -> None:
    """A model that fails on a blank picture too is down, and no image is to blame."""
    setup, vocabulary = runner.settings.setup, runner.settings.vocabulary
    try:
        if setup:
            whole = Region(box_xyxy=(0, 0, *BLANK.photo.size_wh))
            await runner.pipeline.ground(BLANK.photo, [whole], vocabulary, setup.method, truths=[0])
        else:
            await runner.pipeline.locate(BLANK.photo, ["a thing"])
    except Exception as error:
        raise UnavailableError(str(reported(error))) from None
