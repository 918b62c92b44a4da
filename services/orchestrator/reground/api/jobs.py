"""The jobs API. Its routes only read and write job folders, so they work while Redis or every worker is down."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import FileResponse
from pydantic import Field

from reground.api import data, downloads
from reground.evaluation.summary import write_summary
from reground.jobs.feeder import Feeder
from reground.jobs.places import data_folder
from reground.jobs.preview import preview, without_roots
from reground.jobs.status import ACTIVE, JobStatus, Preview
from reground.jobs.store import ConflictError, Job, JobStore, job_id
from reground.requests import Request
from reground.runs import Run, RunSpec
from reground.runs.decisions import LOG
from reground.runs.folder import stamp
from reground_core import limits
from reground_core.errors import BusyError, InputError
from reground_core.http.observe import note
from reground_core.methods import Options
from reground_core.settings import Settings

KEY_CHARACTERS = 200


class JobRequest(RunSpec, Request):
    name: str | None = Field(None, max_length=limits.NAME_CHARACTERS, description="For people to know it by")
    idempotency_key: str | None = Field(None, max_length=KEY_CHARACTERS, description="Or the header of that name")

    def spec(self, settings: Settings) -> RunSpec:
        data_folder(settings)
        self.check_choice(settings)
        return RunSpec.model_validate_json(self.to_json(), extra="ignore")


def router(settings: Settings, feeder: Feeder) -> APIRouter:
    routes, store = APIRouter(prefix="/jobs", tags=["jobs"]), JobStore(settings.runs_dir)

    def started(id: str) -> Run:
        if (run := store.run(id)) is None:
            raise ConflictError(f"job {id} has not started")
        return run

    def told(status: JobStatus) -> JobStatus:
        status.error = status.error and without_roots(status.error, settings)
        status.caveats = [without_roots(line, settings) for line in status.caveats]
        return status

    def catch_up(id: str) -> None:
        """Review goes on after a job has written its summary."""
        decided, summarised = (stamp(store.folder(id) / name) for name in (LOG, "summary.json"))
        if decided and summarised and decided[1] >= summarised[1] and store.read(id).state == "done":
            # Failing that, the earlier summary stands.
            with suppress(InputError, OSError):
                run = started(id)
                write_summary(Run(run.folder, snapshot=run.last_snapshot()))

    @routes.post("/preview")
    def look(request: JobRequest) -> Preview:
        """What the job would work on, and why it would be refused. Nothing is started."""
        return preview(request.spec(settings), settings)

    @routes.post("", status_code=202)
    def submit(
        request: JobRequest, idempotency_key: Annotated[str | None, Header(max_length=KEY_CHARACTERS)] = None
    ) -> JobStatus:
        """Evaluate, label or audit a dataset of the data folder, or an upload. A repeated key gives the first job."""
        spec, key = request.spec(settings), idempotency_key or request.idempotency_key
        id = job_id(key)
        if (job := store.repeated(id, spec)) is None:
            if feeder.load >= settings.job_limit:
                raise BusyError(f"the queue is full, with {feeder.load} jobs: try again when one has ended")
            if (seen := preview(spec, settings)).refusal:
                raise InputError(seen.refusal)
            job = Job(
                id=id,
                name=(request.name or "").strip() or None,
                spec=spec,
                defaults=Options(**settings.chosen()),
                total=seen.regions,
                classes=seen.run_classes,
                caveats=seen.caveats,
                idempotency_key=key,
            )
            job = store.add(job)
            note("job accepted", job=id, regions=job.total)
        feeder.watch(id)
        return told(store.status(job))

    @routes.get("")
    def jobs(
        limit: Annotated[int, Query(ge=1, le=1000)] = 100, offset: Annotated[int, Query(ge=0)] = 0
    ) -> list[JobStatus]:
        """Newest first."""
        return list(map(told, store.statuses(store.all()[::-1][offset:][:limit])))

    @routes.get("/{id}")
    def job(id: str) -> JobStatus:
        catch_up(id)
        return told(store.status(store.read(id)))

    @routes.get("/{id}/results", response_class=downloads.JsonLines)
    def results(id: str) -> downloads.JsonLines:
        """One JSON line for each region that is finished so far, with its decision, in the dataset's order."""
        return downloads.result_lines(store.run(id))

    def sheet(id: str, name: str, command: str) -> FileResponse:
        catch_up(id)
        if not (file := store.folder(id) / name).is_file():
            raise ConflictError(f"only {command} that is done has {name}")
        return FileResponse(file, media_type="text/csv", filename=name)

    @routes.get("/{id}/suspects", response_class=FileResponse)
    def suspects(id: str) -> FileResponse:
        """A finished audit's suspects.csv."""
        return sheet(id, "suspects.csv", "an audit")

    @routes.get("/{id}/missing", response_class=FileResponse)
    def missing(id: str) -> FileResponse:
        """The likely missing objects, from a finished audit with `missing`."""
        return sheet(id, "missing.csv", "an audit with `missing`")

    @routes.get("/{id}/boxes", response_class=FileResponse)
    def boxes(id: str) -> FileResponse:
        """The duplicate and loose boxes, from the same."""
        return sheet(id, "boxes.csv", "an audit with `missing`")

    @routes.post("/{id}/cancel")
    def cancel(id: str) -> JobStatus:
        """Images in hand are finished, and all results are kept. A job that has ended stays as it is."""
        return told(store.status(store.change(id, ACTIVE, state="cancelled", waiting=None)))

    @routes.post("/{id}/resume")
    def resume(id: str) -> JobStatus:
        """Go on with a job that has ended: it follows its dataset, and tries failed regions again."""
        resumed = store.change(id, ("cancelled", "failed", "done"), state="queued", error=None)
        feeder.watch(id)
        return told(store.status(resumed))

    routes.include_router(downloads.router(started))
    whole = APIRouter()
    for part in (routes, data.router(settings)):
        whole.include_router(part)
    return whole
