"""Jobs as files. A job's folder is its run folder, and holds all that is needed to finish it."""

import hashlib
import json
import logging
import re
import time
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from reground.evaluation.reports.findings import caveats, found
from reground.jobs.resuming import LIST_SECONDS, ChangeWatch, resume_reason
from reground.jobs.status import ACTIVE, JobStatus, State
from reground.runs import Run, RunSpec
from reground.runs.folder import is_run
from reground.runs.work import Stage
from reground_core.errors import InputError, UnavailableError, explain
from reground_core.files import read_text, write_atomically
from reground_core.http.observe import note
from reground_core.methods import Options

_ID = re.compile("[0-9a-f]{16}")


class NoJobError(InputError):
    status = 404


class ConflictError(InputError):
    status = 409


class Job(BaseModel):
    id: str
    name: str | None = None
    spec: RunSpec
    defaults: Options = Field(description="The orchestrator's, when it accepted the job")
    total: int
    classes: str | None = Field(None, description="As they were understood then")
    caveats: list[str] = Field([], description="What was known then of all that it leaves out")
    idempotency_key: str | None = None
    state: State = "queued"
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    started: float = Field(0, description="When it last began to run, in Unix time")
    done_before: int = Field(0, description="The regions that were finished by then")
    waiting: str | None = None
    error: str | None = None


def job_id(idempotency_key: str | None) -> str:
    """One key means one folder, so that two submissions at the same moment cannot make two jobs."""
    return hashlib.sha256((idempotency_key or uuid.uuid4().hex).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class JobStore:
    root: Path
    _watch: ChangeWatch = field(default_factory=ChangeWatch, init=False, compare=False)

    def folder(self, id: str) -> Path:
        if not _ID.fullmatch(id) or not (self.root / id / "job.json").is_file():
            raise NoJobError(f"there is no job {id[:40]!r}")
        return self.root / id

    def read(self, id: str) -> Job:
        file = self.folder(id) / "job.json"
        try:
            return Job.model_validate_json(read_text(file))
        except ValidationError as error:
            raise InputError(f"{file} is damaged: {explain(error)}") from None

    def all(self) -> list[Job]:
        """Oldest first."""
        jobs = []
        for file in self.root.glob("*/job.json"):
            try:
                jobs.append(self.read(file.parent.name))
            except InputError as error:
                note("skipped a job", logging.WARNING, cause=str(error))
        return sorted(jobs, key=lambda job: job.created)

    def repeated(self, id: str, spec: RunSpec) -> Job | None:
        """The job that an earlier submission with this key made."""
        with suppress(NoJobError):
            job = self.read(id)
            if job.spec.model_dump() != spec.model_dump():
                raise ConflictError(f"this idempotency key belongs to job {id}, which has other options")
            return job
        return None

    def add(self, job: Job) -> Job:
        folder = self.root / job.id
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".job.lock"):
                if earlier := self.repeated(job.id, job.spec):
                    return earlier
                self._write(job)
        except OSError as error:
            raise UnavailableError(f"cannot write to the runs folder {self.root}: {error.strerror}") from None
        return job

    def change(self, id: str, when: Collection[State], **changes: Any) -> Job:
        """Only a job that is still in one of these states changes, so a worker never undoes a cancel."""
        with FileLock(self.folder(id) / ".job.lock"):
            job = self.read(id)
            if job.state in when:
                job = job.model_copy(update=changes)
                self._write(job)
                note("job changed", job=id, state=job.state, cause=job.error or job.waiting or "")
        return job

    def run(self, id: str) -> Run | None:
        """None until a worker has started the job."""
        folder = self.folder(id)
        return Run.open(folder) if is_run(folder) else None

    def statuses(self, jobs: Sequence[Job]) -> list[JobStatus]:
        """For a list, which must be quick: it has no summaries, and learns of a changed dataset a little late."""
        deadline = time.monotonic() + LIST_SECONDS
        return [self.status(job, deadline).model_copy(update={"summary": None}) for job in jobs]

    def status(self, job: Job, deadline: float | None = None) -> JobStatus:
        """A damaged folder shows as the job's error, and so hides no other job from a list."""
        status, summary = _as_submitted(job), {}
        try:
            if run := self.run(job.id):
                progress, stage = run.progress(), Stage.read(run.folder)
                status.done, status.total, status.failed = progress.done, progress.total or job.total, progress.failed
                status.stage = stage.title or None if job.state == "running" else None
                status.caveats = [*filter(None, [stage.warning]), *job.caveats]
            if job.state == "done" or (job.error or "").startswith("every region failed"):
                summary = json.loads(read_text(self.root / job.id / "summary.json"))
            if job.state == "done":
                # Review goes on after the summary is written, so the sentence says nothing of it.
                status.finding = found({**summary, "decided": 0, "proof": None})
                status.summary, status.caveats = summary, list(caveats(summary))
            status.resume = resume_reason(status, run, summary, self._watch, deadline)
        except (InputError, json.JSONDecodeError) as error:
            status.error, status.resume = str(error), None if job.state in ACTIVE else "unfinished"
        except KeyError, TypeError:
            status.error, status.resume = "the job's summary.json is damaged", "unfinished"
        if job.state == "done":
            status.eta_seconds = 0
        elif job.state == "running" and not job.waiting and status.done > job.done_before:
            each = max(time.time() - job.started, 0) / (status.done - job.done_before)
            status.eta_seconds = round(each * (status.total - status.done), 1)
        return status

    def _write(self, job: Job) -> None:
        write_atomically(self.root / job.id / "job.json", job.model_dump_json(indent=1, exclude_none=True))


def _as_submitted(job: Job) -> JobStatus:
    spec, method = job.spec, None
    dataset = re.sub(r"^upload:([\w-]+)-[0-9a-f]{8}", r"\1", spec.dataset)
    with suppress(InputError):
        resolved = spec.resolve(job.defaults)
        method = f"{resolved.method}{', fast' if resolved.fast else ''}"
    return JobStatus(
        **job.model_dump(include={"id", "state", "created", "total", "waiting", "error", "caveats"}),
        **spec.model_dump(include={"kind", "dataset", "examples", "limit"}),
        name=job.name or f"{spec.kind.capitalize()} {dataset}",
        method=method,
        classes=job.classes or (spec.classes[:200] if isinstance(spec.classes, str) else None),
        done=0,
        failed=0,
    )
