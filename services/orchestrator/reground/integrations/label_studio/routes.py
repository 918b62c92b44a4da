"""The routes that Label Studio calls on an ML back end."""

import asyncio
import base64
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from cachetools import LRUCache
from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from reground.integrations.label_studio.config import Config, Control
from reground.integrations.label_studio.connection import Connection
from reground.integrations.label_studio.examples import ProjectExamples
from reground.integrations.label_studio.predictions import VERSION, Item, named, prediction, to_name
from reground.requests import GroundCall, LabelledRegion, check_count
from reground.responder import Responder
from reground.results import RegionResult
from reground_core.datasets.formats.label_studio import region_of
from reground_core.errors import InputError
from reground_core.http.observe import note
from reground_core.images import load_photo
from reground_core.settings import Settings

FOLDER = "label-studio"
OPEN_PROJECTS = 16


class _Context(BaseModel):
    result: list[Item] | None = None


class _Params(BaseModel):
    context: _Context | None = None


class _Task(BaseModel):
    id: int | None = None
    data: dict[str, Any]
    annotations: list[Any] = []
    predictions: list[Any] = []


class PredictRequest(BaseModel):
    tasks: list[_Task]
    project: str = Field(pattern=r"^[0-9]{1,18}\.[0-9]{1,18}$", description="Its id, and when it was made")
    label_config: str
    params: _Params = _Params()


def router(settings: Settings, responder: Responder) -> APIRouter:
    routes = APIRouter(prefix="/label-studio", include_in_schema=False)
    token = settings.label_studio_token and settings.label_studio_token.get_secret_value().strip()
    backend = _Backend(Connection(settings.label_studio_url or "", token or None), responder, settings.runs_dir)

    @routes.get("/health")
    def health() -> dict[str, str]:
        return {"status": "UP"}

    @routes.post("/setup")
    def setup(schema_: Annotated[str, Body(embed=True, alias="schema")]) -> dict[str, str]:
        """The address and the token that Label Studio sends along are not used: the operator's are."""
        Config.parse(schema_)
        return {"model_version": VERSION}

    @routes.post("/webhook")
    def webhook() -> dict[str, str]:
        """Annotations are read before each prediction, so there is nothing to do."""
        return {}

    @routes.post("/predict")
    async def predict(request: PredictRequest) -> dict[str, list[Any]]:
        return {"results": await backend.predict(request)}

    return routes


@dataclass
class _Backend:
    connection: Connection
    responder: Responder
    runs_dir: Path
    _projects: LRUCache[str, ProjectExamples] = field(default_factory=lambda: LRUCache(OPEN_PROJECTS))

    async def predict(self, request: PredictRequest) -> list[Any]:
        """For each task a prediction, or an empty list of them. In a batch, a bad task fails alone."""
        config, key = Config.parse(request.label_config), request.project
        fresh = ProjectExamples(self.connection, int(key.partition(".")[0]), self.runs_dir / FOLDER / key)
        project = self._projects.setdefault(key, fresh)
        await project.update(config)
        drawn, results = request.params.context and request.params.context.result, []
        for task in map(dict, request.tasks):
            try:
                results.append(await self._predict(config, task, to_name(config, task, drawn or None), project))
            except InputError as error:
                note("skipped a task", logging.WARNING, task=task["id"], cause=str(error))
                if len(request.tasks) == 1:
                    raise
                results.append([])
        return results

    async def _predict(
        self, config: Config, task: Item, items: list[Item], project: ProjectExamples
    ) -> Item | list[Item]:
        if not items:
            return []
        check_count(len(items), "regions")
        file = await self.connection.picture(config.address(task))
        size_wh = await asyncio.to_thread(lambda: load_photo(file).size_wh)
        by_control: dict[Control, list[Item]] = defaultdict(list)
        for item in items:
            by_control[config.control_for(item) or config.controls[0]].append(item)
        written: list[Item] = []
        results: list[RegionResult] = []
        for control, own in by_control.items():
            regions = await asyncio.to_thread(_regions, own, size_wh)
            is_taught = any(category.name in project.names for category in control.classes)
            call = GroundCall(
                image=base64.b64encode(file).decode(),
                regions=regions,
                classes=list(control.classes),
                kept_examples=project.file.relative_to(self.runs_dir).as_posix() if is_taught else None,
            )
            answers = (await self.responder.ground(call)).regions
            written += [
                part for item, answer in zip(own, answers, strict=True) for part in named(item, control, answer)
            ]
            results += answers
        return prediction(written, results)


def _regions(items: list[Item], size_wh: tuple[int, int]) -> list[LabelledRegion]:
    whole = {"box_xyxy": (0, 0, *size_wh)}
    return [LabelledRegion(**dict(region_of(item, size_wh) or whole)) for item in items]
