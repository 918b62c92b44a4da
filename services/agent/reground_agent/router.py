"""The agent over HTTP."""

from fastapi import APIRouter

from reground_core.protocols import AgentService


def router(agent: AgentService) -> APIRouter:
    routes = APIRouter(prefix="/agent", tags=["agent"])
    routes.post("/identify")(agent.identify)
    routes.post("/propose")(agent.propose)
    return routes
