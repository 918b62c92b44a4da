"""The three services behind one door: regions of a photo in, results out."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from pydantic import ValidationError

from reground.calibration import Setup, choose_threshold
from reground.dialogue import Dialogue
from reground.dialogue.contrastive import name_vectors
from reground.dialogue.feedback import Oracle
from reground.dialogue.outcome import outcome
from reground.dialogue.proposer import Proposer
from reground.dialogue.ranked import Ranked
from reground.dialogue.rules import Rule, Vote
from reground.dialogue.state import RegionState
from reground.dialogue.witnesses import Witnesses
from reground.evidence import Evidence
from reground.results import Grounding, RegionResult
from reground_core.encoders.protocol import EmbedRequest
from reground_core.errors import InputError, explain
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.methods import Method
from reground_core.profiles import Profile, profile_of
from reground_core.prompts import question_template, writing_templates
from reground_core.protocols import AgentService, LocateRequest, Location, MapperService, VerifierService
from reground_core.regions import Region, Shape, resolve
from reground_core.vocabulary import Vocabulary

# The regions of one dialogue. It bounds how long another caller waits, and keeps their views in the model's cache.
REGIONS_AT_ONCE = 16


@dataclass(frozen=True)
class Plan:
    """A method that is ready to run on some classes. Making one loads no model."""

    setup: Setup
    threshold: float
    calibrated: bool
    weights: Profile

    @property
    def profile(self) -> str:
        """A hash of the fitted weights. With the setup, it decides the answers that given evidence leads to."""
        return self.weights.key


@dataclass
class Pipeline:
    """Each service is an object in this process or a client; `reground.wiring` decides which."""

    agent: AgentService
    verifier: VerifierService
    mapper: MapperService
    locator: VerifierService | None = None
    calibration: Path | None = None
    _plans: LRUCache[tuple[Method, str | None], Plan] = field(default_factory=lambda: LRUCache(100), init=False)

    async def plan(self, method: Method, vocabulary: Vocabulary | None = None) -> Plan:
        key = method, vocabulary.key if vocabulary else None
        if (plan := self._plans.get(key)) is None:
            plan = self._plans[key] = await self._plan(method, vocabulary)
        return plan

    async def ground(
        self,
        photo: Photo,
        regions: Sequence[Region | Shape],
        vocabulary: Vocabulary | None,
        method: Method,
        *,
        truths: Sequence[int | None] | None = None,
        given: Sequence[int | None] | None = None,
        evidence: Sequence[Evidence] | None = None,
        ask: Sequence[bool] | None = None,
    ) -> Grounding:
        """Name each region; a bad one fails alone. Only an oracle sees `truths`. With `given` it is an audit.

        Each region's `evidence` is read before any model is asked, and extended in place. Where `ask` is False, the
        VLM is not called.
        """
        method.check_oracle(truths_known=truths is not None)
        shapes = await asyncio.to_thread(lambda: [_shape(region, photo) for region in regions])
        states = {
            index: RegionState(
                number=index + 1,
                shape=shape,
                given=given[index] if given else None,
                evidence=evidence[index] if evidence else Evidence(),
                may_ask=ask is None or bool(ask[index]),
            )
            for index, shape in enumerate(shapes)
            if isinstance(shape, Shape)
        }
        plan, queue = await self.plan(method, vocabulary), list(states.values())
        rule = _rule(method, plan.weights)
        witnesses = Witnesses(self.agent, self.verifier, self.mapper, plan.setup, photo, vocabulary)
        marks = tuple(Mark(text=str(state.number), shape=state.shape) for state in queue if method.uses_marks)
        known = dict(enumerate(truths or (), 1)) if method.has_oracle else {}
        proposer = Proposer(witnesses, method, rule, plan.weights, vocabulary, marks, known)
        feedback = Oracle(known) if method.has_oracle else witnesses if method.feedback == "verifier" else None
        dialogue = Dialogue(method, rule, proposer, feedback, plan.weights.largest_leaning)
        for start in range(0, len(queue), REGIONS_AT_ONCE):
            await dialogue.run(queue[start : start + REGIONS_AT_ONCE])
        results = [
            outcome(states[index], rule, vocabulary, plan.threshold)
            if index in states
            else RegionResult(status="failed", error=str(shape))
            for index, shape in enumerate(shapes)
        ]
        return Grounding(regions=results, calibrated=plan.calibrated)

    async def embed(
        self, photo: Photo, shapes: Sequence[Shape], evidence: Sequence[Evidence], features: Iterable[str] | None = None
    ) -> None:
        """Fill in the vectors that each region's evidence lacks, of the named features or of all."""
        identities = await self.mapper.features()
        wanted = list(identities if features is None else features)
        by_lack: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, known in enumerate(evidence):
            if lacking := tuple(name for name in wanted if identities[name] not in known.vectors):
                by_lack[lacking].append(index)
        for lacking, indices in by_lack.items():
            request = EmbedRequest(photo=photo, shapes=[shapes[index] for index in indices], features=lacking)
            for name, vectors in (await self.mapper.embed(request)).items():
                for index, vector in zip(indices, vectors, strict=True):
                    evidence[index].vectors[identities[name]] = vector

    async def name_vectors(self, vocabulary: Vocabulary) -> np.ndarray:
        """(classes, width), scaled so that their products with a region's `contrastive` vector are logits."""
        return await name_vectors(self.mapper, vocabulary)

    async def locate(self, photo: Photo, phrases: Sequence[str]) -> list[Location]:
        try:
            request = LocateRequest(photo=photo, phrases=phrases)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        return await (self.locator or self.verifier).locate(request)

    async def _plan(self, method: Method, vocabulary: Vocabulary | None) -> Plan:
        agent = await self.agent.identify()
        verifier = await self.verifier.identify() if method.feedback == "verifier" else None
        profile = profile_of((verifier or agent).model)
        templates = list(writing_templates(method.base))
        if method.ranks:
            weights = profile.weights(method.fast)
            templates += ["correct", *(sentence.template for sentence in weights.masks + weights.boxes)]
        setup = Setup(
            agent=agent.using(templates),
            verifier=verifier and verifier.using(map(question_template, _rule(method, profile).views)),
            method=method,
            mapper=(await self.mapper.identify()).model if vocabulary and not method.ranks else None,
            profile=profile.key if method.ranks else None,
        )
        return Plan(setup, *choose_threshold(setup, self.calibration, vocabulary), profile)


def _rule(method: Method, profile: Profile) -> Rule:
    return Ranked(method, profile) if method.ranks else Vote(method)


def _shape(region: Region | Shape, photo: Photo) -> Shape | InputError:
    try:
        return region if isinstance(region, Shape) else resolve(region, photo.size_wh)
    except InputError as error:
        return error
