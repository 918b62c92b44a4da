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
from reground.jobs.status import ACTIVE, JobStatus
from reground.replacing import check_replaceable
from reground.requests import Request
from reground.runs import RunSpec
from reground_core.errors import InputError, RegroundError
from reground_core.files import appearing
from reground_core.settings import Settings

FILES = {
    "summary.json": (b'"kind"', b'"seeds"', b'"shares_rounds"'),
    "results.jsonl": (b'{"image": ', b'"region_id": ', b'"status": '),
    "suspects.csv": (b"image,region_id,given,suggested,score",),
    "missing.csv": (b"image,x1,y1,x2,y2,suggested,score",),
    "boxes.csv": (b"image,region_id,fault,same_as",),
}
"""Each with what shows that Reground wrote it."""
INTERRUPTED = 130


def submit_and_follow(settings: Settings, spec: RunSpec, out: Path | None) -> None:
    """The paths of `spec` start at the server's data folder."""
    _check(out)
    expected = settings.model_dump(include=settings.model_fields_set & set(Request.model_fields), exclude_none=True)
    with _client(settings) as client:
        job = client.submit(
            **expected | settings.chosen() | spec.model_dump(exclude_defaults=True), name=(out and out.name) or None
        )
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
        raise RegroundError(f"job {id} {ending}{f'; POST /jobs/{id}/resume goes on with it' if job.resume else ''}")
    print_summaries({id: job.summary})
    if job.kind != "evaluate":
        fetch = shlex.join(["reground", "export", id, "--server", str(settings.server), "--out", "PATH"])
        print(f"Next: review at {str(settings.server).rstrip('/')}/#/review/{id}, and then: {fetch}", file=sys.stderr)


def _client(settings: Settings) -> Client:
    if settings.server is None:
        raise InputError("give the orchestrator's URL with --server or REGROUND_SERVER")
    return Client(settings.server, settings.key)


def _watch(client: Client, id: str) -> JobStatus:
    console = Console(stderr=True)
    console.print(f"job {id}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("regions, {task.description}", markup=False)
    with Progress(*columns, console=console) as bar:
        task, said = bar.add_task("queued", total=None), set[str]()

        def show(job: JobStatus) -> None:
            left = f"{timedelta(seconds=round(job.eta_seconds))} left" if job.eta_seconds else job.state
            text = f"{job.failed} failed, {f'paused: {job.waiting}' if job.waiting else left}"
            for line in (line for line in job.caveats if line not in said and job.state in ACTIVE):
                console.print(line, markup=False, highlight=False, soft_wrap=True)
                said.add(line)
            bar.update(task, completed=job.done, total=job.total, description=text)

        return client.wait(id, show)


def _check(out: Path | None) -> None:
    if out is None or not out.exists():
        return
    if not out.is_dir() or {file.name for file in out.iterdir() if not file.name.startswith(".")} - FILES.keys():
        raise InputError(f"{out} holds something other than a job's results: choose another --out")
    for name, marks in FILES.items():
        check_replaceable(out / name, "a result", *marks)


def _save(client: Client, job: JobStatus, out: Path) -> None:
    # The job may have taken hours.
    _check(out)
    for name in FILES:
        (out / name).unlink(missing_ok=True)
    with appearing(out / "results.jsonl") as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in client.results(job.id))
    if job.summary:
        sheets = {"suspects": client.suspects} if job.kind == "audit" else {}
        sheets |= {"missing": client.missing, "boxes": client.boxes} if "duplicates" in job.summary else {}
        for name, fetch in sheets.items():
            (out / f"{name}.csv").write_text(fetch(job.id), encoding="utf-8", newline="")
        (out / "summary.json").write_text(json.dumps(job.summary, indent=1), encoding="utf-8")
