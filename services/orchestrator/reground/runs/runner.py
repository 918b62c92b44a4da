"""Doing a run's images, one call each."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from reground.results import RegionResult
from reground.runs import pointing
from reground.runs.folder import Locator, Run, RunSettings, claim, refuse_changes
from reground.runs.records import ImageResult, RegionRecord
from reground.runs.source import Source
from reground.stack import Stack
from reground_core.datasets import Annotation
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.images import Photo
from reground_core.methods import Method
from reground_core.settings import Settings
from reground_core.views import BLANK
from reground_core.vocabulary import plain

ADE20K_SOM_ALPHA = 0.2


@dataclass(frozen=True)
class Runner:
    run: Run
    source: Source
    stack: Stack

    @classmethod
    async def start(
        cls, folder: Path, source: Source, stack: Stack, settings: Settings, shares_rounds: bool = False
    ) -> Self:
        """Load the models, then create the run or check that it is the same. Any number of workers may call it."""
        method = None if source.pointing else choose_method(source, settings)
        described = await asyncio.to_thread(_describe, folder, source, method)
        described.shares_rounds = shares_rounds
        if method is None:
            # It loads the locator, and fails at once where there is none.
            await stack.locate(BLANK.photo, ["a thing"])
            own = {name: value for name, value in settings if name.startswith("locate_") and name != "locate_url"}
            described.locator = Locator(verifier=await (stack.locator or stack.verifier).identify(), settings=own)
        else:
            plan = await stack.plan(method)
            if not method.ranks and source.vocabulary:
                await stack.mapper.identify()
            described.setup, described.threshold, described.calibrated = plan.setup, plan.threshold, plan.calibrated
            described.mapper_model = settings.mapper_model
        run = await asyncio.to_thread(Run.create_or_resume, folder, described)
        if problems := source.problems:
            write_atomically(folder / "problems.txt", "\n".join([*problems, ""]).encode(errors="backslashreplace"))
        else:
            (folder / "problems.txt").unlink(missing_ok=True)
        return cls(run, source, stack)

    def recheck(self) -> None:
        """On a resume: refuse a finished image that has changed, and give those that failed whole another try."""
        for header in self.run.headers():
            header.check(self.source.entries[header.index].path)
            if header.error:
                self.run.forget(header.index)

    async def do(self, index: int) -> ImageResult:
        """Do one image and store it. Bad input fails its image or region; any other error stores nothing."""
        result = ImageResult(index=index, image=self.source.entries[index].name, started=time.time())
        if items := self.source.annotations(index):
            try:
                result.file, photo = await asyncio.to_thread(self.source.read, index)
                result.size_wh = photo.size_wh
                if self.source.pointing:
                    result.phrases, result.equivalent, result.different = await pointing.play(self.stack, photo, items)
                else:
                    result.regions = await self._name(index, photo, items)
            except InputError as error:
                return await asyncio.to_thread(self.fail, index, str(error))
        result.seconds = time.time() - result.started
        await asyncio.to_thread(self.run.store, result)
        return result

    def fail(self, index: int, cause: str) -> ImageResult:
        """Store an image with every region failed."""
        result = ImageResult(index=index, image=self.source.entries[index].name, error=cause)
        items = self.source.annotations(index)
        if self.source.pointing:
            result.phrases = [pointing.record(item, cause) for item in items]
        else:
            result.regions = [self._record(item, RegionResult(status="failed", error=cause)) for item in items]
        self.run.store(result)
        return result

    async def _name(self, index: int, photo: Photo, items: list[Annotation]) -> list[RegionRecord]:
        settings = self.run.settings
        assert settings.setup
        regions = await asyncio.to_thread(self.source.regions, index, photo.size_wh)
        labels = [self.source.given(item)[1] for item in items]
        grounding = await self.stack.ground(
            photo,
            regions,
            settings.vocabulary,
            settings.setup.method,
            truths=labels if settings.kind == "evaluate" else None,
            given=labels if settings.kind == "audit" else None,
        )
        return [self._record(item, answer) for item, answer in zip(items, grounding.regions, strict=True)]

    def _record(self, item: Annotation, answer: RegionResult) -> RegionRecord:
        given, place = self.source.given(item)
        return RegionRecord(**dict(answer), region_id=item.id, area=item.area, given=given, given_category=place)


def choose_method(source: Source, settings: Settings) -> Method:
    method = source.spec.resolve(settings)
    if method.has_oracle and source.spec.kind != "evaluate":
        raise InputError("an oracle needs the true labels, so it goes with evaluate only")
    if source.spec.kind == "audit" and (method.feedback != "verifier" or not method.rounds):
        raise InputError("an audit needs the verifier and a round after the given label's: use the default method")
    classes = source.dataset.vocabulary
    is_ade20k = source.dataset.format == "ade20k" or (
        classes is not None and len(classes) == 150 and plain(classes[0].name) == "wall"
    )
    alpha_given = source.spec.som_alpha is not None or settings.som_alpha is not None
    if is_ade20k and "som" in (method.base, method.feedback_as) and not alpha_given:
        return method.model_copy(update={"som_alpha": ADE20K_SOM_ALPHA})
    return method


def images_in_flight(settings: Settings) -> int:
    """On a CPU, one image is decoded while the model has another. A GPU or a server wants more to batch."""
    if settings.agent_url or settings.spec("agent").backend != "transformers":
        return 8
    if settings.device is None:
        import torch

        return 4 if torch.cuda.is_available() else 2
    return 4 if settings.device.startswith("cuda") else 2


async def work_through(indices: Iterable[int], do: Callable[[int], Awaitable[Any]], at_once: int) -> None:
    """The first error stops the others, and is raised as it is."""
    waiting = iter(indices)

    async def work() -> None:
        for index in waiting:
            await do(index)

    workers = [asyncio.create_task(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()


def _describe(folder: Path, source: Source, method: Method | None) -> RunSettings:
    """All that is known without a model, so that a wrong folder is refused before one is loaded."""
    described = RunSettings(
        kind=source.spec.kind,
        dataset=source.data,
        selection=source.selection,
        images=len(source.entries),
        regions=source.total,
        left_out=source.left_out,
        vocabulary=source.vocabulary,
    )
    claim(folder)
    if Run.exists(folder):
        options = method.model_dump(exclude={"threshold"}) if method else {}
        refuse_changes(folder, Run.open(folder).settings.facts(), described.facts() | options)
    return described
