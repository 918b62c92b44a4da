"""`train` and `choose-layers`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reground.cli.options import LOCATE, MODELS, with_settings

app = typer.Typer()

LOCAL = {name: MODELS[name] for name in ("model", "prompts", "device", "trust_remote_code")}
RECIPE: dict[str, tuple[type, str]] = {
    "steps": (int, "Steps of the whole run (1000)."),
    "batch": (int, "Images in a step, in each process (4)."),
    "phrases": (int, "Most phrases of an image in a step (3)."),
    "negatives": (int, "Phrases of other images, for each image (3)."),
    "learning_rate": (float, "At its peak (2e-4; with --full, 1e-5)."),
    "rank": (int, "Of LoRA (8)."),
    "full": (bool, "Train all weights, and save a model."),
    "objective": (str, "taught (default); selfeq, the paper's; its terms sim or cst; or base, the match loss alone."),
    "text": (str, "phrases (default) or captions."),
    "fraction": (float, "The share of the images to use (1)."),
    "k": (float, "The threshold of the consistency loss (0.8)."),
    "seed": (int, "Of the data's order and LoRA's start (0)."),
}


@app.command()
@with_settings(RECIPE, LOCAL, {"locate_layers": LOCATE["locate_layers"]})
def train(
    given: dict[str, Any],
    pairs: Annotated[Path, typer.Argument(help="A file from `reground paraphrase`.")],
    out: Annotated[Path, typer.Option(help="The adapter's folder. An unfinished run in it goes on.")],
    paraphrases: Annotated[bool, typer.Option(help="Train on the paraphrases too.")] = True,
    minutes: Annotated[float | None, typer.Option(min=0, help="Save a checkpoint and stop after this long.")] = None,
) -> None:
    """Tune the verifier with SelfEQ, so that equivalent phrases point at the same place."""
    import signal
    import threading
    import time

    from pydantic import ValidationError

    from reground_core.errors import InputError, explain
    from reground_core.settings import Settings
    from reground_trainer.recipe import Recipe

    started, told = time.monotonic(), threading.Event()
    try:
        recipe = Recipe(paraphrases=paraphrases, **{name: given[name] for name in given.keys() & RECIPE})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    settings = Settings.load(**{name: given[name] for name in given.keys() - RECIPE.keys()})
    if "model" in given:
        settings = settings.model_copy(update={"verifier_model": given["model"]})
    from reground_trainer import training

    def stop() -> bool:
        return told.is_set() or (minutes is not None and time.monotonic() - started > minutes * 60)

    def report(row: Any) -> None:
        if row["step"] % max(recipe.steps // 100, 1) == 0:
            left = row["seconds"] / row["step"] * (recipe.steps - row["step"]) / 60
            losses = "  ".join(f"{name} {row[name]:.3f}" for name in ("loss", "match", "sim", "cst") if name in row)
            typer.echo(f"step {row['step']}/{recipe.steps}  {losses}  {left:.1f} minutes left", err=True)

    # A container that is told to stop keeps its work.
    before = signal.signal(signal.SIGTERM, lambda *_: told.set())
    try:
        outcome = training.train(pairs, out, settings, recipe, stop, report)
    finally:
        signal.signal(signal.SIGTERM, before)
    if not outcome.finished:
        typer.echo(f"Stopped at a checkpoint in {out}. The same command goes on from there.")
        raise typer.Exit(1 if told.is_set() else 0)
    if outcome.is_main:
        adapter = (out / "adapter_config.json").exists()
        usage = f"--adapter {out}" if adapter else f"REGROUND_LOCATE_MODEL={out} or, if it is a VLM, --verifier-model"
        layers = f", and REGROUND_LOCATE_LAYERS={settings.locate_layers}" if settings.locate_layers else ""
        typer.echo(f"Trained. Use it with {usage}{layers}. The loss curves are in {out / 'losses.svg'}.")


@app.command()
@with_settings(LOCAL)
def choose_layers(
    given: dict[str, Any],
    dataset: Annotated[Path, typer.Argument(help="A train split: phrases with boxes, or labelled regions.")],
    images: Annotated[Path | None, typer.Option(help="The image folder.")] = None,
    split: Annotated[str | None, typer.Option(help="Of a phrase dataset that has several.")] = None,
    min_area: Annotated[float, typer.Option(min=0, help="Leave out labelled regions of fewer pixels.")] = 0,
    limit: Annotated[int, typer.Option(min=1, help="The first so many images.")] = 200,
) -> None:
    """Find the layers whose Grad-CAM points best, for a model that Reground does not know."""
    from rich.console import Console
    from rich.progress import track

    from reground_core.datasets import open_dataset
    from reground_core.datasets.phrases import class_phrases, is_phrase_dataset, open_phrases
    from reground_core.settings import Settings

    settings = Settings.load(**given)
    if is_phrase_dataset(dataset):
        phrases = open_phrases(dataset, images, split=split)
    else:
        phrases = class_phrases(open_dataset(dataset, images), min_area)
    from reground_verifier.locate.layers import choose
    from reground_verifier.locate.models import load_matcher

    matcher = load_matcher(given.get("model") or settings.locate_model or settings.spec("verifier").model, settings)
    choice = choose(matcher, track(phrases.entries[:limit], "Tracing", console=Console(stderr=True)))
    typer.echo("layer  hits alone")
    for layer, accuracy in enumerate(choice.alone):
        typer.echo(f"{layer:5}  {accuracy:10.1%}")
    for reason in choice.skipped:
        typer.echo(f"left out: {reason}", err=True)
    typer.echo(f"These hit {choice.accuracy:.1%} of the {choice.phrases} phrases that they were chosen on:")
    typer.echo(f"REGROUND_LOCATE_LAYERS={','.join(map(str, choice.layers))}")
