"""Reground in this process."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reground.inputs import ExampleSource, read_examples
from reground.interface import Interface
from reground.requests import FindOptions, LabelledRegion
from reground.responder import PipelineResponder
from reground.results import Findings, Grounding
from reground.wiring import build_pipeline
from reground_core.images import Photo
from reground_core.methods import Options
from reground_core.protocols import Location
from reground_core.settings import Settings
from reground_core.vocabulary import ClassSource, Vocabulary, load_vocabulary

if TYPE_CHECKING:
    from reground.runs import Run

PathLike = str | os.PathLike[str]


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

    def label(self, dataset: PathLike, out: PathLike, **options: Any) -> "Run":
        """Name every region of a dataset. The same call later computes only what is new.

        `options` are those of `reground label`, such as `classes`, `examples`, `precision` and `limit`.
        """
        return self._run("label", dataset, out, **options)

    def audit(self, dataset: PathLike, out: PathLike, **options: Any) -> "Run":
        """Score each label of a dataset, and suggest a better one. `options` are those of `reground audit`."""
        return self._run("audit", dataset, out, **options)

    def evaluate(self, dataset: PathLike, out: PathLike, **options: Any) -> "Run":
        """Measure the model and method on a labelled dataset. `options` are those of `reground evaluate`."""
        return self._run("evaluate", dataset, out, **options)

    def _run(
        self,
        kind: str,
        dataset: PathLike,
        out: PathLike,
        classes: ClassSource | None = None,
        examples: ExampleSource = None,
        images: PathLike | None = None,
        **options: Any,
    ) -> "Run":
        from reground.runs import RunSpec
        from reground.runs.commands import execute

        spec = RunSpec.checked(
            kind=kind,
            dataset=os.path.expanduser(dataset),
            images=images and os.path.expanduser(images),
            classes=None if classes is None else list(load_vocabulary(classes).categories),
            examples=read_examples(examples),
            **options,
        )
        return self._wait(execute(spec, Path(out).expanduser(), self.pipeline, self.settings))

    def _ground(
        self,
        photo: Photo,
        regions: Sequence[LabelledRegion],
        vocabulary: Vocabulary | None,
        examples: list[str],
        options: Options,
    ) -> Grounding:
        method = options.resolve(self.settings)
        return self._wait(self._responder.answer(photo, regions, vocabulary, method, examples))

    def _find(
        self, photo: Photo, own: FindOptions, vocabulary: Vocabulary | None, examples: list[str], options: Options
    ) -> Findings:
        return self._wait(self._responder.search(photo, own, vocabulary, options.resolve(self.settings), examples))

    def _locate(self, photo: Photo, phrases: list[str]) -> list[Location]:
        return self._wait(self.pipeline.locate(photo, phrases))

    def _wait[T](self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()
