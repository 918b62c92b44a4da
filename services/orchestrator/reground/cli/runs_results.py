"""`report`, `export` and `calibrate`: what is done with a run. None of them loads a model."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")]
MovedDataset = Annotated[Path | None, typer.Option(help="Where the run's dataset has moved to.")]
MovedImages = Annotated[Path | None, typer.Option(metavar="DIR", help="Where its images have moved to.")]


@app.command()
def report(
    runs: Runs,
    out: Annotated[Path | None, typer.Option(metavar="HTML", help="By default report.html in the first run.")] = None,
    pictures: Annotated[bool, typer.Option(help="Without pictures the dataset is not read.")] = True,
    dataset: MovedDataset = None,
    images: MovedImages = None,
) -> None:
    """Print the figures of runs or grids, each compared with the first, and write them as one HTML page."""
    from reground.evaluation.reports.page import render_page
    from reground.evaluation.reports.study import study
    from reground.evaluation.reports.terminal import print_summaries
    from reground_core.errors import InputError
    from reground_core.files import write_atomically

    out = out or runs[0] / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html")
    studies = study(runs, pictures, dataset, images)
    print_summaries({item.name: item.summary for item in studies}, {item.name: item.paired for item in studies})
    if pictures and (lost := [item.name for item in studies if not item.pictures]):
        typer.echo(f"No pictures for {', '.join(lost)}: the dataset has moved, so give --dataset.", err=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, render_page(studies))
    typer.echo(f"Wrote {out}")


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="The run folder.")],
    out: Annotated[Path, typer.Option(help="A new file or folder for the dataset; FILE.jsonl for the result lines.")],
    calibration: Annotated[
        Path | None, typer.Option(help="A file from `reground calibrate`, whose threshold replaces the run's.")
    ] = None,
    uncalibrated: Annotated[
        bool, typer.Option("--uncalibrated", help="Apply verified answers even with no calibrated threshold.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let the model's answers replace given labels that are among the classes.")
    ] = False,
    dataset: MovedDataset = None,
    images: MovedImages = None,
) -> None:
    """Write the dataset back with people's decisions and, for `label`, the answers that were checked."""
    from reground.runs import Run

    opened = Run.open(run, dataset, images)
    done = opened.export(out, calibration=calibration, uncalibrated=uncalibrated, replace=replace)
    if not (answered := opened.state.snapshot.answered).all():
        typer.echo(f"The run is not finished: {answered.sum():,} of {len(answered):,} regions are done.", err=True)
    for problem in done.problems:
        typer.echo(problem, err=True)
    if done.changes is None:
        typer.echo(f"Wrote {done.regions['lines']:,} lines to {out}")
        return
    origins = {"person": "decided by people", "model": "verified", "given": "as given", "unlabelled": "unlabelled"}
    typer.echo(f"Wrote {out}: " + ", ".join(f"{done.regions[by]:,} {text}" for by, text in origins.items()))
    typer.echo(f"Labels changed: {done.changed:,}, listed in {done.changes}")
    if done.protected:
        typer.echo(f"{done.protected:,} given labels differ from the model's answers, and were kept: see --replace.")
    if done.withheld:
        typer.echo(
            f"{done.withheld:,} verified answers were not applied, since no threshold was made for these classes.\n"
            "Review until their precision is proved, or give --calibration, or --uncalibrated to apply them now.",
            err=True,
        )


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
    """Find the threshold for a wanted precision, from evaluations or from reviewed labels."""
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
    if found.known < result.regions:
        lines.append("The precision holds for the rest only if the reviewed regions are a fair sample of them.")
    typer.echo("\n".join([*lines, f"Wrote {out}: give it as --calibration to `export` and to later runs."]))
