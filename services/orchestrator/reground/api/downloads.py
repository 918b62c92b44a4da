"""What a run gives through HTTP: its lines, and the corrected dataset. A server and `reground review` share these."""

import json
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from reground.exports import OUTCOME, ExportOptions, Tally
from reground.jobs.archives import zipped
from reground.runs import Run
from reground.runs.export_plan import Change, plan_export
from reground_core.datasets import can_write
from reground_core.errors import InputError

LINES_AT_ONCE = 200
LISTED_CHANGES = 100
LISTED_NOTES, NOTE_CHARACTERS = 8, 250


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


class Zip(StreamingResponse):
    media_type = "application/zip"


class Download(ExportOptions):
    name: str = Field(
        "corrected",
        max_length=60,
        pattern=r'^[^\x00-\x1f/\\:*?"<>|.][^\x00-\x1f/\\:*?"<>|]*$',
        description="Of the folder in the archive; with the format's suffix, of one annotation file",
    )


class Outlook(Tally):
    """What an export would do."""

    kind: str
    own_format: str
    needs_format: bool = Field(description="Whether the dataset can only be converted")
    first_changes: list[dict[str, str | int | float | None]]


def router(find: Callable[[str], Run]) -> APIRouter:
    """`find` gives the run of an id, or refuses."""
    routes = APIRouter()

    @routes.get("/{id}/export/plan")
    def plan(id: str, options: Annotated[ExportOptions, Query()]) -> Outlook:
        """What an export with these options would change, and how many regions are still unnamed."""
        state = find(id).refresh()
        made = plan_export(state, options)
        return Outlook(
            **dict(made.tally),
            kind=state.snapshot.settings.kind,
            own_format=made.dataset.format,
            needs_format=not can_write(made.dataset),
            first_changes=list(map(Change._asdict, made.changes[:LISTED_CHANGES])),
        )

    @routes.get("/{id}/export", response_class=Zip)
    def export(id: str, wanted: Annotated[Download, Query()]) -> Zip:
        """The corrected dataset as a zip archive: `NAME`, `NAME.changes.csv`, and the counts in `NAME.outcome.json`."""
        run, scratch = find(id), tempfile.TemporaryDirectory(prefix="reground-download-")
        try:
            done = run.export(Path(scratch.name, wanted.name), **wanted.model_dump(exclude={"name"}))
        except InputError as error:
            scratch.cleanup()
            raise InputError(str(error).replace(f"{scratch.name}/", "")) from None
        done.out, done.changes = Path(done.out.name), done.changes and Path(done.changes.name)
        Path(scratch.name, wanted.name + OUTCOME).write_text(done.model_dump_json(indent=1), encoding="utf-8")

        def content() -> Iterator[bytes]:
            with scratch:
                yield from zipped(Path(scratch.name))

        disposition = f"attachment; filename*=UTF-8''{quote(wanted.name)}.zip"
        # A page saves the archive unread, and so gets the notes here.
        notes = json.dumps([note[:NOTE_CHARACTERS] for note in done.notes[:LISTED_NOTES]])
        return Zip(content(), headers={"Content-Disposition": disposition, "Reground-Notes": notes})

    return routes


def result_lines(run: Run | None) -> JsonLines:
    lines = (f"{json.dumps(line)}\n" for line in (run.lines() if run else ()))
    return JsonLines(iter(lambda: "".join(islice(lines, LINES_AT_ONCE)), ""))
