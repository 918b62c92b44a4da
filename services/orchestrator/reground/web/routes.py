"""The routes of a review."""

import json
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Response
from fastapi.responses import StreamingResponse

from reground.web.closeups import region_jpeg
from reground.web.review import Choice, Review
from reground.web.sheet import Filter


def review_router(find: Callable[[str], Review]) -> APIRouter:
    """`find` gives the review of a run's id, or refuses."""
    routes = APIRouter(prefix="/web/runs/{id}", include_in_schema=False)

    def found(id: Annotated[str, Path(pattern=r"^[\w-]{1,64}$")]) -> Review:
        return find(id)

    @routes.get("")
    def about(review: Annotated[Review, Depends(found)]) -> dict[str, Any]:
        return review.about()

    @routes.get("/regions")
    def regions(review: Annotated[Review, Depends(found)], wanted: Annotated[Filter, Query()]) -> dict[str, Any]:
        return review.page(wanted)

    @routes.get("/pictures/{number}")
    def picture(review: Annotated[Review, Depends(found)], number: int, whole: bool = False) -> Response:
        return Response(region_jpeg(review, number, whole), media_type="image/jpeg")

    @routes.post("/decisions")
    def decide(
        review: Annotated[Review, Depends(found)], region: Annotated[int, Body()], decision: Choice | None = None
    ) -> dict[str, int]:
        return review.decide(region, decision)

    @routes.get("/results")
    def results(review: Annotated[Review, Depends(found)]) -> StreamingResponse:
        return StreamingResponse(json.dumps(line) + "\n" for line in review.run.lines())

    return routes
