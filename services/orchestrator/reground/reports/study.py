"""The runs that a report is about, measured and compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from reground.reports.figures import Summary
from reground.runs import ImageResult, Run, Source, reopen, summarise
from reground.runs.grid import INDEX, open_grid
from reground.runs.metrics import compare
from reground.runs.table import Table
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
    source: Source | None
    """None where there are to be no pictures, or the dataset is not on this computer."""


def study(
    folders: Sequence[Path], pictures: bool = True, dataset: Path | None = None, images: Path | None = None
) -> list[Study]:
    """`dataset` and `images` say where the data has moved to. Data that has changed is refused."""
    studies: list[Study] = []
    sources: dict[str, Source] = {}
    unique = Unique()
    for name, runs in _groups(folders):
        run, source = runs[0], None
        if pictures and (dataset or (run.folder / run.settings.dataset.path).exists()):
            place = run.settings.model_dump_json(include={"kind", "dataset", "selection", "vocabulary"})
            source = sources[place] = sources.get(place) or reopen(run, dataset, images)
        table = Table.of(run.settings, _checked(runs, source), len(runs))
        paired = compare(studies[0].table, table) if studies else None
        studies.append(Study(unique(name), run, table, summarise(run, table), paired, source))
    if not studies:
        raise InputError("the grid has no runs yet")
    return studies


def _groups(folders: Sequence[Path]) -> Iterator[tuple[str, list[Run]]]:
    names = [absolute(folder).name for folder in folders]
    for folder, name in zip(folders, names, strict=True):
        name = name if names.count(name) == 1 else str(folder)
        if (folder / INDEX).is_file():
            prefix = f"{name}/" if len(folders) > 1 else ""
            yield from ((prefix + own, runs) for own, runs in open_grid(folder).items())
        else:
            yield name, [Run.open(folder)]


def _checked(runs: Sequence[Run], source: Source | None) -> Iterator[ImageResult]:
    for run in runs:
        for result in run.results():
            if source:
                result.check(source.entries[result.index].path)
            yield result
