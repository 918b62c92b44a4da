"""One process's application, made of the services that it was asked to run."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI
from reground_core import limits
from reground_core.errors import InputError
from reground_core.http.app import INTERNAL_BODY_BYTES, create_app
from reground_core.http.guard import is_loopback
from reground_core.settings import Settings

from reground.api import interactive
from reground.requests import StackDesk
from reground.stack import Stack
from reground.wiring import service_router

MODEL_SERVICES = ("agent", "verifier", "mapper")


def build_app(settings: Settings, stack: Stack, services: Collection[str]) -> FastAPI:
    """`services` are any of agent, verifier, mapper and orchestrator."""
    front = "orchestrator" in services

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        for name in MODEL_SERVICES:
            embedded = front and name != "mapper" and not getattr(settings, f"{name}_url")
            if name in services or embedded:
                await getattr(stack, name).identify()
        yield

    app = create_app(settings.key, lifespan, limits.REQUEST_BYTES if front else INTERNAL_BODY_BYTES)
    for name in MODEL_SERVICES:
        if name in services:
            app.include_router(service_router(name, stack))
    if front:
        app.include_router(interactive.router(StackDesk(stack, settings)))
    return app


def serve(app: FastAPI, settings: Settings, host: str, port: int) -> None:
    if not is_loopback(host) and not settings.key:
        raise InputError(f"set REGROUND_API_KEY to serve on {host}: without a key, only loopback is allowed")
    uvicorn.run(app, host=host, port=port)
