"""`serve`, `worker`, `follow` and `keys`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from reground.cli.options import LOCATE, METHOD, MODELS, SERVER, with_settings

app = typer.Typer()

Host = Annotated[str, typer.Option(envvar="REGROUND_HOST", help="Beyond loopback it needs REGROUND_API_KEY.")]
JOBS: dict[str, tuple[type, str]] = {
    "data_dir": (Path, "The folder that jobs may read datasets from."),
    "runs_dir": (Path, "The folder that holds each job's run."),
}


class Service(StrEnum):
    agent = "agent"
    verifier = "verifier"
    mapper = "mapper"
    orchestrator = "orchestrator"


@app.command()
@with_settings(MODELS, LOCATE, METHOD, JOBS)
def serve(
    given: dict[str, Any],
    services: Annotated[list[Service] | None, typer.Argument(help="Everything in one process if left out.")] = None,
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="REGROUND_PORT", min=0, max=65535)] = 8000,
) -> None:
    """Serve the REST API and the web page, or some of the services behind them."""
    from reground.api import server
    from reground_core.settings import Settings

    server.run(Settings.load(**given), services or ["orchestrator", "worker"], host, port)


@app.command()
@with_settings(MODELS, LOCATE, JOBS)
def worker(
    given: dict[str, Any],
    host: Host = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /health and /metrics here.")] = None,
) -> None:
    """Take calls and jobs from the queue at REGROUND_REDIS_URL. Start as many as you like."""
    from reground.api import server
    from reground_core.errors import InputError
    from reground_core.settings import Settings

    settings = Settings.load(**given)
    if settings.redis_url is None:
        raise InputError("a worker needs REGROUND_REDIS_URL; without Redis, `reground serve` is its own worker")
    server.run(settings, ["worker"], host, port)


@app.command()
@with_settings(SERVER)
def follow(
    given: dict[str, Any],
    job: Annotated[str, typer.Argument(help="The job's id.")],
    out: Annotated[Path | None, typer.Option(help="A folder for its summary and results.")] = None,
) -> None:
    """Show the progress of a job on a server until it ends."""
    from reground.jobs.follow import follow_job
    from reground_core.settings import Settings

    follow_job(Settings.load(**given), job, out)


@app.command()
def keys(folder: Path) -> None:
    """Generate an API key and a Redis password in a folder for REGROUND_SECRETS_DIR. Existing ones are kept."""
    import os
    import secrets

    from reground_core.files import write_atomically

    # Redis runs as another user of the same group.
    os.umask(0o027)
    folder.mkdir(parents=True, exist_ok=True)
    key, password = folder / "reground_api_key", folder / "reground_redis_password"
    for file in (key, password):
        if not file.exists():
            write_atomically(file, secrets.token_hex(24))
    write_atomically(folder / "redis.conf", f"requirepass {password.read_text().strip()}\n")
    typer.echo(f"the API key is in {key}")
