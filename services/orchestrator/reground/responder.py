"""What answers a request about one photo, wherever the work is done."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from cachetools import LRUCache

from reground import finding
from reground.examples import ExampleLibrary, Examples
from reground.learning.teaching import Teacher
from reground.pipeline import Pipeline
from reground.requests import (
    FindOptions,
    FindRequest,
    GroundCall,
    GroundRequest,
    LabelledRegion,
    NamingRequest,
    PhraseRequest,
)
from reground.results import Findings, FoundResult, Grounding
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

    async def find(self, request: FindRequest) -> Findings: ...

    async def locate(self, request: PhraseRequest) -> list[Location]: ...


class PipelineResponder:
    """It answers in this process, and keeps what it has learnt from examples between calls."""

    def __init__(self, pipeline: Pipeline, settings: Settings) -> None:
        self.pipeline, self._settings = pipeline, settings
        self._library, self._teacher = ExampleLibrary(pipeline.mapper, settings.cache_dir), Teacher(pipeline)
        self._warned: LRUCache[str, bool] = LRUCache(100)
        self._lessons: LRUCache[str, bytes] = LRUCache(8)

    async def ground(self, request: GroundRequest) -> Grounding:
        """The request has its defaults already: they are the orchestrator's, not a worker's."""
        photo, vocabulary, paths, root = await self._read(request)
        return await self.answer(photo, request.regions, vocabulary, request.resolve(), paths, root)

    async def find(self, request: FindRequest) -> Findings:
        photo, vocabulary, paths, root = await self._read(request)
        return await self.search(photo, request, vocabulary, request.resolve(), paths, root)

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

    async def search(
        self,
        photo: Photo,
        options: FindOptions,
        vocabulary: Vocabulary | None,
        method: Method,
        paths: Sequence[str],
        root: Path | None = None,
    ) -> Findings:
        """Find regions, and name them as `answer` does. The examples teach both."""
        method.check_oracle(truths_known=False)
        examples = await self._examples(paths, root) if paths else None
        if vocabulary is None and examples:
            vocabulary = examples.vocabulary
        lesson = await self._lesson(examples) if examples else None
        masks = not options.boxes_only
        found = await finding.find(self.pipeline, photo, vocabulary, lesson, masks, options.min_score)
        shapes = [one.shape for one in found]
        if examples and vocabulary:
            named = await self._teacher.ground(photo, shapes, vocabulary, method, examples)
        else:
            evidence = list(map(finding.evidence, found))
            named = await self.pipeline.ground(photo, shapes, vocabulary, method, evidence=evidence)
        masked = await asyncio.to_thread(lambda: [one.region(photo.size_wh).rle for one in found])
        results = [
            FoundResult(**dict(result) | {"box_xyxy": one.shape.box_xyxy}, score=one.score, rle=rle)
            for result, one, rle in zip(named.regions, found, masked, strict=True)
        ]
        return Findings(regions=results, calibrated=named.calibrated)

    async def _lesson(self, examples: Examples) -> bytes | None:
        if examples.key not in self._lessons and (photos := finding.labelled_photos(examples)):
            [self._lessons[examples.key]] = await finding.teach(self.pipeline, photos)
        return self._lessons.get(examples.key)

    async def _read(self, request: NamingRequest) -> tuple[Photo, Vocabulary | None, list[str], Path | None]:
        """Its photo, its classes, and the paths of its examples with the folder that they start from."""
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
        return photo, vocabulary, paths, root and absolute(root)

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
