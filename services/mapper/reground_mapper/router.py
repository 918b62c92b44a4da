"""The mapper over HTTP."""

from fastapi import APIRouter

from reground_core.protocols import MapperService


def router(mapper: MapperService) -> APIRouter:
    routes = APIRouter(prefix="/mapper", tags=["mapper"])
    routes.post("/identify")(mapper.identify)
    routes.post("/map")(mapper.map)
    return routes
