"""`serve`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from reground.cli.options import METHOD, MODELS, with_settings

app = typer.Typer()


class Service(StrEnum):
    agent = "agent"
    verifier = "verifier"
    mapper = "mapper"
    orchestrator = "orchestrator"


@app.command()
@with_settings(MODELS, METHOD)
def serve(
    given: dict[str, Any],
    services: Annotated[list[Service] | None, typer.Argument(help="Everything in one process if left out.")] = None,
    host: Annotated[str, typer.Option(envvar="REGROUND_HOST", help="Beyond loopback it needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="REGROUND_PORT", min=0, max=65535)] = 8000,
) -> None:
    """Serve the REST API and the web page, or some of the services behind them."""
    from reground_core.settings import Settings

    from reground.api import server
    from reground.wiring import build_stack

    settings = Settings.load(**given)
    server.serve(server.build_app(settings, build_stack(settings), services or ["orchestrator"]), settings, host, port)
