"""Clients of the agent, verifier and mapper. Each has the methods of the service that it calls."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx
import numpy as np
from pydantic import BaseModel, TypeAdapter

from reground_core.encoders.protocol import EmbedRequest, LogitScale, PackedVectors, TextsRequest
from reground_core.errors import InputError, ModelError, UnavailableError, error_for
from reground_core.finding import FindRequest, Found, Search, TeachRequest
from reground_core.http.observe import request_id
from reground_core.protocols import (
    Identity,
    JudgeRequest,
    LocateRequest,
    Location,
    MapRequest,
    Match,
    Proposal,
    ProposeRequest,
    Verdict,
)

TIMEOUT = httpx.Timeout(1800, connect=5)


class DroppedError(UnavailableError):
    """The service took the call and went away. The call itself may be what ended it."""


def connection(url: str, api_key: str | None) -> dict[str, Any]:
    """Arguments for an httpx client, plain or async."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise InputError(f"a server's URL does not parse: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InputError(f"a server's URL starts with http:// or https:// and a host, unlike {url!r}")
    if api_key and not (api_key.isascii() and api_key.isprintable() and api_key == api_key.strip()):
        raise InputError("the API key must be printable ASCII, with no space or line break around it")
    return {"base_url": url, "timeout": TIMEOUT, "headers": {"Authorization": f"Bearer {api_key}"} if api_key else {}}


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        cause = str(error) or type(error).__name__
        kind = DroppedError if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError) else UnavailableError
        raise kind(f"cannot reach {url.copy_with(userinfo=b'')}: {cause}") from None


def checked(response: httpx.Response) -> httpx.Response:
    """The response, or the error that the service raised."""
    if response.is_success:
        return response
    try:
        detail = json.loads(response.read())["detail"]
    except ValueError, KeyError, TypeError:
        # Not one of ours: a proxy in front of a service that is down, or another program altogether.
        kind = UnavailableError if response.is_server_error else ModelError
        raise kind(f"{response.url.host} answered {response.status_code} {response.reason_phrase}") from None
    raise error_for(response.status_code, str(detail))


_adapter = cache(TypeAdapter)


class _Service:
    name: str

    def __init__(self, url: str, api_key: str | None) -> None:
        self._http = httpx.AsyncClient(**connection(url, api_key))

    async def identify(self) -> Identity:
        return await self._call("identify", None, Identity)

    async def warm_up(self) -> None:
        """Each service warms itself up when it starts."""

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _call[T](self, verb: str, request: BaseModel | None, answer: type[T]) -> T:
        body = await asyncio.to_thread(request.model_dump_json, exclude_defaults=True) if request else None
        headers = {"Content-Type": "application/json", "X-Request-ID": request_id.get()}
        with reaching(self._http.base_url):
            response = await self._http.post(f"/{self.name}/{verb}", content=body, headers=headers)
        if response.status_code in (401, 403, 404):
            raise ModelError(f"the {self.name} answered {response.status_code}: check its URL and REGROUND_API_KEY")
        return _adapter(answer).validate_json(checked(response).content)  # type: ignore[arg-type]


class AgentClient(_Service):
    name = "agent"

    async def propose(self, request: ProposeRequest) -> list[Proposal]:
        return await self._call("propose", request, list[Proposal])


class FinderClient(_Service):
    name = "agent"

    async def identify_finder(self, request: Search) -> str:
        return await self._call("identify_finder", request, str)

    async def teach(self, request: TeachRequest) -> list[str]:
        return await self._call("teach", request, list[str])

    async def find(self, request: FindRequest) -> list[Found]:
        return await self._call("find", request, list[Found])


class VerifierClient(_Service):
    name = "verifier"

    async def judge(self, request: JudgeRequest) -> list[Verdict]:
        return await self._call("judge", request, list[Verdict])

    async def locate(self, request: LocateRequest) -> list[Location]:
        return await self._call("locate", request, list[Location])


class MapperClient(_Service):
    name = "mapper"

    async def map(self, request: MapRequest) -> list[list[Match]]:
        return await self._call("map", request, list[list[Match]])

    async def features(self) -> dict[str, str]:
        return await self._call("features", None, dict[str, str])

    async def embed(self, request: EmbedRequest) -> dict[str, np.ndarray]:
        packed = await self._call("embed", request, dict[str, PackedVectors])
        return {name: vectors.unpack() for name, vectors in packed.items()}

    async def embed_texts(self, request: TextsRequest) -> np.ndarray:
        return (await self._call("embed_texts", request, PackedVectors)).unpack()

    async def logit_scale(self) -> LogitScale:
        return await self._call("logit_scale", None, LogitScale)
