"""The work in hand. A run goes in stages; a stage is a list of tasks; a task is some regions of one image.

A task is done when its result file exists. That file never changes, and its name holds its counts, so that progress
takes only a listing. Any number of processes may do tasks at once.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, Field

from reground.runs.folder import load, names_in
from reground.runs.records import ImageResult
from reground_core.files import write_atomically

STAGE, TASKS = "stage.json", "tasks.json"
SHARD = 1000
SHARD_NAME = re.compile(r"(\d+)\.\d+")
RESULT_NAME = re.compile(r"(\d+)\.(\d+)\.(\d+)\.json")


class TaskRegion(NamedTuple):
    key: str
    geometry: str
    id: int | str
    area: float
    given: str | None
    given_category: int | None
    ask: bool
    """Whether the VLM may be called."""
    asked: bool
    """Whether the VLM has had its say, now or earlier."""


class Task(NamedTuple):
    image: str
    picture: str
    new: int
    """How many of the run's regions this is the first result for."""
    regions: list[TaskRegion]


class Tasks(BaseModel):
    stage: int
    tasks: list[Task]


@dataclass(frozen=True)
class Progress:
    """In regions. `done` includes `failed`."""

    done: int
    total: int
    failed: int
    complete: bool


class Stage(BaseModel):
    number: int = 0
    first: int = Field(0, description="The number of the last command's first stage")
    questions: str = Field("", description="The folder under `results`")
    tasks: int = 0
    title: str = Field("", description="What the stage is for, in words for the user")
    warning: str | None = None
    searching: bool = Field(False, description="Its tasks look for regions, and its counts are of images")
    total: int = 0
    done: int = Field(0, description="Regions that had a result when the stage began; `failed` of them had failed")
    failed: int = 0
    heard: int = Field(0, description="Regions that the VLM gave a usable reply about in earlier commands")
    retried: int = Field(0, description="Regions that had failed when the command began")

    @classmethod
    def read(cls, folder: Path) -> Self:
        return load(folder / STAGE, cls, "delete it, and run the command again") if (folder / STAGE).exists() else cls()

    def begin(self, folder: Path, tasks: list[Task]) -> None:
        write_atomically(folder / TASKS, Tasks(stage=self.number, tasks=tasks).model_dump_json())
        write_atomically(folder / STAGE, self.model_dump_json(indent=1))

    def store(self, folder: Path, task: int, new: int, result: ImageResult) -> None:
        """The first result of a task stands."""
        if not self.is_done(folder, task):
            failed = sum(record.status == "failed" for record in result.records)
            shard = self._shard(folder, task)
            shard.mkdir(parents=True, exist_ok=True)
            write_atomically(shard / f"{task:07d}.{new}.{failed}.json", result.model_dump_json(exclude_defaults=True))

    def is_done(self, folder: Path, task: int) -> bool:
        start = f"{task:07d}."
        return any(name.startswith(start) for name in names_in(self._shard(folder, task)))

    def pending(self, folder: Path) -> list[int]:
        done = {int(match[1]) for match in self._listing(folder)}
        return [task for task in range(self.tasks) if task not in done]

    def progress(self, folder: Path) -> Progress:
        done, failed, tasks = self.done, self.failed, 0
        for match in self._listing(folder):
            done, failed, tasks = done + int(match[2]), failed + int(match[3]), tasks + 1
        return Progress(done, self.total, failed, done == self.total and tasks == self.tasks and not self.searching)

    def _shard(self, folder: Path, task: int) -> Path:
        return results_folder(folder, self.questions) / f"{self.number:05d}.{task // SHARD:04d}"

    def _listing(self, folder: Path) -> Iterator[re.Match[str]]:
        for start in range(0, self.tasks, SHARD):
            yield from _results_in(self._shard(folder, start))


def read_tasks(folder: Path, stage: Stage) -> list[Task]:
    """None are left of a stage once the next has been written, and a migrated run has none."""
    stored = load(folder / TASKS, Tasks, "run the command again")
    return stored.tasks if stored.stage == stage.number else []


def results_folder(folder: Path, questions: str) -> Path:
    return folder / "results" / questions


def result_files(folder: Path, questions: str) -> Iterator[tuple[int, str]]:
    """Each result's stage, and its path within the `results_folder`, oldest stage first."""
    results = results_folder(folder, questions)
    for shard in sorted(names_in(results)):
        if named := SHARD_NAME.fullmatch(shard):
            yield from ((int(named[1]), f"{shard}/{match[0]}") for match in _results_in(results / shard))


def _results_in(shard: Path) -> Iterator[re.Match[str]]:
    """One file for each task, even where two workers finished it at the same moment."""
    last = None
    for match in map(RESULT_NAME.fullmatch, sorted(names_in(shard))):
        if match and match[1] != last:
            last = match[1]
            yield match
