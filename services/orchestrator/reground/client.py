"""Reground over HTTP. It imports no model code."""

import json
import os
import re
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from pydantic_core import to_jsonable_python

from reground.exports import OUTCOME, Exported, ExportOptions, changes_file
from reground.interface import Interface
from reground.jobs.status import ACTIVE, JobStatus, Preview
from reground.requests import FindOptions, LabelledRegion
from reground.results import Findings, Grounding
from reground_core.errors import ModelError, UnavailableError
from reground_core.files import appearing, refuse_existing
from reground_core.http.client import checked, connection, reaching
from reground_core.images import Photo
from reground_core.methods import Options
from reground_core.protocols import Location
from reground_core.vocabulary import Vocabulary

POLL_SECONDS = 0.5


class Client(Interface):
    """A client of `reground serve`. The key is `REGROUND_API_KEY` unless one is given."""

    def __init__(self, url: str = "http://127.0.0.1:8000", api_key: str | None = None) -> None:
        self._http = httpx.Client(**connection(url, api_key or os.environ.get("REGROUND_API_KEY")))

    def close(self) -> None:
        self._http.close()

    def submit(self, kind: str, dataset: str | os.PathLike[str], **options: Any) -> JobStatus:
        """Start a job. `options` are those of `POST /jobs`; paths start at the server's data folder."""
        body = to_jsonable_python({"kind": kind, "dataset": dataset, **options}, exclude_none=True)
        return JobStatus.model_validate(self._call("POST", "/jobs", json=body))

    def preview(self, kind: str, dataset: str | os.PathLike[str], **options: Any) -> Preview:
        """What `submit` would work on, and why it would be refused."""
        body = to_jsonable_python({"kind": kind, "dataset": dataset, **options}, exclude_none=True)
        return Preview.model_validate(self._call("POST", "/jobs/preview", json=body))

    def upload(self, archive: str | os.PathLike[str]) -> str:
        """Send a dataset as a zip or tar archive. It returns the path that `submit` takes."""
        archive = Path(archive).expanduser()
        begun = self._call("POST", "/uploads", json={"name": archive.name, "bytes": archive.stat().st_size})
        with archive.open("rb") as file:
            while piece := file.read(begun["piece_bytes"]):
                self._send("PUT", f"/uploads/{begun['id']}", params={"offset": file.tell() - len(piece)}, content=piece)
        return self._call("POST", f"/uploads/{begun['id']}/unpack")["path"]

    def jobs(self, limit: int = 100, offset: int = 0) -> list[JobStatus]:
        """Newest first."""
        listed = self._call("GET", "/jobs", params={"limit": limit, "offset": offset})
        return [JobStatus.model_validate(job) for job in listed]

    def job(self, id: str) -> JobStatus:
        return JobStatus.model_validate(self._call("GET", _job_path(id)))

    def cancel(self, id: str) -> JobStatus:
        return JobStatus.model_validate(self._call("POST", f"{_job_path(id)}/cancel"))

    def resume(self, id: str) -> JobStatus:
        return JobStatus.model_validate(self._call("POST", f"{_job_path(id)}/resume"))

    def wait(self, id: str, show: Callable[[JobStatus], object] = lambda _: None) -> JobStatus:
        """Until the job is done, failed or cancelled. Once it has been found, an outage is waited out."""
        status = self.job(id)
        while True:
            show(status)
            if status.state not in ACTIVE:
                return status
            time.sleep(POLL_SECONDS)
            try:
                status = self.job(id)
            except UnavailableError as error:
                status = status.model_copy(update={"waiting": str(error), "eta_seconds": None})

    def results(self, id: str) -> Iterator[dict[str, Any]]:
        """One object for each region that is finished so far."""
        with reaching(self._http.base_url), self._http.stream("GET", f"{_job_path(id)}/results") as response:
            yield from map(json.loads, checked(response).iter_lines())

    def suspects(self, id: str) -> str:
        """A finished audit's suspects.csv."""
        return self._send("GET", f"{_job_path(id)}/suspects").text

    def missing(self, id: str) -> str:
        """The missing.csv of a finished audit with `missing`."""
        return self._send("GET", f"{_job_path(id)}/missing").text

    def boxes(self, id: str) -> str:
        """Its boxes.csv."""
        return self._send("GET", f"{_job_path(id)}/boxes").text

    def export(self, id: str, out: str | os.PathLike[str], **options: Any) -> Exported:
        """Fetch what `Run.export` would write on the server, with its list of changes. Nothing is overwritten."""
        changes = changes_file(out := Path(out).expanduser())
        name = re.sub(r"^\.|[^\w.-]", "_", out.name[-60:].lower())
        wanted = ExportOptions.checked(**options).model_dump(exclude_defaults=True) | {"name": name}
        refuse_existing(*([] if name.endswith(".jsonl") else [changes]))
        with appearing(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent.parent) as scratch:
            self._unzip(f"{_job_path(id)}/export", wanted, Path(scratch))
            done = Exported.model_validate_json(Path(scratch, name + OUTCOME).read_bytes())
            Path(scratch, name).rename(draft)
            if done.changes:
                with appearing(changes) as listed:
                    changes_file(Path(scratch, name)).rename(listed)
        return done.model_copy(update={"out": out, "changes": done.changes and changes})

    def _unzip(self, path: str, query: dict[str, Any], folder: Path) -> None:
        with tempfile.TemporaryFile(dir=folder) as file:
            with reaching(self._http.base_url), self._http.stream("GET", path, params=query) as response:
                file.writelines(checked(response).iter_bytes())
            try:
                zipfile.ZipFile(file).extractall(folder)
            except zipfile.BadZipFile:
                raise ModelError(f"{self._http.base_url.host} sent no whole archive: try again") from None

    def _ground(
        self,
        photo: Photo,
        regions: Sequence[LabelledRegion],
        vocabulary: Vocabulary | None,
        examples: list[str],
        options: Options,
    ) -> Grounding:
        form = options.chosen() | {"regions": json.dumps([region.model_dump(exclude_none=True) for region in regions])}
        return Grounding.model_validate(self._name("/ground", photo, form, vocabulary, examples))

    def _find(
        self, photo: Photo, own: FindOptions, vocabulary: Vocabulary | None, examples: list[str], options: Options
    ) -> Findings:
        return Findings.model_validate(self._name("/find", photo, options.chosen() | dict(own), vocabulary, examples))

    def _name(
        self, path: str, photo: Photo, form: dict[str, Any], vocabulary: Vocabulary | None, examples: list[str]
    ) -> Any:
        if examples:
            form["examples"] = json.dumps(examples)
        if vocabulary is not None:
            form["classes"] = json.dumps(vocabulary.model_dump(exclude_defaults=True)["categories"])
        return self._call("POST", path, data=form, files={"image": photo.file})

    def _locate(self, photo: Photo, phrases: list[str]) -> list[Location]:
        answer = self._call("POST", "/locate", data={"phrase": json.dumps(phrases)}, files={"image": photo.file})
        return [Location.model_validate(location) for location in answer]

    def _call(self, verb: str, path: str, **arguments: Any) -> Any:
        try:
            return self._send(verb, path, **arguments).json()
        except json.JSONDecodeError:
            raise ModelError(f"{self._http.base_url.host} does not answer as Reground does: check the URL") from None

    def _send(self, verb: str, path: str, **arguments: Any) -> httpx.Response:
        with reaching(self._http.base_url):
            return checked(self._http.request(verb, path, **arguments))


def _job_path(id: str) -> str:
    return f"/jobs/{quote(id, safe='') or '-'}"
