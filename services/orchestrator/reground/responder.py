"""What answers a request about one photo, wherever the work is done."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from reground.pipeline import Pipeline
from reground.requests import GroundRequest, LabelledRegion, PhraseRequest
from reground.results import Grounding
from reground_core.images import Photo, from_base64, load_photo
from reground_core.methods import Method, Options
from reground_core.protocols import Location
from reground_core.vocabulary import Vocabulary, parse_classes, plain


class Responder(Protocol):
    async def ground(self, request: GroundRequest) -> Grounding: ...

    async def locate(self, request: PhraseRequest) -> list[Location]: ...


@dataclass(frozen=True)
class PipelineResponder:
    """It answers in this process."""

    pipeline: Pipeline
    defaults: Options

    async def ground(self, request: GroundRequest) -> Grounding:
        method = request.resolve(self.defaults)
        photo, vocabulary = await asyncio.to_thread(
            lambda: (
                load_photo(from_base64(request.image)),
                None if request.classes is None else parse_classes(request.classes),
            )
        )
        return await self.answer(photo, request.regions, vocabulary, method)

    async def locate(self, request: PhraseRequest) -> list[Location]:
        photo = await asyncio.to_thread(lambda: load_photo(from_base64(request.image)))
        phrases = [request.phrase] if isinstance(request.phrase, str) else request.phrase
        return await self.pipeline.locate(photo, phrases)

    async def answer(
        self, photo: Photo, regions: Sequence[LabelledRegion], vocabulary: Vocabulary | None, method: Method
    ) -> Grounding:
        """A region whose label is one of the classes is audited. Without classes, the labels are the classes."""
        labels = [region.label for region in regions]
        if vocabulary is None and any(labels):
            vocabulary = Vocabulary.of({plain(label): label for label in labels if label}.values())
        audits = vocabulary is not None and method.feedback == "verifier"
        given = _places(labels, vocabulary) if vocabulary and audits else [None] * len(labels)
        grounding = await self.pipeline.ground(photo, regions, vocabulary, method, given=given)
        for label, place, result in zip(labels, given, grounding.regions, strict=True):
            if label and place is None:
                cause = "it is not one of the classes" if audits else "this method has no verifier"
                result.note = "; ".join(filter(None, [result.note, f"the label {label!r} was not audited: {cause}"]))
        return grounding


def _places(labels: Sequence[str | None], vocabulary: Vocabulary) -> list[int | None]:
    names = [category.name for category in vocabulary.categories]
    places = {plain(name): place for place, name in enumerate(names)} | {
        name: place for place, name in enumerate(names)
    }
    return [places.get(label, places.get(plain(label))) if label else None for label in labels]
