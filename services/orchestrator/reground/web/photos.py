"""What the Try screen shows before a model is asked: photographs, and classes as they are understood."""

import asyncio
from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request, Response

from reground.demo.photographs import CLASSES, photographs
from reground.pictures import LARGEST_SIDE, to_jpeg
from reground_core.images import Photo, load_photo
from reground_core.regions import Region
from reground_core.vocabulary import parse_classes

router = APIRouter(prefix="/web", include_in_schema=False)


@router.post("/preview")
async def preview(request: Request) -> Response:
    """An image file as the models will see it. Browsers read fewer formats, and do not all obey each EXIF rotation."""

    def render(file: bytes) -> Response:
        picture = load_photo(file).pixels
        size = f"{picture.width}x{picture.height}"
        picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
        return Response(to_jpeg(picture), media_type="image/jpeg", headers={"X-Image-Size": size})

    return await asyncio.to_thread(render, await request.body())


@router.post("/classes")
def understood(classes: Annotated[str, Body(embed=True)]) -> str:
    return parse_classes(classes).summary


@cache
def _samples() -> dict[str, tuple[Photo, list[Region]]]:
    return {name: (photo, regions) for name, photo, regions in photographs()}


@router.get("/samples")
def samples() -> list[dict[str, Any]]:
    return [
        {"name": name, "classes": CLASSES, "regions": [region.model_dump(exclude_none=True) for region in regions]}
        for name, (_, regions) in _samples().items()
    ]


@router.get("/samples/{name}")
def sample(name: str) -> Response:
    if name not in _samples():
        raise HTTPException(404, "there is no such sample")
    return Response(_samples()[name][0].file, media_type="image/png")
