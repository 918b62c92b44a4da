"""Bringing a run's folder up to date with its dataset, its classes and its models, before any work is done."""

import asyncio
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock

from reground.examples.example import Examples
from reground.examples.library import ExampleLibrary
from reground.pipeline import Pipeline
from reground.runs.classes import choose_classes
from reground.runs.contents import CONTENTS, Contents, read_contents
from reground.runs.folder import SETTINGS, check_free, is_run, load
from reground.runs.found import with_found
from reground.runs.index import FAILED, Index
from reground.runs.migration import open_settings
from reground.runs.searching import choose_finder, teach_finder
from reground.runs.settings import DatasetPlace, LocatingSetup, RunSettings
from reground.runs.snapshot import NAMES, LazySource, Snapshot
from reground.runs.source import Address, Source
from reground.runs.spec import RunSpec
from reground.runs.stored_examples import store_examples
from reground.runs.work import results_folder
from reground_core.datasets.folders import absolute
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.methods import Method
from reground_core.profiles import locating_weights
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary, plain

ADE20K_SOM_ALPHA = 0.2


@dataclass(frozen=True)
class Inputs:
    """All that is known of a run without a model, so that a wrong request is refused before one is loaded."""

    spec: RunSpec
    source: LazySource
    contents: Contents
    vocabulary: Vocabulary | None
    examples: Examples | None = None

    async def with_examples(
        self, library: ExampleLibrary, progress: Callable[[int, int], None] | None = None, root: Path | None = None
    ) -> Self:
        """Only an example that is new reaches a model. Without classes of its own, `label` takes the examples'."""
        if not self.spec.examples:
            return self
        examples = await library.load(self.spec.examples, root=root, boxes_only=self.spec.boxes_only, progress=progress)
        examples.labels(vocabulary := self.vocabulary or examples.vocabulary)
        return replace(self, vocabulary=vocabulary, examples=examples)

    @classmethod
    def read(cls, spec: RunSpec, folder: Path, root: Path | None = None) -> Self:
        address = Address.of(spec, root)
        earlier = _stored_contents(folder) if is_run(folder) and open_settings(folder) else None
        if earlier and earlier.is_current(address):
            return cls(spec, LazySource(address), earlier, choose_classes(spec, address, earlier.classes))
        source = Source.open(address)
        vocabulary = check_source(spec, source)
        return cls(spec, LazySource(address, source), read_contents(source, earlier), vocabulary)


@dataclass(frozen=True)
class Changes:
    """In regions, against the run as it was."""

    kept: int
    added: int
    dropped: int
    settings: list[str]


def check_source(spec: RunSpec, source: Source) -> Vocabulary | None:
    """The run's classes. A run that could do nothing is refused."""
    vocabulary = choose_classes(spec, source.address, source.dataset.vocabulary)
    if not source.total and not (source.entries and source.address.searches(source.dataset.format)):
        causes = ", ".join(f"{count:,} {cause}" for cause, count in source.left_out.items())
        raise InputError(
            f"the selected images of {source.dataset.path} have no regions{causes and f' (left out: {causes})'}"
        )
    return vocabulary


def choose_method(spec: RunSpec, settings: Settings, format: str, classes: Vocabulary | None) -> Method:
    """`format` and `classes` are the dataset's."""
    method = spec.resolve(settings)
    method.check_oracle(truths_known=spec.kind == "evaluate")
    if spec.kind == "audit" and not method.fast and (method.feedback != "verifier" or not method.rounds):
        raise InputError("an audit needs the verifier and a round after the given label's: use the default method")
    is_ade20k = format == "ade20k" or (classes is not None and len(classes) == 150 and plain(classes[0].name) == "wall")
    alpha_given = spec.som_alpha is not None or settings.som_alpha is not None
    if is_ade20k and "som" in (method.base, method.feedback_as) and not alpha_given:
        return method.model_copy(update={"som_alpha": ADE20K_SOM_ALPHA})
    return method


