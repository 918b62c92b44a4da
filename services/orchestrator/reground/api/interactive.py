"""`POST /ground`, `POST /find` and `POST /locate`, as JSON or as a form."""

import base64
import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders, UploadFile

from reground.requests import FindRequest, GroundRequest, PhraseRequest
from reground.responder import Responder
from reground.results import Findings, Grounding
from reground_core import limits
from reground_core.errors import InputError
from reground_core.protocols import Location

_FILE = {"type": "string", "format": "binary"}
_NAMING = {
    "classes": {"type": "string", "description": "As in the JSON body: a name, a comma-separated list or JSON"},
    "examples": {"type": "string", "description": "A path in the server's data folder. It may be repeated"},
}


def router(responder: Responder) -> APIRouter:
    routes = APIRouter(route_class=_FormOrJson, tags=["interactive"])

    @routes.post(
        "/ground",
        openapi_extra=_form(
            regions={"type": "string", "description": "JSON, as in the JSON body"},
            **_NAMING,
            mask={**_FILE, "description": "A PNG mask: one more region. It may be repeated"},
        ),
    )
    async def ground(request: GroundRequest) -> Grounding:
        """Name each region of an image, and verify the name. A bad region fails alone."""
        return await responder.ground(request)

    @routes.post("/find", openapi_extra=_form(**_NAMING))
    async def find(request: FindRequest) -> Findings:
        """Find the objects in an image, and name each. Examples teach what an object is."""
        return await responder.find(request)

    @routes.post("/locate", openapi_extra=_form(phrase={"type": "string"}))
    async def locate(request: PhraseRequest) -> Location | list[Location]:
        """Find where a phrase is in an image."""
        locations = await responder.locate(request)
        return locations[0] if isinstance(request.phrase, str) else locations

    return routes


def _form(**fields: dict[str, str]) -> dict[str, Any]:
    schema = {"type": "object", "required": ["image"], "properties": {"image": _FILE, **fields}}
    return {"requestBody": {"content": {"multipart/form-data": {"schema": schema}}}}


class _FormOrJson(APIRoute):
    """A multipart form is rewritten as the JSON body that it stands for. Any other body is taken for JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_either(request: Request) -> Response:
            is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
            body = json.dumps(await _read_form(request)).encode() if is_form else await request.body()
            scope = dict(request.scope)
            MutableHeaders(scope=scope)["content-type"] = "application/json"

            async def receive() -> dict[str, Any]:
                return {"type": "http.request", "body": body}

            return await handle(Request(scope, receive))

        return handle_either


async def _read_form(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    masks = []
    async with request.form(max_part_size=limits.REQUEST_BYTES, max_files=limits.REGIONS + 3) as form:
        for name, value in form.multi_items():
            content = await value.read() if isinstance(value, UploadFile) else value
            if name in ("image", "mask"):
                text = content if isinstance(content, str) else base64.b64encode(content).decode()
            else:
                text = _field(name, content)
            if name == "mask":
                masks.append({"mask": text})
            elif name == "examples":
                fields.setdefault(name, []).extend(text if isinstance(text, list) else [text])
            elif name in fields:
                raise InputError(f"the form has {name} twice: give several values as one JSON list")
            else:
                fields[name] = text
    if masks and isinstance(regions := fields.setdefault("regions", []), list):
        regions += masks
    return fields


def _field(name: str, content: str | bytes) -> Any:
    try:
        text = content if isinstance(content, str) else content.decode("utf-8-sig")
        return json.loads(text) if name == "regions" or text.lstrip().startswith("[") else text
    except (ValueError, RecursionError) as error:
        raise InputError(f"the form's {name} does not parse: {error}") from None
