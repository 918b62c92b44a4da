"""The FastAPI application that every service starts from."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from importlib.metadata import version

import prometheus_client
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, TypeAdapter

from reground_core import limits
from reground_core.errors import RegroundError, explain
from reground_core.http.guard import Guard
from reground_core.http.observe import Observer
from reground_core.images import Photo

PUBLIC_PATHS = ("/", "/health", "/docs", "/openapi.json")
# Between services an image travels as base64, and as a PNG when it came from an array or a dataset turned it.
INTERNAL_BODY_BYTES = 5 * limits.IMAGE_PIXELS
_PHOTO = TypeAdapter(Photo)


class Refusal(BaseModel):
    detail: str


def create_app(
    api_key: str | None,
    lifespan: Callable[[FastAPI], AbstractAsyncContextManager[None]] | None = None,
    body_bytes: int = limits.REQUEST_BYTES,
    probe: Callable[[], Awaitable[None]] | None = None,
) -> FastAPI:
    """A guarded application with `/health` and `/metrics`. It listens only once `lifespan` has made it ready.

    `probe` raises `UnavailableError` while something that the service needs is down.
    """
    app = FastAPI(
        title="Reground",
        version=version("reground"),
        lifespan=lifespan,
        redoc_url=None,
        responses={code: {"model": Refusal, "description": "The cause, in one line"} for code in ("4XX", "5XX")},
        # The guard checks the key; this only puts it in the OpenAPI document.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if api_key else [],
    )
    app.add_middleware(Guard, api_key=api_key, body_bytes=body_bytes, public=PUBLIC_PATHS)
    app.add_middleware(Observer)

    @app.exception_handler(RegroundError)
    async def refuse(_: Request, error: RegroundError) -> JSONResponse:
        return _refusal(str(error), error.status)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return _refusal(explain(error).replace("body.", ""), 422)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """200 once the service is ready."""
        if probe:
            await probe()
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> bytes:
        """This process's metrics, for Prometheus."""
        return prometheus_client.generate_latest()

    return app


async def decode_photo(request: Request) -> None:
    """A dependency. Validation runs on the event loop, and will find the body's photo already decoded."""
    with suppress(ValueError, KeyError, TypeError):
        await asyncio.to_thread(_PHOTO.validate_python, (await request.json())["photo"])


def _refusal(detail: str, status: int) -> JSONResponse:
    headers = {"Retry-After": "2"} if status in (429, 503) else None
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)
