"""Doing the tasks of a stage, one call each."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reground.evaluation import pointing
from reground.evidence import Evidence
from reground.pipeline import Pipeline
from reground.results import RegionResult
from reground.runs.contents import picture_key
from reground.runs.evidence_store import evidence_key
from reground.runs.flight import PixelBudget
from reground.runs.found import Search, all_regions, found_store
from reground.runs.geometry import shape_of
from reground.runs.records import ImageResult, RegionRecord
from reground.runs.searching import search
from reground.runs.settings import RunSettings
from reground.runs.snapshot import LazySource, evidence_store
from reground.runs.work import Stage, Task, TaskRegion
from reground_core.datasets import Annotation
from reground_core.encoders.likeness import likeness
from reground_core.errors import InputError, ModelError
from reground_core.images import Photo, load_photo, opened
from reground_core.regions import Region, Shape

# With so many regions asked about, and most of them without a usable reply, the model is broken.
ENOUGH_TO_JUDGE = 20
# In fewer pictures than this, it may be the pictures that the model declines.
ENOUGH_PICTURES = 5
CHANGED = "it changed while the run was going: run the command again"

Found = tuple[Annotation, Region] | None


@dataclass
class ReplyTally:
    """A model that says nothing must never look like a clean dataset."""

    asked: int = 0
    unusable: int = 0
    pictures: set[str] = field(default_factory=set)
    """Those with an unusable reply."""
    cause: str | None = None

    def check(self, stage: Stage) -> None:
        """A resume asks again about the very regions that failed, so earlier usable replies make up for those."""
        is_enough = self.asked >= ENOUGH_TO_JUDGE and len(self.pictures) >= ENOUGH_PICTURES
        is_over = not stage.tasks and (len(self.pictures) > 1 or 2 * self.unusable > stage.total)
        excess = 2 * self.unusable - self.asked
        if (is_enough and excess > min(stage.heard, 2 * stage.retried)) or (is_over and excess > stage.heard):
            raise ModelError(
                f"the model gave no usable reply for {self.unusable} of {self.asked} regions: {self.cause}"
            )


@dataclass
class Runner:
    folder: Path
    settings: RunSettings
    source: LazySource
    pipeline: Pipeline
    pixels: PixelBudget = field(default_factory=PixelBudget)
    replies: ReplyTally = field(default_factory=ReplyTally)

    async def do(self, stage: Stage, number: int, task: Task) -> ImageResult:
        """Do one task and store it. Bad input fails its image or region; any other error stores nothing."""
        self.replies.check(stage)
        source = await asyncio.to_thread(self.source)
        result = ImageResult(image=task.image, profile=self.settings.profile)
        try:
            entry = source.entry(task.image)
            content, pixels = await asyncio.to_thread(lambda: _measured(source.read(entry), task.picture))
            async with self.pixels.holding(pixels):
                result.started = time.time()

                def decode() -> tuple[Photo, list[Found]]:
                    photo = load_photo(content, entry.declared_wh)
                    result.size_wh, result.likeness = photo.size_wh, likeness(photo)
                    regions = all_regions(self.folder, self.settings, source, entry, task.picture)
                    found = {key: (item, region) for key, item, region in regions}
                    return photo, [found.get(region.geometry) for region in task.regions]

                photo, found = await asyncio.to_thread(decode)
                if stage.searching:
                    await search(self.folder, self.settings, self.pipeline, photo, task.picture)
                else:
                    await (self._point if self.settings.kind == "pointing" else self._name)(result, task, photo, found)
        except InputError as error:
            return await asyncio.to_thread(self.fail, stage, number, task, str(error))
        result.seconds = time.time() - result.started
        await asyncio.to_thread(stage.store, self.folder, number, task.new, result)
        return result

    def fail(self, stage: Stage, number: int, task: Task, cause: str) -> ImageResult:
        """Store a task with every region failed."""
        result = ImageResult(image=task.image, profile=self.settings.profile)
        if stage.searching and cause != CHANGED:
            found_store(self.folder, self.settings).add(task.picture, Search(error=cause))
        elif self.settings.kind == "pointing":
            source = self.source()
            items = {item.id: item for item in source.entry(task.image).annotations}
            result.phrases = [
                pointing.record(items[region.id], cause).model_copy(update={"key": region.key})
                for region in task.regions
            ]
        else:
            result.regions = [_record(region, _failure(cause)) for region in task.regions]
        stage.store(self.folder, number, task.new, result)
        return result

    async def _point(self, result: ImageResult, task: Task, photo: Photo, found: Sequence[Found]) -> None:
        if len(items := [pair[0] for pair in found if pair]) < len(found):
            raise InputError(CHANGED)
        result.phrases, result.equivalent, result.different = await pointing.play(self.pipeline, photo, items)
        for record, region in zip(result.phrases, task.regions, strict=True):
            record.key, record.computed = region.key, record.error is None

    async def _name(self, result: ImageResult, task: Task, photo: Photo, found: Sequence[Found]) -> None:
        settings, store = self.settings, evidence_store(self.folder, self.settings)
        assert settings.setup
        shapes = await asyncio.to_thread(lambda: [self._shape(pair, photo) for pair in found])
        usable = [
            (region, shape) for region, shape in zip(task.regions, shapes, strict=True) if isinstance(shape, Shape)
        ]
        keys = [evidence_key(region.key, settings.selection.boxes_only) for region, _ in usable]
        stored = await asyncio.to_thread(store.read, task.picture, keys)
        searched = await asyncio.to_thread(found_store(self.folder, settings).read, task.picture)
        hints = {item.geometry: item.said for item in searched.regions}
        for key, (region, _) in zip(keys, usable, strict=True):
            stored[key].said |= hints.get(region.geometry, {})
        evidence = [Evidence(dict(stored[key].said), dict(stored[key].vectors)) for key in keys]

        answers: Sequence[RegionResult] = []
        if usable:
            own, labels = [shape for _, shape in usable], [region.given_category for region, _ in usable]
            if settings.features:
                await self.pipeline.embed(photo, own, evidence, tuple(settings.features))
            grounding = await self.pipeline.ground(
                photo,
                own,
                settings.vocabulary,
                settings.setup.method,
                truths=labels if settings.kind == "evaluate" else None,
                evidence=evidence,
                ask=[region.ask for region, _ in usable],
            )
            answers = grounding.regions
        news = [_news(now, stored[key]) for key, now in zip(keys, evidence, strict=True)]
        grown: dict[str, Evidence] = {}
        for key, new in zip(keys, news, strict=True):
            if new.said or new.vectors:
                grown.setdefault(key, new).said.update(new.said)
        if grown:
            await asyncio.to_thread(store.add, task.picture, grown)

        for (region, _), answer in zip(usable, answers, strict=True):
            self._tally(task, region, answer)
        named = (
            _record(region, answer, computed=key in grown or (region.ask and answer.status == "failed"))
            for (region, _), answer, key in zip(usable, answers, keys, strict=True)
        )
        result.regions = [
            next(named) if isinstance(shape, Shape) else _record(region, _failure(shape))
            for region, shape in zip(task.regions, shapes, strict=True)
        ]

    def _shape(self, found: Found, photo: Photo) -> Shape | str:
        try:
            return shape_of(found[1], photo.size_wh, self.settings.selection.boxes_only) if found else CHANGED
        except InputError as error:
            return str(error)

    def _tally(self, task: Task, region: TaskRegion, answer: RegionResult) -> None:
        # A model whose replies never parse has been measured all the same.
        measured = self.settings.is_experiment and any(text.strip() for turn in answer.rounds for text in turn.replies)
        if region.ask:
            self.replies.asked += 1
            if answer.status == "failed" and not measured:
                self.replies.unusable, self.replies.cause = self.replies.unusable + 1, answer.error
                self.replies.pictures.add(task.picture)


def _measured(content: bytes, picture: str) -> tuple[bytes, int]:
    """The file with its number of pixels, none of which is decoded yet."""
    if picture_key(content) != picture:
        raise InputError(CHANGED)
    with opened(content) as image:
        return content, image.width * image.height


def _news(now: Evidence, before: Evidence) -> Evidence:
    return Evidence(
        {key: value for key, value in now.said.items() if key not in before.said},
        {key: value for key, value in now.vectors.items() if key not in before.vectors},
    )


def _failure(cause: str) -> RegionResult:
    return RegionResult(status="failed", error=cause)


def _record(region: TaskRegion, answer: RegionResult, **more: Any) -> RegionRecord:
    return RegionRecord(
        **dict(answer),
        **more,
        region_id=region.id,
        area=region.area,
        key=region.key,
        asked=region.asked,
        given=region.given,
        given_category=region.given_category,
    )
