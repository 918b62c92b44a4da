"""A run in this process, with its progress in the terminal."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import typer
from rich import progress
from rich.console import Console

from reground.reports.study import study
from reground.reports.terminal import print_grid, print_summaries
from reground.runs import Runner, RunSpec, Source, open_source, write_summary
from reground.runs.folder import exclusively
from reground.runs.grid import INDEX, Grid, start_grid
from reground.runs.runner import images_in_flight, work_through
from reground.wiring import build_stack
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.settings import Settings

LISTED_PROBLEMS = 10
INTERRUPTED = 130


def say(text: str) -> None:
    typer.echo(text, err=True)


def run_here(settings: Settings, spec: RunSpec, out: Path) -> None:
    source = open_source(spec)
    with exclusively(out):
        introduce(source)
        [runner] = finish(lambda: _start(out, source, settings), settings)
        summary = write_summary(runner.run)
    print_summaries({out.name: summary})
    # A model whose replies never parse has been measured all the same.
    if summary["failed"] == summary["regions"] and not (spec.kind == "evaluate" and summary.get("replies")):
        raise InputError(f"every region failed: {next(iter(summary['errors']))}")
    say(f"Next: reground {'report' if spec.kind == 'evaluate' else 'review'} {out}")


def grid_here(settings: Settings, spec: RunSpec, grid: Grid, out: Path) -> None:
    source = open_source(spec)
    if source.pointing:
        raise InputError("a grid varies how regions are named, and this is a phrase dataset")
    with exclusively(out, INDEX):
        introduce(source)
        for runner in finish(lambda: start_grid(grid, out, source, build_stack(settings), settings), settings):
            write_summary(runner.run)
        studies = study([out], pictures=False)
        pooled = {item.name: {**item.summary, "less_the_first": item.paired} for item in studies}
        write_atomically(out / "summary.json", json.dumps(pooled, indent=1))
    print_grid({item.name: item.summary for item in studies})
    say(f"Next: reground report {out}")


def introduce(source: Source) -> None:
    left_out = ", ".join(f"{count:,} {cause}" for cause, count in source.left_out.items())
    what = "phrases" if source.pointing else "regions"
    say(f"{source.total:,} {what} in {len(source.entries):,} images{left_out and f' (left out: {left_out})'}")
    if problems := source.problems:
        say(f"Broken records: {len(problems):,}\n" + "\n".join(f"  {line}" for line in problems[:LISTED_PROBLEMS]))
    if len(problems) > LISTED_PROBLEMS:
        say(f"  and {len(problems) - LISTED_PROBLEMS:,} more; a run lists them all in its problems.txt")


def finish(start: Callable[[], Awaitable[Sequence[Runner]]], settings: Settings) -> Sequence[Runner]:
    """Start runs over the same images, and do what is pending. Each image goes through all runs in turn."""

    async def work() -> Sequence[Runner]:
        runners = await start()
        for runner in runners:
            runner.recheck()
        await _advance(runners, images_in_flight(settings))
        return runners

    try:
        return asyncio.run(work())
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise typer.Exit(INTERRUPTED) from None


async def _start(out: Path, source: Source, settings: Settings) -> list[Runner]:
    return [await Runner.start(out, source, build_stack(settings), settings)]


async def _advance(runners: Sequence[Runner], at_once: int) -> None:
    pending = [set(runner.run.pending()) for runner in runners]
    done, total = (sum(getattr(runner.run.progress(), name) for runner in runners) for name in ("done", "total"))
    if done:
        say(f"Resuming: {done:,} of {total:,} are done")
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), "left"
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, speed_estimate_period=3600, refresh_per_second=2) as bar:
        task = bar.add_task("", total=total, completed=done)

        async def do(index: int) -> None:
            for runner, indices in zip(runners, pending, strict=True):
                if index in indices:
                    before = bar.tasks[0].completed
                    bar.advance(task, len((await runner.do(index)).records))
                    # A log file gets no bar, but a line at each twentieth.
                    if not console.is_terminal and before * 20 // total < bar.tasks[0].completed * 20 // total < 20:
                        console.print(bar.get_renderable())

        await work_through(sorted(set().union(*pending)), do, at_once)
