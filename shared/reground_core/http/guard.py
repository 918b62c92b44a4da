"""What a request must pass before any route sees it."""

import base64
import hmac
import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Refuses other web origins, missing keys and oversized bodies. `public` paths need no key."""

    def __init__(self, app: ASGIApp, api_key: str | None, body_bytes: int, public: Collection[str]) -> None:
        self.app, self.api_key, self.body_bytes, self.public = app, api_key, body_bytes, public
        self.too_large = HTTPException(413, f"the request is over the limit of {body_bytes // 10**6} MB")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.body_bytes:
                raise self.too_large
            return message

        return await self.app(scope, counted, send)

    def _refusal(self, path: str, headers: Headers) -> HTTPException | None:
        host = headers.get("host", "")
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return HTTPException(403, "requests from other web origins are refused")
        if self.api_key is None:
            # A web page can point its own name at 127.0.0.1, and is then its own origin.
            if not is_loopback(_hostname(host)):
                return HTTPException(403, "without REGROUND_API_KEY, only localhost is served")
        elif path not in self.public and not path.startswith("/static/"):
            given = _given_key(headers)
            if not hmac.compare_digest(given, self.api_key.encode()):
                detail = "the API key is missing or wrong: send Authorization: Bearer KEY"
                return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        length = headers.get("content-length", "")
        return self.too_large if length.isdecimal() and int(length) > self.body_bytes else None


def _given_key(headers: Headers) -> bytes:
    """Label Studio can send a key only as a Basic password. Basic is never asked for, so no browser keeps one."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode("latin-1")
    if scheme.lower() == "basic" and "x-api-key" not in headers:
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return headers.get("x-api-key", "").encode("latin-1")


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
