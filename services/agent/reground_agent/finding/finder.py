"""The finder of the agent service. Each model is fetched when a search first needs it."""

import asyncio
import threading
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from reground_agent.finding.boxes import overlaps
from reground_agent.finding.curriculum import Targets, choose_scale, choose_views, targets
from reground_agent.finding.dense import DenseEncoder
from reground_agent.finding.detectors import Detector
from reground_agent.finding.lesson import Lesson
from reground_agent.finding.masks import Segmenter
from reground_agent.finding.patches import Describer
from reground_agent.finding.prominent import SAME_OBJECT, find_prominent
from reground_core import limits
from reground_core.digests import digest
from reground_core.encoders.cache import DiskCache
from reground_core.finding import FindRequest, Found, Search, TeachRequest
from reground_core.hardware import on_model_thread, placement
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary

# Part of the finder's identity. Raise it with any change in this package that changes what is found.
RECIPE = 2
CACHED_LESSONS = 100


class Finder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._fetching = settings, threading.Lock()
        self._lessons = DiskCache(settings.cache_dir / "lessons.sqlite", CACHED_LESSONS)
        self._teaching = asyncio.Lock()

    async def identify_finder(self, request: Search) -> str:
        def models() -> list[str]:
            detects, guesses = (False, False) if request.taught else self._ways(request.vocabulary)
            return [
                *([self._detector.identity, digest(request.vocabulary)] if detects else []),
                *([self._dense.identity] if request.taught or guesses else []),
                *([self._segmenter.identity] if request.masks or guesses else []),
            ]

        return f"{' '.join(await self._fetch(models))} {'masks' if request.masks else 'boxes'} {RECIPE}"

    async def teach(self, request: TeachRequest) -> list[str]:
        dense = await self._fetch(lambda: self._dense)
        photos = [(one.photo.key, one.model_dump(exclude={"photo"})) for one in request.photos]
        keys = [repr((dense.identity, RECIPE, photos, request.folds, fold)) for fold in range(request.folds)]
        # One at a time bounds the memory, and a second caller with the same photos finds the first one's lessons.
        async with self._teaching:
            known = await asyncio.to_thread(self._lessons.get, keys)
            if len(known) < len(keys):
                known = dict(zip(keys, await _learn(dense, request), strict=True))
                await asyncio.to_thread(self._lessons.put, known)
        return [known[key].decode() for key in keys]

    async def find(self, request: FindRequest) -> list[Found]:
        await self.identify_finder(
            Search(vocabulary=request.vocabulary, taught=bool(request.lesson), masks=request.masks)
        )
        return await on_model_thread(partial(self._find, request))

    def _find(self, request: FindRequest) -> list[Found]:
        pixels = request.photo.pixels
        if request.lesson:
            lesson = Lesson.unpack(request.lesson, self._dense.width)
            found = lesson.find(self._dense.grid(pixels, lesson.side), pixels.size)
        else:
            detects, guesses = self._ways(request.vocabulary)
            found = self._detector.detect(pixels, request.vocabulary) if detects else []
            if guesses:
                found = _joined(found, find_prominent(pixels, self._dense, self._segmenter, request.masks))
        found = sorted((one for one in found if one.score >= request.min_score), key=lambda one: -one.score)
        found = found[: limits.REGIONS]
        return self._segmenter.outline(pixels, found) if request.masks else found

    def _ways(self, vocabulary: Vocabulary | None) -> tuple[bool, bool]:
        """With no lesson: whether the detector looks, and whether there are things that it does not know."""
        if vocabulary is None:
            return True, False
        known = set(self._detector.known(vocabulary))
        return bool(known), not known or any(
            one not in known for one in vocabulary.categories if one.thing is not False
        )

    async def _fetch[T](self, read: Callable[[], T]) -> T:
        def alone() -> T:
            with self._fetching:
                return read()

        return await asyncio.to_thread(alone)

    @cached_property
    def _dense(self) -> DenseEncoder:
        return DenseEncoder(self._settings)

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self._settings)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self._settings)


def _joined(detected: list[Found], prominent: list[Found]) -> list[Found]:
    """Of two boxes around one object, the likelier stays."""
    if not detected:
        return prominent
    both = detected + prominent
    shared = overlaps(*(np.reshape([one.shape.box_xyxy for one in some], (-1, 4)) for some in (detected, prominent)))
    beaten = np.zeros(len(both), bool)
    for one, other in np.argwhere(shared > SAME_OBJECT) + np.array([0, len(detected)]):
        beaten[one if both[one].score < both[other].score else other] = True
    return [one for one, lost in zip(both, beaten, strict=True) if not lost]


async def _learn(dense: DenseEncoder, request: TeachRequest) -> list[bytes]:
    """The folds share the scale and the principal axes. No head sees a patch or a box of its own fold."""
    side, usual = choose_scale(request.photos)
    views = list(choose_views(request.photos, side))
    grids = [await on_model_thread(lambda view=view: dense.grid(view.pixels(), view.side)) for view in views]  # type: ignore[misc]

    def prepare() -> tuple[Describer, np.ndarray, Targets]:
        describer = Describer.fit(grids)
        described = np.concatenate([describer.describe(grid).astype(np.float16) for grid in grids])
        return describer, described, Targets(*map(np.concatenate, zip(*map(targets, views), strict=True)))

    describer, described, wanted = await on_model_thread(prepare)
    folds = np.repeat([view.source.fold for view in views], [np.prod(view.shape) for view in views])

    def lesson(fold: int) -> bytes:
        placement("cpu", "float32")
        from reground_agent.finding.training import train

        layers = train(described, wanted, (folds != fold) | (request.folds == 1), usual)
        return Lesson(side, usual, describer, list(layers)).pack().encode()

    return [await on_model_thread(partial(lesson, fold)) for fold in range(request.folds)]
