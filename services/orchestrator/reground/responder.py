"""What answers a request about one photo, wherever the work is done."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from cachetools import LRUCache

from reground.examples import ExampleLibrary, Examples
from reground.learning.teaching import Teacher
from reground.pipeline import Pipeline
from reground.requests import GroundCall, GroundRequest, LabelledRegion, PhraseRequest
from reground.results import Grounding
from reground_core.datasets.folders import absolute
from reground_core.errors import InputError
from reground_core.images import Photo, from_base64, load_photo
from reground_core.methods import Method
from reground_core.protocols import Location
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary, parse_classes, plain

_log = logging.getLogger("reground")


class Responder(Protocol):
    async def ground(self, request: GroundRequest) -> Grounding: ...

    async def locate(self, request: PhraseRequest) -> list[Location]: ...


class PipelineResponder:
    """It answers in this process, and keeps what it has learnt from examples between calls."""

    def __init__(self, pipeline: Pipeline, settings: Settings) -> None:
        self.pipeline, self._settings = pipeline, settings
        self._library, self._teacher = ExampleLibrary(pipeline.mapper, settings.cache_dir), Teacher(pipeline)
        self._warned: LRUCache[str, bool] = LRUCache(100)

    async def ground(self, request: GroundRequest) -> Grounding:
        """The request has its defaults already: they are the orchestrator's, not a worker's."""
        photo, vocabulary = await asyncio.to_thread(
            lambda: (
                load_photo(from_base64(request.image)),
                None if request.classes is None else parse_classes(request.classes),
            )
        )
        paths, root = request.examples, self._settings.data_dir
        if isinstance(request, GroundCall) and request.kept_examples:
            paths, root = [request.kept_examples], self._settings.runs_dir
        if paths and root is None:
            raise InputError("a server reads examples from its data folder: start it with REGROUND_DATA_DIR")
        return await self.answer(photo, request.regions, vocabulary, request.resolve(), paths, root and absolute(root))

    async def locate(self, request: PhraseRequest) -> list[Location]:
        photo = await asyncio.to_thread(lambda: load_photo(from_base64(request.image)))
        phrases = [request.phrase] if isinstance(request.phrase, str) else request.phrase
        return await self.pipeline.locate(photo, phrases)

    async def answer(
        self,
        photo: Photo,
        regions: Sequence[LabelledRegion],
        vocabulary: Vocabulary | None,
        method: Method,
        paths: Sequence[str],
        root: Path | None = None,
    ) -> Grounding:
        """A region whose label is one of the classes is audited.

        Without classes, those of the examples at `paths` are used, or else the regions' labels.
        """
        examples = await self._examples(paths, root) if paths else None
        if vocabulary is None and examples:
            vocabulary = examples.vocabulary
        labels = [region.label for region in regions]
        if vocabulary is None and any(labels):
            vocabulary = Vocabulary.of({plain(label): label for label in labels if label}.values())
        audits = examples is not None or method.feedback == "verifier"
        given = _places(labels, vocabulary) if vocabulary and audits else [None] * len(labels)
        if examples and vocabulary:
            grounding = await self._teacher.ground(photo, regions, vocabulary, method, examples, given=given)
        else:
            grounding = await self.pipeline.ground(photo, regions, vocabulary, method, given=given)
        for label, place, result in zip(labels, given, grounding.regions, strict=True):
            if label and place is None:
                cause = "it is not one of the classes" if audits else "this method has no verifier"
                result.note = "; ".join(filter(None, [result.note, f"the label {label!r} was not audited: {cause}"]))
        return grounding

    async def _examples(self, paths: Sequence[str], root: Path | None) -> Examples:
        examples = await self._library.load(paths, root=root)
        if (problems := examples.problems) and examples.key not in self._warned:
            self._warned[examples.key] = True
            _log.warning(
                "%d problem(s) in the examples, which were left out. The first: %s", len(problems), problems[0]
            )
        return examples


def _places(labels: Sequence[str | None], vocabulary: Vocabulary) -> list[int | None]:
    names = [category.name for category in vocabulary.categories]
    places = {plain(name): place for place, name in enumerate(names)} | {
        name: place for place, name in enumerate(names)
    }
    return [places.get(label, places.get(plain(label))) if label else None for label in labels]