async def follow(
    folder: Path, inputs: Inputs, pipeline: Pipeline, settings: Settings, shares_rounds: bool = False
) -> tuple[Snapshot, Changes | None]:
    """Create the run, or record what has changed. Models load only for new class names, and to teach a finder."""
    check_free(folder)
    spec, address, contents = inputs.spec, inputs.source.address, inputs.contents
    now = RunSettings(
        kind=address.kind,
        dataset=DatasetPlace(
            path=address.path,
            images=address.images,
            root=address.root,
            format=contents.format,
            run=absolute(folder),
            landmark=next(iter(contents.watched), None),
        ),
        selection=address.selection,
        vocabulary=inputs.vocabulary,
        examples=spec.examples,
        examples_key=inputs.examples.key[:16] if inputs.examples else "",
        precision=spec.precision,
        shares_rounds=shares_rounds,
    )
    method = None if now.kind == "pointing" else choose_method(spec, settings, contents.format, contents.classes)
    now = await with_models(now, method, pipeline, settings)
    if address.searches(contents.format):
        labelled_images = len(np.unique(contents.image_of[~contents.is_found]))
        now.finding = await choose_finder(now, labelled_images, inputs.examples, pipeline)
    snapshot, changes = await asyncio.to_thread(_record, folder, now, inputs)
    await teach_finder(snapshot, inputs.examples, pipeline)
    names = results_folder(folder, now.questions) / NAMES
    if now.features and now.vocabulary and not names.exists():
        np.save(content := io.BytesIO(), await pipeline.name_vectors(now.vocabulary))
        names.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(names, content.getvalue())
    if inputs.examples:
        await store_examples(folder, now, inputs.examples, pipeline)
    return snapshot, changes


async def with_models(run: RunSettings, method: Method | None, pipeline: Pipeline, settings: Settings) -> RunSettings:
    """With the identities of the models that would answer now."""
    if method is None:
        own = {name: value for name, value in settings if name.startswith("locate_") and name != "locate_url"}
        verifier = await (pipeline.locator or pipeline.verifier).identify()
        if locating_weights(settings.locate_model or verifier.model, settings.contrastive_model):
            own["second witness"] = settings.contrastive_model
        return run.model_copy(update={"locator": LocatingSetup(verifier=verifier, settings=own)})
    plan = await pipeline.plan(method, run.vocabulary)
    learns = not run.is_experiment or run.examples
    return run.model_copy(
        update={
            "setup": plan.setup,
            "threshold": plan.threshold,
            "calibrated": plan.calibrated,
            "profile": plan.profile,
            "mapper_model": settings.mapper_model,
            "features": await pipeline.mapper.features() if learns else {},
        }
    )


def _record(folder: Path, now: RunSettings, inputs: Inputs) -> tuple[Snapshot, Changes | None]:
    contents, changes = with_found(inputs.contents, folder, now), None
    before = open_settings(folder) if is_run(folder) else None
    earlier = _stored_contents(folder) if before else None
    now.questions = before.questions if before and now.asks_as(before) else now.name_questions()
    snapshot = Snapshot(folder, now, contents, Index.open(folder, now.questions), inputs.source)
    now.stand_in = snapshot.stand_in or (before.stand_in if before and now.kind == "label" else None)
    if before:
        differences = _differences(before.choices(), now.choices())
        is_experiment = before.is_experiment or now.is_experiment
        differences += _changed_inputs(folder, before, earlier, inputs) if is_experiment and earlier else []
        if is_experiment and differences:
            raise InputError(
                f"{folder} is a run with other settings or inputs: {', '.join(differences)}; choose another --out"
            )
        dropped = earlier.lost_to(contents) if earlier else 0
        kept = len(earlier or ()) - dropped
        changes = Changes(kept, len(contents) - kept, dropped, differences)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".settings.lock"):
        if now != before:
            write_atomically(folder / SETTINGS, now.model_dump_json(indent=1))
        if earlier is None or earlier.basis != contents.basis:
            write_atomically(folder / CONTENTS, contents.model_dump_json())
    return snapshot, changes


def _stored_contents(folder: Path) -> Contents | None:
    file = folder / CONTENTS
    return load(file, Contents, "delete it, and run the command again") if file.exists() else None


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{name} (was {before[name]!s:.80}, now {now[name]!s:.80})"
        for name in before
        if name in now and before[name] != now[name]
    ]


def _changed_inputs(folder: Path, before: RunSettings, earlier: Contents, inputs: Inputs) -> list[str]:
    """An image that failed whole may have been mended."""
    contents = inputs.contents
    if earlier.annotations_sha256 != contents.annotations_sha256:
        return ["the annotations have changed"]
    if before.selection != inputs.source.address.selection:
        return []
    # A migrated run lists only its finished images.
    if any(earlier.geometries) and len(earlier.images) != len(contents.images):
        return ["the list of images has changed"]
    stored = Snapshot(folder, before, earlier, Index.open(folder, before.questions), inputs.source).stored
    measured = np.unique(earlier.image_of[stored["status"] != FAILED])
    return [
        f"the image {earlier.images[at].name} has changed"
        for at in measured
        if (name := earlier.images[at].name) not in contents.by_name
        or earlier.images[at].picture != contents.images[contents.by_name[name]].picture
    ][:3]
