"""Naming one photo's regions with examples."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

from reground.evidence import Evidence
from reground.examples.example import Examples
from reground.learning.learner import Learner
from reground.learning.lessons import GUESSES, Numbering, beliefs_of, revised, statuses
from reground.learning.rows import NO_CLASS, Beliefs, Rows
from reground.learning.second_opinion import SURE, knows_the_names, probe
from reground.results import Grounding, RegionResult
from reground_core.encoders.likeness import likeness, picture_groups, same_picture
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.methods import Method
from reground_core.regions import Region, Shape, resolve
from reground_core.vocabulary import Vocabulary

if TYPE_CHECKING:
    from reground.pipeline import Pipeline

REMEMBERED = 8


def may_skip_vlm(method: Method) -> bool:
    """The papers' methods are the VLM's own answers, and an oracle's study needs every round."""
    return method.ranks and not method.has_oracle


def example_learner(examples: Examples, vocabulary: Vocabulary, names: np.ndarray) -> Learner:
    labels = Numbering(len(vocabulary)).of_examples(examples.labels(vocabulary))
    rows = Rows(examples.vectors, picture_groups(examples.likenesses), Beliefs.blank(len(labels), GUESSES), labels)
    learner = Learner(rows[:0], names, rows)
    learner.refresh()
    return learner


async def try_vlm(pipeline: Pipeline, examples: Examples, vocabulary: Vocabulary, method: Method) -> Beliefs:
    """What the dialogue believes of the few examples that are worth asking it about, and nothing of the others."""
    results: list[RegionResult | None] = [None] * len(examples)
    if may_skip_vlm(method) and not method.fast:
        names = await pipeline.name_vectors(vocabulary)
        for row in probe(await asyncio.to_thread(example_learner, examples, vocabulary, names)).tolist():
            try:
                photo, shape = await asyncio.to_thread(examples.items[row].pixels)
            except InputError:
                continue
            known = Evidence(vectors=dict(examples.items[row].vectors))
            [results[row]] = (await pipeline.ground(photo, [shape], vocabulary, method, evidence=[known])).regions
    return beliefs_of(results)


@dataclass(frozen=True)
class _Taught:
    learner: Learner
    pictures: dict[int, int]
    """The group of each example's picture, by its likeness."""


class Teacher:
    """It keeps what it has learnt from each set of examples."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._taught: LRUCache[tuple[str, str], _Taught] = LRUCache(REMEMBERED)

    async def ground(
        self,
        photo: Photo,
        regions: Sequence[Region | Shape],
        vocabulary: Vocabulary,
        method: Method,
        examples: Examples,
        given: Sequence[int | None] | None = None,
    ) -> Grounding:
        """The VLM is asked only where the examples leave doubt, and only if the names fit the examples."""
        pipeline, taught = self._pipeline, await self._learn(examples, vocabulary)
        shapes = await asyncio.to_thread(_usable, regions, photo)
        evidence, usable = [Evidence() for _ in regions], list(shapes)
        if not usable:
            return await pipeline.ground(photo, regions, vocabulary, method)
        await pipeline.embed(photo, list(shapes.values()), [evidence[place] for place in usable])
        features, looks = await pipeline.mapper.features(), await asyncio.to_thread(likeness, photo)
        copy = next((group for other, group in taught.pictures.items() if same_picture(looks, other)), -1)
        rows = Rows(
            {name: np.array([evidence[place].vectors[key] for place in usable]) for name, key in features.items()},
            np.full(len(usable), copy),
            Beliefs.blank(len(usable), GUESSES),
            np.array([NO_CLASS if not given or given[place] is None else given[place] for place in usable]),
        )
        ask = np.full(len(regions), not may_skip_vlm(method))
        if knows_the_names(taught.learner):
            ask[usable] |= (await asyncio.to_thread(taught.learner.predict, rows)).probabilities[:, 0] < SURE
        resolved = [shapes.get(place, region) for place, region in enumerate(regions)]
        grounding = await pipeline.ground(photo, resolved, vocabulary, method, evidence=evidence, ask=ask.tolist())

        results, listed = grounding.regions, len(vocabulary)
        rows = replace(rows, beliefs=beliefs_of([results[place] for place in usable]))
        lessons = Numbering(listed).lessons(await asyncio.to_thread(taught.learner.predict, rows))
        said = np.array([results[place].status for place in usable])
        threshold = (await pipeline.plan(method, vocabulary)).threshold
        now = statuses(lessons, rows.beliefs.classes[:, 0], said == "verified", said == "no_match", threshold)
        for place, lesson, status in zip(usable, lessons, now.tolist(), strict=True):
            results[place] = revised(results[place], lesson, status, vocabulary.categories, listed)
        return grounding

    async def _learn(self, examples: Examples, vocabulary: Vocabulary) -> _Taught:
        if (taught := self._taught.get(key := (examples.key, vocabulary.key))) is None:
            names = await self._pipeline.name_vectors(vocabulary)
            learner = await asyncio.to_thread(example_learner, examples, vocabulary, names)
            pictures = dict(zip(examples.likenesses, learner.pictures.tolist(), strict=True))
            taught = self._taught[key] = _Taught(learner, pictures)
        return taught


def _usable(regions: Sequence[Region | Shape], photo: Photo) -> dict[int, Shape]:
    shapes = {}
    for place, region in enumerate(regions):
        with suppress(InputError):
            shapes[place] = region if isinstance(region, Shape) else resolve(region, photo.size_wh)
    return shapes
