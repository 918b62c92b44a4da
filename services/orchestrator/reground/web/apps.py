"""The page with its routes: within the orchestrator, or alone for one run."""

import threading
from collections.abc import Callable
from pathlib import Path

from cachetools import LRUCache, cached
from fastapi import APIRouter, FastAPI, HTTPException
from fastapi.responses import PlainTextResponse

from reground.api import downloads
from reground.evaluation.reports.page import render_page
from reground.evaluation.reports.study import study
from reground.jobs.store import JobStore
from reground.runs.decisions import default_author
from reground.web import page, photos
from reground.web.review import Review
from reground.web.routes import review_router
from reground_core.http.app import create_app

OPEN_REVIEWS = 4


def router(runs_dir: Path) -> APIRouter:
    store, routes = JobStore(runs_dir), APIRouter(include_in_schema=False)

    @cached(LRUCache(OPEN_REVIEWS), condition=threading.Condition())
    def find(id: str) -> Review:
        return Review(store.folder(id))

    @routes.get("/web/runs/{id}/report")
    def report(id: str) -> PlainTextResponse:
        """As text, so that it is a page only inside the frame that confines it."""
        return PlainTextResponse(
            render_page(study([store.folder(id)], name=store.status(store.read(id)).name), served=True)
        )

    for part in (page.router(), photos.router, review_router(find), _downloads(find)):
        routes.include_router(part)
    return routes


def review_app(review: Review, api_key: str | None) -> FastAPI:
    def find(id: str) -> Review:
        if id != review.key:
            raise HTTPException(404, "this address now serves another run")
        return review

    app = create_app(api_key)
    for part in (page.router(review.key), review_router(find, default_author()), _downloads(find)):
        app.include_router(part)
    return app


def _downloads(find: Callable[[str], Review]) -> APIRouter:
    routes = APIRouter(prefix="/web/runs", include_in_schema=False)
    routes.include_router(downloads.router(lambda id: find(id).run))

    @routes.get("/{id}/results")
    def results(id: str) -> downloads.JsonLines:
        return downloads.result_lines(find(id).run)

    return routes
