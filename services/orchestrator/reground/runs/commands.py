"""A whole `label`, `audit` or `evaluate` in this process. A job takes the same steps, through its queue."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from reground.evaluation.summary import write_summary
from reground.examples.library import ExampleLibrary
from reground.pipeline import Pipeline
from reground.runs.flight import PixelBudget, images_in_flight, work_through
from reground.runs.folder import check_free, exclusively
from reground.runs.following import Changes, Inputs, follow
from reground.runs.planning import begin_stage
from reground.runs.run import Run
from reground.runs.runner import Runner
from reground.runs.snapshot import Snapshot
from reground.runs.spec import RunSpec
from reground.runs.work import Stage, read_tasks
from reground_core.errors import InputError
from reground_core.settings import Settings


class Observer:
    """Told how a run goes. This one keeps quiet."""

    def reading_examples(self, images: int, total: int) -> None: ...

    def opened(self, inputs: Inputs) -> None: ...

    def followed(self, changes: Changes) -> None: ...

    def began(self, title: str, regions: int) -> None: ...

    def advanced(self, regions: int) -> None: ...


async def execute(
    spec: RunSpec, out: Path, pipeline: Pipeline, settings: Settings, observer: Observer | None = None
) -> Run:
    """Compute what the run in `out` lacks for its dataset as it is now, and write its summary."""
    observer = observer or Observer()
    check_free(out)
    inputs = await asyncio.to_thread(Inputs.read, spec, out)
    inputs = await inputs.with_examples(ExampleLibrary(pipeline.mapper, settings.cache_dir), observer.reading_examples)
    with exclusively(out):
        observer.opened(inputs)
        snapshot, changes = await follow(out, inputs, pipeline, settings)
        if changes:
            observer.followed(changes)
        [run] = await complete([snapshot], pipeline, settings, observer)
        check_outcome(await asyncio.to_thread(write_summary, run))
    return run


async def complete(
    snapshots: Sequence[Snapshot], pipeline: Pipeline, settings: Settings, observer: Observer
) -> list[Run]:
    """Runs over the same images, stage by stage. Each image goes through all the runs in turn."""
    pixels = PixelBudget()
    runners = [Runner(item.folder, item.settings, item.source, pipeline, pixels) for item in snapshots]
    for number in count():
        begun = [await asyncio.to_thread(begin_stage, snapshot, number == 0) for snapshot in snapshots]
        snapshots, stages = [snapshot for snapshot, _ in begun], [stage for _, stage in begun]
        if not any(stage.tasks for stage in stages):
            break
        await _do_stages(runners, stages, images_in_flight(settings), observer)
        snapshots = [replace(item, index=await asyncio.to_thread(item.index.updated)) for item in snapshots]
    for runner, stage in zip(runners, stages, strict=True):
        runner.replies.check(stage)
    return [Run(snapshot.folder, snapshot=snapshot) for snapshot in snapshots]


def check_outcome(summary: dict) -> None:
    if 0 < summary["failed"] == summary["regions"] and not (summary["kind"] == "evaluate" and summary.get("replies")):
        raise InputError(f"every region failed: {next(iter(summary['errors']))}")


async def _do_stages(runners: Sequence[Runner], stages: Sequence[Stage], at_once: int, observer: Observer) -> None:
    by_image: dict[str, list] = {}
    for runner, stage in zip(runners, stages, strict=True):
        for number, task in enumerate(read_tasks(runner.folder, stage)):
            by_image.setdefault(task.image, []).append((runner, stage, number, task))
    images = list(by_image.values())
    observer.began(
        "\n".join(filter(None, (stages[0].warning, stages[0].title))),
        sum(len(task.regions) or 1 for steps in images for *_, task in steps),
    )

    async def do(image: int) -> None:
        for runner, stage, number, task in images[image]:
            await runner.do(stage, number, task)
            observer.advanced(len(task.regions) or 1)

    await work_through(range(len(images)), do, at_once)
