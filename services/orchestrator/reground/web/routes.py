"""The routes of a review."""

import asyncio
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from reground.web.closeups import region_jpeg
from reground.web.review import Choice, Filter, Review
from reground_core.errors import UnavailableError

PAINTERS = 3


def review_router(find: Callable[[str], Review]) -> APIRouter:
    """`find` gives the review of a run's id, or refuses."""
    routes = APIRouter(prefix="/web/runs/{id}", include_in_schema=False)

    # Threads of their own bound the memory that photos take, and never keep a decision waiting.
    painters = ThreadPoolExecutor(PAINTERS)

    def found(id: str) -> Review:
        return find(id)

    @routes.get("")
    def about(review: Annotated[Review, Depends(found)]) -> dict[str, Any]:
        return review.about()

    @routes.get("/regions")
    def regions(review: Annotated[Review, Depends(found)], wanted: Annotated[Filter, Query()]) -> dict[str, Any]:
        return review.page(wanted)

    @routes.get("/pictures/{number}")
    async def picture(review: Annotated[Review, Depends(found)], number: int, whole: bool = False) -> Response:
        jpeg = await asyncio.wrap_future(painters.submit(region_jpeg, review, number, whole))
        return Response(jpeg, media_type="image/jpeg")

    @routes.post("/decisions")
    def decide(
        review: Annotated[Review, Depends(found)], region: Annotated[int, Body()], decision: Choice | None = None
    ) -> dict[str, int]:
        try:
            return review.decide(region, decision)
        except OSError as error:
            raise UnavailableError(f"cannot write to the run folder: {error.strerror}") from None

    @routes.get("/results")
    def results(review: Annotated[Review, Depends(found)]) -> FileResponse:
        scratch = tempfile.TemporaryDirectory()
        review.run.export(file := Path(scratch.name, "results.jsonl"))
        return FileResponse(file, media_type="application/x-ndjson", background=BackgroundTask(scratch.cleanup))

    return routes
