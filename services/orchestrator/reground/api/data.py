"""The datasets that a server can work on: those of its data folder, and uploaded ones."""

import os
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from reground.jobs import archives
from reground.jobs.places import UPLOAD, data_folder, locate
from reground.jobs.preview import without_roots
from reground.jobs.store import ConflictError, JobStore
from reground.jobs.uploads import Uploads
from reground.runs.source import under
from reground_core.datasets.folders import allowed
from reground_core.errors import InputError
from reground_core.settings import Settings

LISTED_ENTRIES = 500
PIECE_BYTES = 16 * 2**20
ANNOTATION_SUFFIXES = (".json", ".jsonl", ".xml", ".yaml", ".yml")
RAW_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


class Listing(BaseModel):
    folders: list[str]
    files: list[str] = Field(description="Those that may hold a dataset's annotations")
    others: int = Field(description="The number of other files, and of entries past the first 500")


class UploadList(BaseModel):
    paths: list[str]
    archive_bytes: int = archives.ARCHIVE_BYTES
    unpacked_bytes: int = archives.UNPACKED_BYTES
    files: int = archives.MEMBERS


class NewUpload(BaseModel):
    name: str = Field(max_length=300, description="The archive's file name")
    bytes: int = Field(ge=1)


class Upload(BaseModel):
    id: str
    path: str = Field(description="What a job's `dataset` or `examples` calls it")
    piece_bytes: int = Field(PIECE_BYTES, description="A good size for each piece")


def router(settings: Settings) -> APIRouter:
    routes, uploads = APIRouter(tags=["data"]), Uploads(settings.runs_dir)

    @routes.get("/data")
    def listing(path: str = "") -> Listing:
        """What a folder holds, under the data folder or in an upload."""
        root, rest = locate(path, settings)
        try:
            with os.scandir(folder := under(rest, root)) as found:
                entries = [entry for entry in found if not entry.name.startswith(".") and entry.name.isprintable()]
        except InputError as error:
            raise InputError(without_roots(str(error), settings)) from None
        except OSError, ValueError:
            raise InputError(f"there is no folder {path!r} that can be read") from None
        entries = [entry for entry in entries if not entry.is_symlink() or allowed(folder / entry.name, root)]
        folders = sorted(entry.name for entry in entries if os.path.isdir(entry))[:LISTED_ENTRIES]
        named = (entry for entry in entries if entry.name.lower().endswith(ANNOTATION_SUFFIXES))
        files = sorted(entry.name for entry in named if os.path.isfile(entry))[:LISTED_ENTRIES]
        return Listing(folders=folders, files=files, others=len(entries) - len(folders) - len(files))

    @routes.get("/uploads")
    def uploaded() -> UploadList:
        """The uploaded datasets, and the limits on an archive."""
        data_folder(settings)
        return UploadList(paths=[UPLOAD + id for id in uploads.all()])

    @routes.post("/uploads", status_code=201)
    def begin(new: NewUpload) -> Upload:
        """Announce a zip or tar archive. Send its pieces in order, and then have it unpacked."""
        data_folder(settings)
        id = uploads.begin(new.name, new.bytes)
        return Upload(id=id, path=UPLOAD + id)

    @routes.put("/uploads/{id}", status_code=204, openapi_extra=RAW_BODY)
    async def add(id: str, request: Request, offset: Annotated[int, Query(ge=0)] = 0) -> None:
        """The body is the archive's bytes from `offset` on."""
        await run_in_threadpool(uploads.add, id, offset, await request.body())

    @routes.post("/uploads/{id}/unpack")
    def unpack(id: str) -> Upload:
        """A link, or a path that leaves the archive's folder, refuses it whole."""
        uploads.finish(id)
        return Upload(id=id, path=UPLOAD + id)

    @routes.delete("/uploads/{id}", status_code=204)
    def delete(id: str) -> None:
        """Refused while a job reads from it."""
        for job in JobStore(settings.runs_dir).all():
            if UPLOAD + id in (path.partition("/")[0] for path in (job.spec.dataset, *job.spec.examples)):
                raise ConflictError(f"job {job.id} reads from this upload")
        uploads.delete(id)

    return routes
