"""`--server`: a job from the command line."""

import json
import shlex
import sys
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from reground.client import Client
from reground.evaluation.reports.terminal import print_summaries
from reground.jobs.status import JobStatus
from reground.requests import Request
from reground.runs import RunSpec
from reground_core.errors import InputError, RegroundError
from reground_core.settings import Settings

FILES = {"summary.json", "results.jsonl", "suspects.csv"}
INTERRUPTED = 130


def submit_and_follow(settings: Settings, spec: RunSpec, out: Path | None) -> None:
    """The paths of `spec` start at the server's data folder."""
    _check(out)
    expected = settings.model_dump(include=settings.model_fields_set & set(Request.model_fields), exclude_none=True)
    with _client(settings) as client:
        job = client.submit(**expected | settings.chosen() | spec.model_dump(exclude_defaults=True))
    follow_job(settings, job.id, out)


def follow_job(settings: Settings, id: str, out: Path | None) -> None:
    _check(out)
    with _client(settings) as client:
        try:
            job = _watch(client, id)
        except KeyboardInterrupt:
            again = ["reground", "follow", id, "--server", str(settings.server), *(["--out", str(out)] if out else [])]
            print(f"The job goes on. To follow it again: {shlex.join(again)}", file=sys.stderr)
            raise SystemExit(INTERRUPTED) from None
        if out:
            _save(client, job, out)
    if job.summary is None:
        ending = f"failed: {job.error}" if job.error else "was cancelled"
        raise RegroundError(f"job {id} {ending}; POST /jobs/{id}/resume goes on with it")
    print_summaries({id: job.summary})
    if job.failed == job.total:
        raise InputError(f"every region failed: {next(iter(job.summary['errors']))}")


def _client(settings: Settings) -> Client:
    if settings.server is None:
        raise InputError("give the orchestrator's URL with --server or REGROUND_SERVER")
    return Client(settings.server, settings.key)


def _watch(client: Client, id: str) -> JobStatus:
    console = Console(stderr=True)
    console.print(f"job {id}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("regions, {task.description}", markup=False)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("queued", total=None)

        def show(job: JobStatus) -> None:
            left = f"{timedelta(seconds=round(job.eta_seconds))} left" if job.eta_seconds else job.state
            text = f"{job.failed} failed, {f'paused: {job.waiting}' if job.waiting else left}"
            bar.update(task, completed=job.done, total=job.total, description=text)

        return client.wait(id, show)


def _check(out: Path | None) -> None:
    if out and out.exists() and (not out.is_dir() or {file.name for file in out.iterdir()} - FILES):
        raise InputError(f"{out} holds something other than a job's results: choose another --out")


def _save(client: Client, job: JobStatus, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        (out / name).unlink(missing_ok=True)
    with (out / "results.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in client.results(job.id))
    if job.summary:
        if job.kind == "audit":
            (out / "suspects.csv").write_text(client.suspects(job.id), encoding="utf-8", newline="")
        (out / "summary.json").write_text(json.dumps(job.summary, indent=1), encoding="utf-8")
