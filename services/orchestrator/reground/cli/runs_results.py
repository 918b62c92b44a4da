"""`report`, `export` and `calibrate`: what is done with a run. None of them loads a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reground.cli.options import SERVER, with_settings

app = typer.Typer()

Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")]
MovedDataset = Annotated[Path | None, typer.Option(help="Where the run's dataset has moved to.")]
MovedImages = Annotated[Path | None, typer.Option(metavar="DIR", help="Where its images have moved to.")]
UNNAMED = "Regions that still have no name: `class` keeps them as one, `drop` or `skip-images` leaves them out."


@app.command()
def report(
    runs: Runs,
    out: Annotated[Path | None, typer.Option(metavar="HTML", help="By default report.html in the first run.")] = None,
    pictures: Annotated[bool, typer.Option(help="Whether the page holds parts of the images.")] = True,
    dataset: MovedDataset = None,
    images: MovedImages = None,
) -> None:
    """Print the figures of runs or grids, each compared with the first, and write them as one HTML page."""
    from reground.evaluation.reports.page import MARKS, render_page
    from reground.evaluation.reports.study import study
    from reground.evaluation.reports.terminal import print_summaries
    from reground.replacing import check_replaceable
    from reground_core.errors import InputError
    from reground_core.files import write_atomically

    out = out or runs[0] / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    check_replaceable(out, "a report", *MARKS)
    studies = study(runs, pictures, dataset, images)
    print_summaries({item.name: item.summary for item in studies}, {item.name: item.paired for item in studies})
    if pictures and (lost := [item.name for item in studies if not item.pictures]):
        typer.echo(f"No pictures for {', '.join(lost)}: the dataset has moved, so give --dataset.", err=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, render_page(studies))
    typer.echo(f"Wrote {out}")


@app.command()
@with_settings(SERVER)
def export(
    given: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="The run folder; with --server, a job's id.")],
    out: Annotated[Path, typer.Option(help="A new file or folder for the dataset; FILE.jsonl for the result lines.")],
    format: Annotated[str | None, typer.Option(help="coco, yolo or label-studio. By default the dataset's.")] = None,
    unnamed: Annotated[str | None, typer.Option(help=UNNAMED)] = None,
    attributes: Annotated[
        bool, typer.Option("--attributes", help="Add the doubt and the suggestion to each undecided region.")
    ] = False,
    with_images: Annotated[str, typer.Option(help="How a folder gets its images: link, copy or none.")] = "link",
    calibration: Annotated[
        Path | None, typer.Option(help="A file from `reground calibrate`, whose threshold replaces the run's.")
    ] = None,
    uncalibrated: Annotated[
        bool, typer.Option("--uncalibrated", help="Apply verified or confident answers with no proof.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let the model's answers replace given labels that are among the classes.")
    ] = False,
    dataset: MovedDataset = None,
    images: MovedImages = None,
) -> None:
    """Write the dataset back with people's decisions and, for `label`, the answers that were checked."""
    from reground.client import Client
    from reground.runs import Run
    from reground_core.errors import InputError
    from reground_core.settings import Settings

    options: dict[str, Any] = {"format": format, "unnamed": unnamed, "attributes": attributes}
    options |= {"with_images": with_images, "uncalibrated": uncalibrated, "replace": replace}
    # REGROUND_SERVER alone does not take a run on this computer for a job.
    if (given or not run.exists()) and (settings := Settings.load(**given)).server:
        if calibration or dataset or images:
            raise InputError("--calibration, --dataset and --images go with a run folder: leave them out with --server")
        with Client(settings.server, settings.key) as client:
            done = client.export(str(run), out, **options)
    else:
        done = Run.open(run, dataset, images).export(out, calibration=calibration, **options)
    typer.echo("\n".join(done.account()))
    for line in done.caveats():
        typer.echo(line, err=True)


@app.command()
def calibrate(
    runs: Runs,
    precision: Annotated[float, typer.Option(help="The share of verified answers that should be right.")] = 0.95,
    cautious: Annotated[
        bool, typer.Option("--cautious", help="The low end of the 95% interval must reach the precision.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="JSON", help="By default calibration.json in the first run.")
    ] = None,
) -> None:
    """Find the threshold for a wanted precision, from evaluations or from runs that were reviewed whole."""
    from reground.evaluation.calibrate import calibrate, save
    from reground.runs import Run

    opened, out = [Run.open(run) for run in runs], out or runs[0] / "calibration.json"
    found = calibrate(opened, precision, cautious)
    result, (low, high) = found.calibration, found.interval
    save(result, out)
    lines = [
        f"Threshold: {result.threshold:.4f}",
        f"Precision: {result.precision:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"on the {found.verified:,} of {found.known:,} labelled regions that reach it",
        f"Left for people: {1 - result.coverage:.1%} of {result.regions:,} regions",
        "The threshold was chosen on these same labels, so expect a little less precision on new ones.",
    ]
    if low < precision and not cautious:
        lines.append(f"These labels cannot rule out a precision under {precision:.1%}: add more, or give --cautious.")
    if found.unused:
        lines.append(f"{found.unused:,} decisions were not used: in a partly reviewed run they are no fair sample.")
    typer.echo("\n".join([*lines, f"Wrote {out}: give it as --calibration to `export` and to later runs."]))
