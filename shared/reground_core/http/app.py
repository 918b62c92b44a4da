"""The FastAPI application that every service starts from."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from reground_core import limits
from reground_core.errors import RegroundError, explain
from reground_core.http.guard import Guard

PUBLIC_PATHS = ("/", "/health", "/docs", "/openapi.json")
# Between services an image travels as base64, and as a PNG when it came from an array or a dataset turned it.
INTERNAL_BODY_BYTES = 5 * limits.IMAGE_PIXELS


class Refusal(BaseModel):
    detail: str


def create_app(
    api_key: str | None,
    lifespan: Callable[[FastAPI], AbstractAsyncContextManager[None]] | None = None,
    body_bytes: int = limits.REQUEST_BYTES,
) -> FastAPI:
    """A guarded application with `/health`. It listens only once `lifespan` has made it ready."""
    app = FastAPI(
        title="Reground",
        version=version("reground"),
        lifespan=lifespan,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "The cause, in one line"}},
        # The guard checks the key; this only puts it in the OpenAPI document.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if api_key else [],
    )
    app.add_middleware(Guard, api_key=api_key, body_bytes=body_bytes, public=PUBLIC_PATHS)

    @app.exception_handler(RegroundError)
    async def refuse(_: Request, error: RegroundError) -> JSONResponse:
        return _refusal(str(error), error.status)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return _refusal(explain(error).replace("body.", ""), 422)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """200 once the service is ready."""
        return {"status": "ok"}

    return app


def _refusal(detail: str, status: int) -> JSONResponse:
    headers = {"Retry-After": "2"} if status in (429, 503) else None
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)
