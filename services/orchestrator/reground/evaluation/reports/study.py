"""The runs that a report is about, measured and compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from reground.evaluation.grid import INDEX, open_grid
from reground.evaluation.metrics import compare
from reground.evaluation.reports.findings import Summary
from reground.evaluation.summary import summarise, tabulate
from reground.evaluation.table import Table
from reground.runs import Run
from reground.runs.run import RunState
from reground_core.datasets.builder import Unique
from reground_core.datasets.folders import absolute
from reground_core.errors import InputError


@dataclass(frozen=True)
class Study:
    """One run, or one configuration of a grid with its seeds pooled."""

    name: str
    run: Run
    table: Table
    summary: Summary
    paired: Summary | None
    """Its figures less the first study's, on the regions that they share."""
    pictures: bool

    @property
    def state(self) -> RunState:
        return self.run.state


def study(
    folders: Sequence[Path],
    pictures: bool = True,
    dataset: Path | None = None,
    images: Path | None = None,
    name: str | None = None,
) -> list[Study]:
    """`dataset` and `images` say where the data has moved to. Without a `name`, a run goes by its folder's."""
    studies: list[Study] = []
    unique = Unique()
    for own, members in _groups(folders):
        runs = [Run.open(folder, dataset, images) for folder in members]
        states = [run.state for run in runs]
        table = tabulate(*states)
        paired = compare(studies[0].table, table) if studies else None
        summary = summarise(*states, table=table)
        studies.append(Study(unique(name or own), runs[0], table, summary, paired, pictures and _opens(states[0])))
    if not studies:
        raise InputError("the grid has no runs yet")
    return studies


def _groups(folders: Sequence[Path]) -> Iterator[tuple[str, list[Path]]]:
    names = [absolute(folder).name for folder in folders]
    for folder, name in zip(folders, names, strict=True):
        name = name if names.count(name) == 1 else str(folder)
        if (folder / INDEX).is_file():
            prefix = f"{name}/" if len(folders) > 1 else ""
            yield from ((prefix + own, cells) for own, cells in open_grid(folder).items())
        else:
            yield name, [folder]


def _opens(state: RunState) -> bool:
    try:
        return bool(state.snapshot.source())
    except InputError:
        return False
