"""A run in this process, with its progress in the terminal."""

import asyncio
import json
import shlex
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import typer
from rich import progress
from rich.console import Console

from reground.evaluation.grid import Grid, execute_grid
from reground.evaluation.reports.study import study
from reground.evaluation.reports.terminal import print_grid, print_summaries
from reground.runs import RunSpec
from reground.runs.commands import Observer, execute
from reground.runs.following import Changes, Inputs
from reground.wiring import build_pipeline
from reground_core.files import read_text, write_atomically
from reground_core.settings import Settings

LISTED_PROBLEMS = 10
INTERRUPTED = 130


def say(text: str) -> None:
    typer.echo(text, err=True)


def list_problems(title: str, problems: list[str]) -> None:
    if problems:
        say(f"{title}: {len(problems):,}\n" + "\n".join(f"  {line}" for line in problems[:LISTED_PROBLEMS]))
    if len(problems) > LISTED_PROBLEMS:
        say(f"  and {len(problems) - LISTED_PROBLEMS:,} more")


class Terminal(Observer):
    def __init__(self) -> None:
        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), "left"
        self._console = Console(stderr=True)
        self.bar = progress.Progress(*columns, console=self._console, speed_estimate_period=3600, refresh_per_second=2)

    def reading_examples(self, images: int, total: int) -> None:
        if not self.bar.tasks or self.bar.tasks[0].total != total:
            self.began("Reading the examples' images", total)
        self.advanced(images - int(self.bar.tasks[0].completed))

    def opened(self, inputs: Inputs) -> None:
        contents = inputs.contents
        left_out = ", ".join(f"{count:,} {cause}" for cause, count in contents.left_out.items())
        what = "phrases" if inputs.source.address.kind == "pointing" else "regions"
        count = f"{own:,} {what} in " if (own := len(contents) - len(contents.scores)) else ""
        say(f"{count}{len(contents.images):,} images{left_out and f' (left out: {left_out})'}")
        if inputs.vocabulary:
            say(inputs.vocabulary.summary)
        list_problems("Broken records", contents.problems)
        if inputs.examples:
            say(f"Learning from {len(inputs.examples):,} examples")
            list_problems("Examples that were left out", list(inputs.examples.problems))

    def followed(self, changes: Changes) -> None:
        say(f"Resuming: {changes.kept:,} regions kept, {changes.added:,} added, {changes.dropped:,} dropped")
        if changes.settings:
            say(f"Changed: {', '.join(changes.settings)}")

    def began(self, title: str, regions: int) -> None:
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        if title:
            self._console.print(title, markup=False, highlight=False, soft_wrap=True)
        self.bar.start()
        self.bar.add_task("", total=regions)

    def advanced(self, regions: int) -> None:
        task = self.bar.tasks[0]
        before, total = task.completed, task.total or 1
        self.bar.advance(task.id, regions)
        # A log file gets no bar, but a line at each twentieth.
        if not self._console.is_terminal and before * 20 // total < task.completed * 20 // total < 20:
            self._console.print(self.bar.get_renderable())


def run_here(settings: Settings, spec: RunSpec, out: Path) -> None:
    run = _watched(lambda terminal: execute(spec, out, build_pipeline(settings), settings, terminal))
    summary = json.loads(read_text(out / "summary.json"))
    say(f"Computed {summary['computed']:,} of {summary['regions']:,} regions")
    print_summaries({out.name: summary})
    list_problems("Decisions that are kept but not applied", run.state.reviews.problems())
    say(f"Next: reground {'report' if spec.kind == 'evaluate' else 'review'} {shlex.quote(str(out))}")


def grid_here(settings: Settings, spec: RunSpec, grid: Grid, out: Path) -> None:
    _watched(lambda terminal: execute_grid(grid, spec, out, build_pipeline(settings), settings, terminal))
    studies = study([out], pictures=False)
    pooled = {item.name: {**item.summary, "less_the_first": item.paired} for item in studies}
    write_atomically(out / "summary.json", json.dumps(pooled, indent=1))
    print_grid({item.name: item.summary for item in studies})
    say(f"Next: reground report {shlex.quote(str(out))}")


def _watched[T](work: Callable[[Terminal], Coroutine[Any, Any, T]]) -> T:
    terminal = Terminal()
    try:
        return asyncio.run(work(terminal))
    except KeyboardInterrupt:
        say("Stopped. The same command resumes.")
        raise typer.Exit(INTERRUPTED) from None
    finally:
        terminal.bar.stop()
