"""Reground over HTTP. It imports no model code."""

import json
import os
from typing import Any

import httpx
from reground_core.http.client import checked, connection, reaching
from reground_core.images import Photo
from reground_core.methods import Options
from reground_core.protocols import Location
from reground_core.regions import Region
from reground_core.vocabulary import Vocabulary

from reground.interface import Interface
from reground.results import Grounding


class Client(Interface):
    """A client of `reground serve`. The key is `REGROUND_API_KEY` unless one is given."""

    def __init__(self, url: str = "http://127.0.0.1:8000", api_key: str | None = None) -> None:
        self._http = httpx.Client(**connection(url, api_key or os.environ.get("REGROUND_API_KEY")))

    def close(self) -> None:
        self._http.close()

    def _ground(
        self, photo: Photo, regions: list[Region], vocabulary: Vocabulary | None, options: Options
    ) -> Grounding:
        form = options.chosen() | {"regions": json.dumps([region.model_dump(exclude_none=True) for region in regions])}
        if vocabulary is not None:
            form["classes"] = json.dumps(vocabulary.model_dump(exclude_defaults=True)["categories"])
        return Grounding.model_validate(self._call("POST", "/ground", data=form, files={"image": photo.file}))

    def _locate(self, photo: Photo, phrases: list[str]) -> list[Location]:
        answer = self._call("POST", "/locate", data={"phrase": json.dumps(phrases)}, files={"image": photo.file})
        return [Location.model_validate(location) for location in answer]

    def _call(self, verb: str, path: str, **arguments: Any) -> Any:
        with reaching(self._http.base_url):
            return checked(self._http.request(verb, path, **arguments)).json()
