"""The mapper over HTTP."""

from fastapi import APIRouter

from reground_core.encoders.protocol import EmbedRequest, PackedVectors, TextsRequest
from reground_core.protocols import MapperService, MapRequest, Match


def router(mapper: MapperService) -> APIRouter:
    routes = APIRouter(prefix="/mapper", tags=["mapper"])
    routes.post("/identify")(mapper.identify)
    routes.post("/features")(mapper.features)
    routes.post("/logit_scale")(mapper.logit_scale)

    @routes.post("/map")
    async def map(request: MapRequest) -> list[list[Match]]:
        return await mapper.map(request)

    @routes.post("/embed")
    async def embed(request: EmbedRequest) -> dict[str, PackedVectors]:
        return {name: PackedVectors.pack(vectors) for name, vectors in (await mapper.embed(request)).items()}

    @routes.post("/embed_texts")
    async def embed_texts(request: TextsRequest) -> PackedVectors:
        return PackedVectors.pack(await mapper.embed_texts(request))

    return routes
