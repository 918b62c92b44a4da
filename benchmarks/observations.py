"""What the models say about the train regions that profiles are fitted on. Each question is put once, and kept."""

import asyncio
import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.samples import IMAGE_LISTS, Sample, samples
from reground.dialogue.contrastive import Contrastive, class_logprobs
from reground.dialogue.proposer import class_scores, distinct_texts, wordings_of
from reground.dialogue.ranking import combine, scored_evidence, shortlist
from reground.evidence import Evidence
from reground.pipeline import Pipeline
from reground_agent.agent import Agent
from reground_core.encoders.protocol import CONTRASTIVE
from reground_core.files import write_atomically
from reground_core.images import Photo
from reground_core.methods import PRESETS
from reground_core.profiles import Weights
from reground_core.prompts import Prompts
from reground_core.protocols import Claim, JudgeRequest, MapperService, ProposeRequest, Subject
from reground_core.regions import Region, Shape, resolve
from reground_core.usage import Usage
from reground_core.vlm import VLM, Prompt, Scored
from reground_core.vocabulary import Vocabulary, built_in
from reground_verifier.verifier import Verifier

PANOPTIC = "coco-panoptic/annotations/panoptic_train2017.json"
COCO_THINGS = 80
OF_A_COCO_IMAGE, OF_ANOTHER_IMAGE = 14, 6
# The verifier is asked about more names than a dialogue would check, so that cheaper cascades can be replayed.
JUDGED, JUDGED_SHARE = 3, 0.05
IMAGES_AT_ONCE = 4


@dataclass
class Row:
    """One region, and what has been observed of it so far."""

    sample: str
    photo: Photo
    vocabulary: Vocabulary
    shape: Shape
    truth: int
    terms: np.ndarray = field(init=False)
    listed: list[int] = field(init=False)
    scores: np.ndarray = field(init=False)
    verdicts: np.ndarray = field(init=False)
    """For each listed class, less the leaning; NaN where the verifier was not asked."""

    @property
    def domain(self) -> str:
        return "coco" if self.sample in ("masks", "boxes") else self.sample


def train_images(data: Path) -> list[list[Row]]:
    """COCO's regions as masks, its things as boxes, and a few boxes of each class from each image of a domain."""
    images = []
    for name, chosen in json.loads((IMAGE_LISTS / "fit.json").read_text()).items():
        path = data / (PANOPTIC if name in ("masks", "boxes") else f"domains/{name}/train.json")
        images += [_rows(name, sample) for sample in samples(path, names=chosen)]
    return images


def _rows(name: str, sample: Sample) -> list[Row]:
    size_wh, truths = sample.photo.size_wh, sample.truths
    pairs = [(resolve(region, size_wh), truth) for region, truth in zip(sample.regions, truths, strict=True)]
    if name == "masks":
        return [Row(name, sample.photo, built_in("coco"), *pair) for pair in pairs[:OF_A_COCO_IMAGE]]
    if name == "boxes":
        boxes = [(resolve(Region(box_xyxy=s.box_xyxy), size_wh), truth) for s, truth in pairs if truth < COCO_THINGS]
        return [Row(name, sample.photo, built_in("coco-things"), *pair) for pair in boxes[:OF_A_COCO_IMAGE]]
    in_turn = sorted(range(len(pairs)), key=lambda at: truths[:at].count(truths[at]))
    return [Row(name, sample.photo, sample.vocabulary, *pairs[at]) for at in in_turn[:OF_ANOTHER_IMAGE]]


class Observer:
    """It stands in for the VLM, and keeps its scores and the regions' vectors in one file."""

    def __init__(self, vlm: VLM, mapper: MapperService, file: Path) -> None:
        self._vlm, self._file, self.identify = vlm, file, vlm.identify
        self._scores, self._vectors = pickle.loads(file.read_bytes()) if file.exists() else ({}, {})
        self.agent, self.verifier, self.mapper = Agent(self, Prompts()), Verifier(self, Prompts()), mapper

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: None = None) -> Scored:
        view = prompt.view
        region = view.shape and (view.photo.key, view.shape.box_xyxy, view.shape.area)
        known = self._scores.setdefault((region, view.kind, prompt.turns, prompt.prefill), {})
        if lacking := [text for text in continuations if text not in known]:
            known.update(zip(lacking, (await self._vlm.score(prompt, lacking)).logprobs, strict=True))
        return Scored([known[text] for text in continuations], Usage(calls=1))

    def evidence(self, row: Row) -> Evidence:
        return Evidence(vectors=self._vectors.setdefault((row.photo.key, row.shape.box_xyxy, row.shape.area), {}))

    def pipeline(self, weights: Weights) -> Pipeline:
        return Pipeline(self.agent, self.verifier, self.mapper, weights=weights)

    def save(self) -> None:
        write_atomically(self._file, pickle.dumps((self._scores, self._vectors)))

    async def compare(self, images: Sequence[Sequence[Row]], weights: Weights) -> None:
        contrastive, identity = Contrastive(self.mapper), (await self.mapper.features())[CONTRASTIVE]
        for rows in images:
            evidence = [self.evidence(row) for row in rows]
            await contrastive.embed(rows[0].photo, [row.shape for row in rows], evidence, [CONTRASTIVE])
            names = await contrastive.names(rows[0].vocabulary, weights.contrastive.caption)
            for row, known in zip(rows, evidence, strict=True):
                row.terms = names.terms(known.vectors[identity], row.shape, row.photo.size_wh)
        self.save()

    async def ask(self, images: Sequence[Sequence[Row]], weights: Weights) -> None:
        for start in range(0, len(images), IMAGES_AT_ONCE):
            batch = [row for rows in images[start : start + IMAGES_AT_ONCE] for row in rows]
            await asyncio.gather(*(self._ask(row, weights) for row in batch))
            self.save()

    async def _ask(self, row: Row, weights: Weights) -> None:
        prior = class_logprobs(row.terms, weights.contrastive)
        row.listed = shortlist(prior, weights.agent)
        listed = wordings_of(row.vocabulary, row.listed)
        sentences = weights.agent.masks if row.shape.counts else weights.agent.boxes
        subject = Subject(number=1, shape=row.shape, wordings=distinct_texts(listed))
        request = ProposeRequest(photo=row.photo, subjects=[subject], options=PRESETS["ranked"], sentences=sentences)
        row.scores = class_scores((await self.agent.propose(request))[0], listed)

        evidence = scored_evidence(row.scores, sentences, weights.agent.floor)
        odds = np.exp(combine(prior[row.listed], evidence, weights.agent))
        judged = [at for at in np.argsort(-odds)[:JUDGED] if odds[at] >= JUDGED_SHARE * odds.max()]
        claims = [Claim(shape=row.shape, name=row.vocabulary[row.listed[at]].wordings[0]) for at in judged]
        [view] = weights.verifier.views
        verdicts = await self.verifier.judge(JudgeRequest(photo=row.photo, claims=claims, view=view))
        row.verdicts = np.full(len(row.listed), np.nan)
        row.verdicts[judged] = [verdict.less_leaning(weights.verifier.largest_leaning) for verdict in verdicts]
