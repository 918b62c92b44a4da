"""`review`."""

from pathlib import Path
from typing import Annotated

import typer

from reground.cli.runs_results import MovedDataset, MovedImages

app = typer.Typer()

HOST = "127.0.0.1"


@app.command()
def review(
    run: Annotated[Path, typer.Argument(help="The folder of a `label` or `audit` run.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    browse: Annotated[bool, typer.Option("--open/--no-open", help="Open the page in a browser.")] = True,
    dataset: MovedDataset = None,
    images: MovedImages = None,
) -> None:
    """Accept or correct a run's labels in the browser. Each decision teaches the rest, and no model is loaded."""
    import asyncio
    import gc
    import threading
    import webbrowser

    # Starting makes many objects and next to no garbage, and looking for it would take a sixth of the time.
    gc.disable()
    from reground.web.apps import review_app
    from reground.web.review import Review
    from reground_core.http.serve import claim_port, serve
    from reground_core.settings import Settings

    settings = Settings.load()
    with claim_port(HOST, port, settings.key) as claimed:
        opened = Review(run, dataset, images)
        served = review_app(opened, settings.key)
        claimed.listen()
        url = f"http://{HOST}:{claimed.getsockname()[1]}/"
        regions = len(opened.cards.state.snapshot)
        gc.enable()
        typer.echo(f"Review {regions:,} regions at {url} (Ctrl-C stops; each decision is saved at once)")
        if browse:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        asyncio.run(serve(served, claimed, settings.stop_seconds))
