"""Several configurations on one dataset: `OUT/CONFIGURATION/seed-N` is an ordinary run."""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Annotated, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from reground.evaluation.summary import write_summary
from reground.pipeline import Pipeline
from reground.runs import RunSpec
from reground.runs.commands import Observer, complete
from reground.runs.folder import check_free, exclusively
from reground.runs.following import Inputs, follow
from reground_core.errors import InputError, explain
from reground_core.files import read_text, write_atomically
from reground_core.methods import Options
from reground_core.settings import Settings

INDEX = "grid.json"
SHIPPED = resources.files("reground.evaluation") / "grids"

FolderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_+-]{0,63}$")]


class Grid(BaseModel):
    model_config = ConfigDict(extra="forbid")

    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([0], min_length=1)
    common: Options = Options()
    configurations: dict[FolderName, Options] = Field(min_length=1)

    @model_validator(mode="after")
    def _seeds_once(self) -> Self:
        if any(options.seed is not None for options in (self.common, *self.configurations.values())):
            raise ValueError("give the seeds as a list under `seeds`")
        self.seeds = list(dict.fromkeys(self.seeds))
        return self

    def cells(self, typed: Options) -> Iterator[tuple[Path, Options]]:
        """Each run's folder and options. What the user typed overrides `common`, but not a configuration."""
        for seed in self.seeds:
            for name, own in self.configurations.items():
                options = Options(**self.common.chosen() | typed.chosen() | own.chosen() | {"seed": seed})
                options.resolve()
                yield Path(name, f"seed-{seed}"), options


def load_grid(name: str, seeds: list[str] | None = None) -> Grid:
    """A YAML file, or the name of a shipped one."""
    shipped = sorted(file.name.removesuffix(".yaml") for file in SHIPPED.iterdir())
    if name not in shipped and not Path(name).is_file():
        raise InputError(f"{name} is neither a file nor one of {', '.join(shipped)}")
    text = (SHIPPED / f"{name}.yaml").read_text("utf-8") if name in shipped else read_text(Path(name))
    try:
        document = yaml.safe_load(text)
        return Grid.model_validate(document | {"seeds": seeds} if seeds and isinstance(document, dict) else document)
    except yaml.YAMLError as error:
        raise InputError(f"{name} does not parse: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        raise InputError(f"{name} is not a grid: {explain(error)}") from None


async def execute_grid(
    grid: Grid, spec: RunSpec, out: Path, pipeline: Pipeline, settings: Settings, observer: Observer
) -> None:
    """The runs share their evidence. An answer that is given again keeps its usage, as if each run were alone."""
    check_free(out, INDEX)
    cells = dict(grid.cells(settings))
    inputs = Inputs.read(spec, out / next(iter(cells)))
    if inputs.source.address.kind == "pointing":
        raise InputError("a grid varies how regions are named, and this is a phrase dataset")
    with exclusively(out, INDEX):
        observer.opened(inputs)
        if not (out / INDEX).exists():
            write_atomically(out / INDEX, "{}")
        snapshots = []
        for folder, options in cells.items():
            own = replace(inputs, spec=spec.model_copy(update=options.chosen()))
            snapshots.append((await follow(out / folder, own, pipeline, settings, shares_rounds=True))[0])
        index = {name: [cell.as_posix() for cell in cells if cell.parts[0] == name] for name in grid.configurations}
        write_atomically(out / INDEX, json.dumps(index, indent=1))
        for run in await complete(snapshots, pipeline, settings, observer):
            write_summary(run)


def open_grid(folder: Path) -> dict[str, list[Path]]:
    """Each configuration's run folders, one for each seed."""
    try:
        index = json.loads(read_text(folder / INDEX))
        return {name: [folder / cell for cell in cells] for name, cells in index.items()}
    except ValueError, TypeError, AttributeError:
        raise InputError(f"{folder / INDEX} is damaged: run the grid's command again") from None
