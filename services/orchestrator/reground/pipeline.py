"""The three services behind one door: regions of a photo in, results out."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from pydantic import ValidationError

from reground.calibration import Setup, choose_threshold
from reground.dialogue import Dialogue
from reground.dialogue.contrastive import Contrastive
from reground.dialogue.detector import with_detector
from reground.dialogue.feedback import Oracle
from reground.dialogue.outcome import outcome
from reground.dialogue.proposer import Proposer
from reground.dialogue.ranked import Ranked
from reground.dialogue.rules import Rule, Vote
from reground.dialogue.state import RegionState
from reground.dialogue.witnesses import Witnesses
from reground.evidence import Evidence
from reground.results import Grounding, RegionResult
from reground_core.digests import digest
from reground_core.encoders.protocol import CONTRASTIVE
from reground_core.errors import InputError, explain
from reground_core.finding import FinderService
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.methods import Method
from reground_core.profiles import Weights, weights_of
from reground_core.prompts import question_template, writing_templates
from reground_core.protocols import AgentService, Identity, LocateRequest, Location, MapperService, VerifierService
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
    weights: Weights

    @property
    def profile(self) -> str:
        """A hash of the fitted weights. With the setup, it decides the answers that given evidence leads to."""
        return digest(self.weights)


@dataclass
class Pipeline:
    """Each service is an object in this process or a client; `reground.wiring` decides which."""

    agent: AgentService
    verifier: VerifierService
    mapper: MapperService
    locator: VerifierService | None = None
    calibration: Path | None = None
    finder: FinderService | None = None
    weights: Weights | None = None
    """In place of the models' own profiles, while those are being fitted."""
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
        weights, rule = plan.weights, _rule(method, plan.weights)
        if method.ranks and vocabulary:
            priors = await self._contrastive.logprobs(photo, queue, vocabulary, weights.contrastive)
            for state, prior in zip(queue, priors, strict=True):
                state.prior = with_detector(prior, state.evidence, vocabulary)
        witnesses = Witnesses(self.agent, self.verifier, self.mapper, plan.setup, photo, vocabulary)
        marks = tuple(Mark(text=str(state.number), shape=state.shape) for state in queue if method.uses_marks)
        known = dict(enumerate(truths or (), 1)) if method.has_oracle else {}
        proposer = Proposer(witnesses, method, rule, weights.agent, vocabulary, marks, known)
        feedback = Oracle(known) if method.has_oracle else witnesses if method.feedback == "verifier" else None
        dialogue = Dialogue(method, rule, proposer, feedback, weights.verifier.largest_leaning)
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
        await self._contrastive.embed(photo, shapes, evidence, features)

    async def name_vectors(self, vocabulary: Vocabulary) -> np.ndarray:
        """(classes, width), scaled so that their products with a region's `contrastive` vector are logits."""
        weights = weights_of(contrastive=(await self.mapper.features())[CONTRASTIVE])
        return (await self._contrastive.names(vocabulary, weights.contrastive.caption)).main

    async def locate(self, photo: Photo, phrases: Sequence[str]) -> list[Location]:
        try:
            request = LocateRequest(photo=photo, phrases=phrases)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        return await (self.locator or self.verifier).locate(request)

    @cached_property
    def _contrastive(self) -> Contrastive:
        return Contrastive(self.mapper)

    async def _plan(self, method: Method, vocabulary: Vocabulary | None) -> Plan:
        features = await self.mapper.features() if method.ranks and vocabulary else {}
        if features and method.fast:
            agent = Identity(model=features[CONTRASTIVE].partition(f" {CONTRASTIVE}")[0])
        else:
            agent = await self.agent.identify()
        verifier = await self.verifier.identify() if method.feedback == "verifier" else None
        weights = self.weights or weights_of(
            contrastive=features.get(CONTRASTIVE), agent=agent.model, verifier=verifier.model if verifier else None
        )
        sentences = [sentence.template for sentence in weights.agent.masks + weights.agent.boxes]
        setup = Setup(
            agent=agent.using([*writing_templates(method.base), *([*sentences, "correct"] if features else ())]),
            verifier=verifier and verifier.using(map(question_template, _rule(method, weights).views)),
            method=method,
            mapper=(await self.mapper.identify()).model if vocabulary and not method.ranks else None,
            contrastive=features.get(CONTRASTIVE),
            profile=digest(weights) if method.ranks else None,
        )
        return Plan(setup, *choose_threshold(setup, self.calibration, vocabulary), weights)


def _rule(method: Method, weights: Weights) -> Rule:
    return Ranked(method, weights) if method.ranks else Vote(method)


def _shape(region: Region | Shape, photo: Photo) -> Shape | InputError:
    try:
        return region if isinstance(region, Shape) else resolve(region, photo.size_wh)
    except InputError as error:
        return error
