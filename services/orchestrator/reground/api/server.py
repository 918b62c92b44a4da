"""One process's application, made of the services that it was asked to run."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from fastapi import APIRouter, Depends, FastAPI

from reground.api import interactive, jobs
from reground.integrations.label_studio import routes as label_studio
from reground.jobs.calls import QueueResponder, answer
from reground.jobs.feeder import FEED_SECONDS, Feeder
from reground.jobs.loops import repeating
from reground.jobs.queue import Queue
from reground.jobs.steps import Stepper
from reground.pipeline import Pipeline
from reground.responder import PipelineResponder
from reground.web import apps as web
from reground.wiring import build_pipeline, service_router
from reground_core import limits
from reground_core.http.app import INTERNAL_BODY_BYTES, create_app, decode_photo
from reground_core.http.observe import log_as_json
from reground_core.http.serve import claim_port, serve
from reground_core.settings import Settings

MODEL_SERVICES = ("agent", "verifier", "mapper")


def front_routers(settings: Settings, queue: Queue, feeder: Feeder) -> list[APIRouter]:
    """The orchestrator's routes."""
    responder = QueueResponder(queue, settings)
    return [
        interactive.router(responder),
        *([label_studio.router(settings, responder)] if settings.label_studio_url else []),
        jobs.router(settings, feeder),
        web.router(settings.runs_dir),
    ]


def build_app(settings: Settings, pipeline: Pipeline, services: Collection[str]) -> FastAPI:
    """`services` are any of agent, verifier, mapper, orchestrator and worker."""
    front = "orchestrator" in services
    works = "worker" in services or (front and settings.redis_url is None)
    queue = Queue(settings) if front or works else None
    feeder = Feeder(settings, queue) if queue and front else None

    async def load_models() -> None:
        for name in MODEL_SERVICES:
            if name in services or (works and not getattr(settings, f"{name}_url")):
                await getattr(pipeline, name).warm_up()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            if queue:
                await running.enter_async_context(queue.opened())
            if queue and works:
                calls = partial(answer, PipelineResponder(pipeline, settings))
                stepper = Stepper(pipeline, settings, queue.give_way)
                await running.enter_async_context(queue.working(load_models, calls, stepper.take))
            else:
                await load_models()
            if feeder:
                await running.enter_async_context(repeating(feeder.feed, FEED_SECONDS))
            yield

    body_bytes = limits.REQUEST_BYTES if front else INTERNAL_BODY_BYTES
    app = create_app(settings.key, lifespan, body_bytes, queue.ping if queue else None)
    for name in MODEL_SERVICES:
        if name in services:
            app.include_router(service_router(name, pipeline), dependencies=[Depends(decode_photo)])
    for router in front_routers(settings, queue, feeder) if queue and feeder else []:
        app.include_router(router)
    return app


def run(settings: Settings, services: Collection[str], host: str, port: int | None) -> None:
    """Serve until told to stop. With no port, nothing listens."""
    claimed = None if port is None else claim_port(host, port, settings.key)
    # A service never calls its own URL, which it may well share with its callers.
    settings = settings.model_copy(update={f"{name}_url": None for name in MODEL_SERVICES if name in services})
    settings.resolve()
    log_as_json(settings.log_level)
    asyncio.run(serve(build_app(settings, build_pipeline(settings), services), claimed, settings.stop_seconds))
