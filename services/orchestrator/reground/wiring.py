"""From settings to running services. A service whose URL is unset runs in this process."""

from pathlib import Path
from typing import TYPE_CHECKING

from reground.pipeline import Pipeline
from reground_agent.agent import Agent
from reground_agent.finding.finder import Finder
from reground_core.http.client import AgentClient, FinderClient, MapperClient, VerifierClient
from reground_core.hub import digest_folder
from reground_core.prompts import Prompts
from reground_core.settings import Settings
from reground_core.vlm.backends import Backends
from reground_mapper.mapper import Mapper
from reground_verifier.locate import build_locator
from reground_verifier.verifier import Verifier

if TYPE_CHECKING:
    from fastapi import APIRouter


def build_pipeline(settings: Settings) -> Pipeline:
    """It returns at once: each model loads when it is first needed."""
    backends, prompts, key = Backends(settings), Prompts(settings.prompts), settings.key
    mapper = Mapper(settings)

    def verifier() -> Verifier:
        adapter = settings.adapter
        name = digest_folder(Path(adapter)) if adapter and Path(adapter).is_dir() else adapter
        return Verifier(backends.open("verifier"), prompts, name, build_locator(settings, backends, prompts, mapper))

    return Pipeline(
        agent=AgentClient(settings.agent_url, key) if settings.agent_url else Agent(backends.open("agent"), prompts),
        verifier=VerifierClient(settings.verifier_url, key) if settings.verifier_url else verifier(),
        mapper=MapperClient(settings.mapper_url, key) if settings.mapper_url else mapper,
        locator=VerifierClient(settings.locate_url, key) if settings.locate_url else None,
        calibration=settings.calibration,
        finder=FinderClient(settings.agent_url, key) if settings.agent_url else Finder(settings),
    )


def service_router(name: str, pipeline: Pipeline) -> APIRouter:
    """The routes of the agent, the verifier or the mapper."""
    from reground_agent.router import router as agent
    from reground_mapper.router import router as mapper
    from reground_verifier.router import router as verifier

    if name == "agent":
        return agent(pipeline.agent, pipeline.finder)
    return verifier(pipeline.verifier) if name == "verifier" else mapper(pipeline.mapper)
