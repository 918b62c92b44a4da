"""Reground in this process."""

import asyncio
import threading
import weakref
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from reground.interface import Interface
from reground.requests import LabelledRegion
from reground.responder import PipelineResponder
from reground.results import Grounding
from reground.wiring import build_pipeline
from reground_core.images import Photo
from reground_core.methods import Options
from reground_core.protocols import Location
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary

T = TypeVar("T")


class Grounder(Interface):
    """Takes any setting by name, such as `model` or `method`; the rest come from `REGROUND_*` variables.

    Models load on first use. One grounder may be called from several threads, and from a notebook.
    """

    def __init__(self, model: str | None = None, **settings: Any) -> None:
        self.settings = Settings.load(model=model, **settings)
        self.pipeline = build_pipeline(self.settings)
        self._responder = PipelineResponder(self.pipeline, self.settings)
        # A loop of its own, since the caller may be inside one already.
        self._loop = loop = asyncio.new_event_loop()
        threading.Thread(target=lambda: (loop.run_forever(), loop.close()), name="reground", daemon=True).start()
        self._stop = weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)

    def close(self) -> None:
        self._stop()

    def _ground(
        self, photo: Photo, regions: Sequence[LabelledRegion], vocabulary: Vocabulary | None, options: Options
    ) -> Grounding:
        return self._wait(self._responder.answer(photo, regions, vocabulary, options.resolve(self.settings)))

    def _locate(self, photo: Photo, phrases: list[str]) -> list[Location]:
        return self._wait(self.pipeline.locate(photo, phrases))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()
