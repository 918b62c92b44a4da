"""The verifier over HTTP."""

from fastapi import APIRouter

from reground_core.protocols import VerifierService


def router(verifier: VerifierService) -> APIRouter:
    routes = APIRouter(prefix="/verifier", tags=["verifier"])
    routes.post("/identify")(verifier.identify)
    routes.post("/judge")(verifier.judge)
    routes.post("/locate")(verifier.locate)
    return routes
