"""The routes of a review."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from reground.web.closeups import photo_jpeg, region_jpeg
from reground.web.messages import Act, PageRequest, PictureRequest, Token
from reground.web.review import Review
from reground_core.errors import UnavailableError

PAINTERS = 3


def review_router(find: Callable[[str], Review], author: str | None = None) -> APIRouter:
    """`find` gives the review of a run's id, or refuses. `author` is the name that a new browser starts with."""
    routes = APIRouter(prefix="/web/runs/{id}", include_in_schema=False)

    # Threads of their own bound the memory that photos take, and never keep a decision waiting.
    painters = ThreadPoolExecutor(PAINTERS)

    def found(id: str) -> Review:
        return find(id)

    async def painted(paint: Callable[[], bytes]) -> Response:
        return Response(await asyncio.wrap_future(painters.submit(paint)), media_type="image/jpeg")

    @routes.get("")
    def about(review: Annotated[Review, Depends(found)]) -> dict[str, Any]:
        return review.about() | {"author": author}

    @routes.post("/regions")
    def regions(review: Annotated[Review, Depends(found)], wanted: PageRequest) -> dict[str, Any]:
        return review.page(wanted)

    @routes.get("/regions/{region}")
    def card(review: Annotated[Review, Depends(found)], region: Token) -> dict[str, Any]:
        cards = review.cards
        return cards.card(cards.find(region))

    @routes.get("/boxes")
    def boxes(review: Annotated[Review, Depends(found)], image: str) -> dict[str, Any]:
        return review.boxes(image)

    @routes.get("/pictures/{region}")
    async def picture(
        review: Annotated[Review, Depends(found)], region: Token, wanted: Annotated[PictureRequest, Query()]
    ) -> Response:
        return await painted(lambda: region_jpeg(review.cards, region, wanted))

    @routes.get("/photo")
    async def photo(review: Annotated[Review, Depends(found)], image: str) -> Response:
        return await painted(lambda: photo_jpeg(review.cards, image))

    @routes.post("/decisions")
    def save(review: Annotated[Review, Depends(found)], act: Act) -> dict[str, Any]:
        try:
            return review.save(act)
        except OSError as error:
            raise UnavailableError(f"cannot write to the run folder: {error.strerror}") from None

    @routes.delete("/viewers/{viewer}", status_code=204)
    def leave(review: Annotated[Review, Depends(found)], viewer: Token) -> None:
        review.leave(viewer)

    return routes
