"""Both ends of an interactive call that goes through the queue."""

import time
from dataclasses import dataclass

from pydantic import TypeAdapter

from reground.jobs.metrics import count_regions
from reground.jobs.queue import Queue
from reground.requests import FindRequest, GroundCall, GroundRequest, NamingRequest, PhraseRequest
from reground.responder import Responder
from reground.results import Findings, Grounding
from reground_core.http.observe import note
from reground_core.protocols import Location
from reground_core.settings import Settings

_LOCATIONS = TypeAdapter(list[Location])


@dataclass(frozen=True)
class QueueResponder:
    """The orchestrator's end. Its settings, not a worker's, give a request's defaults."""

    queue: Queue
    settings: Settings

    async def ground(self, request: GroundRequest) -> Grounding:
        return Grounding.model_validate_json(await self.queue.call("ground", self._with_defaults(request)))

    async def find(self, request: FindRequest) -> Findings:
        return Findings.model_validate_json(await self.queue.call("find", self._with_defaults(request)))

    async def locate(self, request: PhraseRequest) -> list[Location]:
        request.check_choice(self.settings)
        return _LOCATIONS.validate_json(await self.queue.call("locate", request.to_json()))

    def _with_defaults(self, request: NamingRequest) -> bytes:
        request.check_choice(self.settings)
        return request.model_copy(update=self.settings.chosen() | request.chosen()).to_json()


async def answer(responder: Responder, kind: str, body: bytes) -> bytes:
    """The worker's end."""
    started = time.perf_counter()
    if kind != "locate":
        grounding = await (
            responder.find(FindRequest.model_validate_json(body))
            if kind == "find"
            else responder.ground(GroundCall.model_validate_json(body))
        )
        count_regions("call", grounding.regions)
        reply = grounding.model_dump_json().encode()
    else:
        reply = _LOCATIONS.dump_json(await responder.locate(PhraseRequest.model_validate_json(body)))
    note("answered", kind=kind, ms=round((time.perf_counter() - started) * 1000, 1))
    return reply
