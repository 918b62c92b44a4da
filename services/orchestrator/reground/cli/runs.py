"""`evaluate`, `label`, `audit` and `grid`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reground.cli.options import LOCATE, METHOD, MODELS, RESEARCH, SERVER, refuse_with_server, with_settings

if TYPE_CHECKING:
    from reground.runs import RunSpec
    from reground_core.settings import Settings

app = typer.Typer()

Dataset = Annotated[str, typer.Argument(help="An annotation file, or a folder that holds one dataset.")]
Out = Annotated[Path, typer.Option(metavar="RUN", help="The run folder. The same command computes only what is new.")]
Images = Annotated[str | None, typer.Option(metavar="DIR", help="The image folder, if it is not in a usual place.")]
CLASSES = "coco, coco-things, ade20k, a file, or a comma-separated list."
Classes = Annotated[str | None, typer.Option(help=f"{CLASSES} The dataset's own by default.")]
Limit = Annotated[int | None, typer.Option(metavar="IMAGES", help="Only the first so many images.")]
MinArea = Annotated[float, typer.Option(metavar="PIXELS", help="Only regions of at least this area.")]
ImageIds = Annotated[
    str | None, typer.Option(help="Only these images: ids or names, comma-separated or one a line in a .txt file.")
]
Examples = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="Learn from a labelled dataset, a folder for each class, or a reviewed run."),
]
Split = Annotated[str | None, typer.Option(help="Only this split of the dataset, such as val.")]
BoxesOnly = Annotated[bool, typer.Option("--boxes-only", help="Ignore masks.")]


@app.command()
@with_settings(METHOD, MODELS, SERVER, RESEARCH, LOCATE)
def evaluate(
    given: dict[str, Any],
    dataset: Dataset,
    out: Out,
    images: Images = None,
    classes: Classes = None,
    examples: Examples = None,
    limit: Limit = None,
    min_area: MinArea = 0,
    image_ids: ImageIds = None,
    boxes_only: BoxesOnly = False,
    split: Split = None,
    phrases: Annotated[bool, typer.Option("--phrases", help="The pointing game, with class names as phrases.")] = False,
    find: Annotated[bool, typer.Option("--find", help="Measure how well the objects are found, too.")] = False,
) -> None:
    """Measure a model and method on a labelled dataset. On a phrase dataset it plays the pointing game."""
    _run("evaluate", **locals())


@app.command()
@with_settings(METHOD, MODELS, SERVER, RESEARCH)
def label(
    given: dict[str, Any],
    dataset: Dataset,
    out: Out,
    images: Images = None,
    classes: Annotated[str | None, typer.Option(envvar="REGROUND_CLASSES", help=CLASSES)] = None,
    examples: Examples = None,
    precision: Annotated[
        float, typer.Option(help="What review proves before the model's answers are exported.")
    ] = 0.95,
    limit: Limit = None,
    min_area: MinArea = 0,
    image_ids: ImageIds = None,
    boxes_only: BoxesOnly = False,
    split: Split = None,
    find: Annotated[
        bool, typer.Option("--find", help="Take the folder as bare photos, whatever else it holds.")
    ] = False,
) -> None:
    """Name every region of a dataset, or find and name those of bare photos.

    With neither --classes nor --examples, the names are free text."""
    _run("label", **locals())


@app.command()
@with_settings(METHOD, MODELS, SERVER, RESEARCH)
def audit(
    given: dict[str, Any],
    dataset: Dataset,
    out: Out,
    images: Images = None,
    classes: Classes = None,
    limit: Limit = None,
    min_area: MinArea = 0,
    image_ids: ImageIds = None,
    boxes_only: BoxesOnly = False,
    split: Split = None,
    missing: Annotated[bool, typer.Option("--missing", help="Look for missing objects and bad boxes too.")] = False,
) -> None:
    """Learn from a dataset, score each of its labels, and suggest a better one."""
    _run("audit", **locals())


@app.command()
@with_settings(METHOD, MODELS, {name: option for name, option in RESEARCH.items() if name != "seed"})
def grid(
    given: dict[str, Any],
    file: Annotated[str, typer.Argument(help="A YAML file, or one of table1 to table5, or feedback.")],
    dataset: Dataset,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of the runs. The same command resumes them.")],
    seeds: Annotated[str | None, typer.Option(help="Comma-separated, in place of the file's.")] = None,
    images: Images = None,
    classes: Classes = None,
    limit: Limit = None,
    min_area: MinArea = 0,
    image_ids: ImageIds = None,
    boxes_only: BoxesOnly = False,
    split: Split = None,
) -> None:
    """Evaluate several configurations, which share the rounds that they have in common."""
    asked = {name: value for name, value in locals().items() if name not in ("file", "out", "seeds")}

    from reground.cli.progress import grid_here
    from reground.evaluation.grid import load_grid

    grid_here(*_read("evaluate", **asked), load_grid(file, seeds.split(",") if seeds else None), out)


def _ids(text: str | None) -> list[str] | None:
    from reground_core.files import read_text

    if text is None:
        return None
    ids = read_text(Path(text)).splitlines() if text.lower().endswith(".txt") else text.split(",")
    return [id.strip() for id in ids if id.strip()]


def _read(kind: str, given: dict[str, Any], image_ids: str | None, **asked: Any) -> tuple[Settings, RunSpec]:
    from reground.runs import RunSpec
    from reground_core.settings import Settings

    settings = Settings.load(**given)
    asked["examples"] = asked.get("examples") or []
    return settings, RunSpec.checked(kind=kind, image_ids=_ids(image_ids), **asked, **settings.chosen())


def _run(kind: str, out: Path, **asked: Any) -> None:
    settings, spec = _read(kind, **asked)
    if settings.server:
        from reground.jobs.follow import submit_and_follow
        from reground.requests import Request

        # The server itself checks the options that a request can name.
        refuse_with_server(asked["given"].keys() - Request.model_fields.keys())
        submit_and_follow(settings, spec, out)
    else:
        from reground.cli.progress import run_here

        run_here(settings, spec, out)
