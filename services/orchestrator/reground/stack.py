"""The three services behind one door: regions of a photo in, results out."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from reground.calibration import Setup, choose_threshold
from reground.dialogue import Dialogue
from reground.dialogue.thread import Thread
from reground.results import Grounding, RegionResult
from reground_core.errors import InputError, explain
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.methods import Method
from reground_core.protocols import AgentService, LocateRequest, Location, MapperService, VerifierService
from reground_core.regions import Region, Shape, resolve
from reground_core.vocabulary import Vocabulary

# The regions of one dialogue. It bounds how long another caller waits, and keeps their views in the model's cache.
REGIONS_AT_ONCE = 16


@dataclass(frozen=True)
class Plan:
    """A method that is ready to run: its models are loaded and its threshold is known."""

    setup: Setup
    threshold: float
    calibrated: bool


@dataclass
class Stack:
    """Each service is an object in this process or a client; `reground.wiring` decides which."""

    agent: AgentService
    verifier: VerifierService
    mapper: MapperService
    locator: VerifierService | None = None
    calibration: Path | None = None
    _plans: dict[Method, Plan] = field(default_factory=dict, init=False)

    async def plan(self, method: Method) -> Plan:
        if method not in self._plans:
            verifier = await self.verifier.identify() if method.feedback == "verifier" else None
            setup = Setup(agent=await self.agent.identify(), verifier=verifier, method=method)
            if len(self._plans) > 100:
                self._plans.clear()
            self._plans[method] = Plan(setup, *choose_threshold(setup, self.calibration))
        return self._plans[method]

    async def ground(
        self,
        photo: Photo,
        regions: Sequence[Region],
        vocabulary: Vocabulary | None,
        method: Method,
        *,
        truths: Sequence[int | None] | None = None,
        given: Sequence[int | None] | None = None,
    ) -> Grounding:
        """Name each region; a bad one fails alone. Only an oracle sees `truths`. With `given` it is an audit."""
        if method.has_oracle and truths is None:
            raise InputError("an oracle needs the true labels: use it with `reground evaluate`")
        shapes = await asyncio.to_thread(lambda: [_shape(region, photo) for region in regions])
        threads = {
            index: Thread(index + 1, shape, given=given[index] if given else None)
            for index, shape in enumerate(shapes)
            if isinstance(shape, Shape)
        }
        plan = await self.plan(method)
        marked = "som" in (method.base, method.feedback_as)
        dialogue = Dialogue(
            agent=self.agent,
            verifier=self.verifier,
            mapper=self.mapper,
            method=method,
            threshold=plan.threshold,
            photo=photo,
            vocabulary=vocabulary,
            marks=tuple(Mark(text=str(t.number), shape=t.shape) for t in threads.values()) if marked else (),
            truths=dict(enumerate(truths or (), 1)) if method.has_oracle else {},
        )
        queue = list(threads.values())
        for start in range(0, len(queue), REGIONS_AT_ONCE):
            await dialogue.run(queue[start : start + REGIONS_AT_ONCE])
        results = [
            dialogue.result(threads[index]) if index in threads else RegionResult(status="failed", error=str(shape))
            for index, shape in enumerate(shapes)
        ]
        return Grounding(regions=results, calibrated=plan.calibrated)

    async def locate(self, photo: Photo, phrases: Sequence[str]) -> list[Location]:
        try:
            request = LocateRequest(photo=photo, phrases=phrases)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        return await (self.locator or self.verifier).locate(request)


def _shape(region: Region, photo: Photo) -> Shape | InputError:
    try:
        return resolve(region, photo.size_wh)
    except InputError as error:
        return error
