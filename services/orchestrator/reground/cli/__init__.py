"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import sys

import typer

from reground.cli import interactive, paraphrase, review, runs, runs_results, serving, tuning

app = typer.Typer(
    help="Name image regions with a vision-language model, verify each name, and find wrong labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (interactive, runs, runs_results, review, serving, paraphrase, tuning):
    app.add_typer(commands.app)


def main() -> None:
    # Importing torch and Transformers, or opening a large dataset, makes millions of objects that all stay.
    gc.set_threshold(100_000)
    from reground_core.errors import RegroundError

    try:
        app(prog_name="reground")
    except Exception as error:
        if os.environ.get("REGROUND_DEBUG"):
            raise
        if isinstance(error, RegroundError | OSError):
            sys.exit(f"error: {error}")
        cause = str(error).strip().partition("\n")[0]
        sys.exit(f"error: {type(error).__name__}: {cause} (REGROUND_DEBUG=1 shows where)")
