"""The jobs API. Its routes only read and write job folders, so they work while Redis or every worker is down."""

import json
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import Field

from reground.jobs.feeder import Feeder
from reground.jobs.status import ACTIVE, JobStatus
from reground.jobs.steps import data_folder
from reground.jobs.store import ConflictError, Job, JobStore, job_id
from reground.requests import Request
from reground.runs import RunSpec
from reground.runs.following import check_source, choose_method
from reground.runs.source import Address, Source
from reground_core.errors import BusyError
from reground_core.http.observe import note
from reground_core.methods import Options
from reground_core.settings import Settings

KEY_CHARACTERS = 200
LINES_AT_ONCE = 200


class JobRequest(RunSpec, Request):
    idempotency_key: str | None = Field(None, max_length=KEY_CHARACTERS, description="Or the header of that name")


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


def router(settings: Settings, feeder: Feeder) -> APIRouter:
    routes, store = APIRouter(prefix="/jobs", tags=["jobs"]), JobStore(settings.runs_dir)

    @routes.post("", status_code=202)
    def submit(
        request: JobRequest, idempotency_key: Annotated[str | None, Header(max_length=KEY_CHARACTERS)] = None
    ) -> JobStatus:
        """Evaluate, label or audit a dataset under the server's data folder. A repeated key gives the first job."""
        root, key = data_folder(settings), idempotency_key or request.idempotency_key
        request.check_choice(settings)
        request.resolve(settings)
        spec = RunSpec.model_validate_json(request.to_json(), extra="ignore")
        id = job_id(key)
        if (job := store.repeated(id, spec)) is None:
            if feeder.load >= settings.job_limit:
                raise BusyError(f"the queue is full, with {feeder.load} jobs: try again when one has ended")
            source = Source.open(Address.of(spec, root))
            check_source(spec, source)
            choose_method(spec, settings, source.dataset.format, source.dataset.vocabulary)
            total, defaults = source.total, Options(**settings.chosen())
            job = store.add(Job(id=id, spec=spec, defaults=defaults, total=total, idempotency_key=key))
            note("job accepted", job=id, regions=total)
        feeder.watch(id)
        return store.status(job)

    @routes.get("")
    def jobs(
        limit: Annotated[int, Query(ge=1, le=1000)] = 100, offset: Annotated[int, Query(ge=0)] = 0
    ) -> list[JobStatus]:
        """Newest first."""
        return [store.status(job, with_summary=False) for job in store.all()[::-1][offset:][:limit]]

    @routes.get("/{id}")
    def job(id: str) -> JobStatus:
        return store.status(store.read(id))

    @routes.get("/{id}/results", response_class=JsonLines)
    def results(id: str) -> JsonLines:
        """One JSON line for each region that is finished so far, in the dataset's order."""
        run = store.run(id)
        lines = (f"{json.dumps(line)}\n" for line in (run.lines() if run else ()))
        return JsonLines(iter(lambda: "".join(islice(lines, LINES_AT_ONCE)), ""))

    @routes.get("/{id}/suspects", response_class=FileResponse)
    def suspects(id: str) -> FileResponse:
        """A finished audit's suspects.csv."""
        if not (file := store.folder(id) / "suspects.csv").is_file():
            raise ConflictError("only an audit that is done has suspects")
        return FileResponse(file, media_type="text/csv", filename=file.name)

    @routes.post("/{id}/cancel")
    def cancel(id: str) -> JobStatus:
        """Images in hand are finished, and all results are kept. A job that has ended stays as it is."""
        return store.status(store.change(id, ACTIVE, state="cancelled", waiting=None))

    @routes.post("/{id}/resume")
    def resume(id: str) -> JobStatus:
        """Go on with a job that has ended: it follows its dataset, and tries failed regions again."""
        resumed = store.change(id, ("cancelled", "failed", "done"), state="queued", error=None)
        feeder.watch(id)
        return store.status(resumed)

    return routes
