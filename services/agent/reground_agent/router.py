"""The agent over HTTP."""

from fastapi import APIRouter

from reground_core.finding import FinderService
from reground_core.protocols import AgentService


def router(agent: AgentService, finder: FinderService | None = None) -> APIRouter:
    routes = APIRouter(prefix="/agent", tags=["agent"])
    routes.post("/identify")(agent.identify)
    routes.post("/propose")(agent.propose)
    if finder:
        routes.post("/identify_finder")(finder.identify_finder)
        routes.post("/teach")(finder.teach)
        routes.post("/find")(finder.find)
    return routes
