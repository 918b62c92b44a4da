"""Fit the few scalars of `ranked`, and its built-in thresholds, on COCO panoptic train images.

    python -m benchmarks.fit DATA/coco-panoptic/annotations/panoptic_train2017.json SCORES.pkl

It prints LOOKS and BACKGROUND for reground_agent/ranking.py and WEIGHTS for reground/dialogue/ranked.py. With those
in place, `--thresholds` writes reground/thresholds.json. The model's scores are kept in SCORES.pkl.
Each region counts twice: as it is, and, at a lower weight, with its true class taken out of the vocabulary.
"""

import argparse
import asyncio
import pickle
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json
from scipy.optimize import minimize
from scipy.special import log_softmax

from benchmarks.samples import Sample, samples
from reground.calibration import Calibration, Setup
from reground.dialogue import Dialogue
from reground.dialogue.ranked import WEIGHTS
from reground.dialogue.thread import Thread
from reground.results import RegionResult
from reground_agent.agent import Agent
from reground_agent.outline import background_signs, height_in_image
from reground_agent.ranking import BACKGROUND, FLOOR, LOOKS, Ranker, bounded, shape_evidence
from reground_core.methods import Options
from reground_core.prompts import Prompts
from reground_core.protocols import Claim, JudgeRequest, Proposal, ProposeRequest, Verdict
from reground_core.regions import Region, Shape, resolve
from reground_core.settings import Settings
from reground_core.views import BLANK, View
from reground_core.vlm import Prompt
from reground_core.vlm.backends import Backends
from reground_core.vocabulary import Vocabulary, built_in
from reground_verifier.verifier import Verifier

JUDGED = 5
ABSENT_WEIGHT = 0.05
# What a built-in threshold must reach on the train regions: a margin over the 90% and 15% that the docs promise.
PRECISION, ABSENT_VERIFIED = 0.92, 0.13


@dataclass
class Row:
    """All that the model said about one region."""

    shape: Shape
    truth: int
    signs: np.ndarray
    looks: dict[tuple[str, str], np.ndarray]
    """By view and template: log-probabilities with and without the image, (2, classes)."""
    verdicts: dict[str, dict[int, float]]

    @property
    def masked(self) -> bool:
        return self.shape.counts is not None

    @property
    def vocabulary(self) -> Vocabulary:
        return built_in("coco" if self.masked else "coco-things")

    def evidence(self, fast: bool) -> np.ndarray:
        looks = LOOKS[fast, self.masked]
        total = sum(np.dot((look.seen, look.unseen), self.looks[look.view, look.template]) for look in looks)
        return total + shape_evidence(self.vocabulary, np.dot(BACKGROUND, self.signs))


async def observe(sample: Sample, ranker: Ranker, verifier: Verifier, prompts: Prompts) -> list[Row]:
    """Every region as a mask, and half of the things among them as boxes too."""
    image_wh = sample.photo.size_wh

    async def one(shape: Shape, truth: int) -> Row:
        row = Row(shape, truth, background_signs(shape, image_wh), {}, {})
        for view, template in sorted({(k.view, k.template) for fast in WEIGHTS for k in LOOKS[fast, row.masked]}):
            question, prefill = prompts.render(template, height=height_in_image(shape, image_wh))
            prompt = Prompt(View(sample.photo, view, shape), (question,), prefill)
            seen, _ = await ranker.seen(prompt, row.vocabulary)
            unseen = await ranker.unseen(prompt, row.vocabulary, range(len(seen)))
            row.looks[view, template] = bounded(seen, unseen, seen.max() - FLOOR)
        for fast, weights in WEIGHTS.items():
            top = np.argsort(-row.evidence(fast))[:JUDGED].tolist()
            claims = [Claim(shape=shape, name=row.vocabulary[index].wordings[0]) for index in top]
            for view in weights.views:
                verdicts = await verifier.judge(JudgeRequest(photo=sample.photo, claims=claims, view=view))
                row.verdicts[view] = {index: verdict.logit or 0 for index, verdict in zip(top, verdicts, strict=True)}
        return row

    masks = [(resolve(region, image_wh), truth) for region, truth in zip(sample.regions, sample.truths, strict=True)]
    boxes = [(resolve(Region(box_xyxy=mask.box_xyxy), image_wh), truth) for mask, truth in masks if truth < 80][::2]
    return await asyncio.gather(*(one(shape, truth) for shape, truth in masks + boxes))


def fit_agent(rows: list[Row], fast: bool, masked: bool) -> None:
    """A conditional logit: the weights under which the true class is likeliest."""
    rows, looks = [row for row in rows if row.masked == masked], LOOKS[fast, masked]
    features = np.array([np.concatenate([row.looks[look.view, look.template] for look in looks]) for row in rows])
    shapes = np.array([np.outer(row.signs, row.vocabulary.background) for row in rows])
    # The outline's weights are fitted once, with the default's looks.
    free = masked and not fast
    fixed = 0 if free else np.einsum("s,nsc->nc", BACKGROUND, shapes)
    features = np.concatenate([features, shapes], 1) if free else features
    truths = np.arange(len(rows)), np.array([row.truth for row in rows])

    def logprobs(weights: np.ndarray) -> np.ndarray:
        return log_softmax(np.einsum("f,nfc->nc", weights, features) + fixed, 1)

    weights = minimize(lambda w: -logprobs(w)[truths].mean(), np.zeros(features.shape[1])).x
    accuracy = (logprobs(weights).argmax(1) == truths[1]).mean()
    print(f"LOOKS[{fast}, {masked}]{', BACKGROUND' * free}: {weights.round(2)}  ({accuracy:.1%} of {len(rows)})")


def fit_rule(rows: list[Row], fast: bool) -> None:
    """The same over the judged names and "none of these"; a view's neutral value is where right and wrong meet."""
    views = list(WEIGHTS[fast].views)
    judged = [list(row.verdicts[views[0]]) for row in rows]
    right = np.array([[index == row.truth for index in top] for row, top in zip(rows, judged, strict=True)])
    logits = np.array([[list(row.verdicts[view].values()) for view in views] for row in rows]).transpose(0, 2, 1)
    neutral = (logits[right].mean(0) + logits[~right].mean(0)) / 2
    evidence = np.array([row.evidence(fast)[top] for row, top in zip(rows, judged, strict=True)])
    background = np.array([row.vocabulary.background[top] for row, top in zip(rows, judged, strict=True)])
    features = np.dstack([evidence, logits - neutral, np.ones(right.shape), background])
    truths = np.arange(len(rows)), np.where(right.any(1), right.argmax(1), JUDGED)

    def loss(weights: np.ndarray) -> float:
        whole, absent = (np.pad(features @ weights - 1e9 * gone, ((0, 0), (0, 1))) for gone in (0, right))
        return -log_softmax(whole, 1)[truths].mean() - ABSENT_WEIGHT * log_softmax(absent, 1)[:, JUDGED].mean()

    agent, *weights, offset, behind = minimize(loss, np.zeros(features.shape[-1])).x.round(2).tolist()
    by_view = dict(zip(views, zip(weights, neutral.round(2).tolist(), strict=True), strict=True))
    print(f"WEIGHTS[{fast}]: Weights({agent}, {by_view}, {offset}, {behind})")


@dataclass
class Replay:
    """An agent and a verifier that answer from a row, among the names that were judged."""

    row: Row
    absent: bool

    async def propose(self, request: ProposeRequest) -> list[Proposal]:
        fast = request.asking.fast
        evidence, judged = self.row.evidence(fast), self.row.verdicts[next(iter(WEIGHTS[fast].views))]
        kept = sorted(set(judged) - ({self.row.truth} if self.absent else set()), key=lambda index: -evidence[index])
        return [Proposal(view="glance", ranking={index: evidence[index] for index in kept})]

    async def judge(self, request: JudgeRequest) -> list[Verdict]:
        logits = {self.row.vocabulary[i].wordings[0]: logit for i, logit in self.row.verdicts[request.view].items()}
        return [Verdict(logit=logits[claim.name]) for claim in request.claims]


async def replay(row: Row, fast: bool, threshold: float, absent: bool) -> RegionResult:
    service: Any = Replay(row, absent)
    method, thread = Options(fast=fast).resolve(), Thread(1, row.shape)
    dialogue = Dialogue(service, service, service, method, threshold, BLANK.photo, row.vocabulary, (), {})
    await dialogue.run([thread])
    return dialogue.result(thread)


async def calibrate(rows: list[Row], setup: Setup) -> Calibration:
    """The lowest threshold that is precise enough, through the real dialogue."""
    for threshold in (np.arange(60, 100) / 100).tolist():
        results, gone = [
            [await replay(row, setup.method.fast, threshold, absent) for row in rows] for absent in (False, True)
        ]
        right = np.array([result.category == row.truth for result, row in zip(results, rows, strict=True)])
        verified, wrongly = (np.array([result.status == "verified" for result in side]) for side in (results, gone))
        if right[verified].mean() >= PRECISION and wrongly.mean() <= ABSENT_VERIFIED:
            break
    precision, coverage = round(float(right[verified].mean()), 3), round(float(verified.mean()), 3)
    print(f"{threshold=}: {right.mean():.1%} right; {precision=}, {coverage=}; {wrongly.mean():.1%} verified if absent")
    return Calibration(setup=setup, threshold=threshold, precision=precision, coverage=coverage, regions=len(rows))


async def main(dataset: Path, scores: Path, thresholds: bool) -> None:
    vlm, prompts = Backends(Settings.load()).open("agent"), Prompts()
    ranker, verifier = Ranker(vlm, prompts), Verifier(vlm, prompts)
    images: list[list[Row]] = pickle.loads(scores.read_bytes()) if scores.exists() else []
    for index, sample in enumerate(samples(dataset)):
        if index >= len(images):
            images.append(await observe(sample, ranker, verifier, prompts))
            scores.write_bytes(pickle.dumps(images))
    rows = [row for image in images for row in image]
    for fast in WEIGHTS:
        fit_agent(rows, fast, masked=True)
        fit_agent(rows, fast, masked=False)
        fit_rule(rows, fast)
    if thresholds:
        roles = {"agent": await Agent(vlm, prompts).identify(), "verifier": await verifier.identify()}
        # Masks with all 133 classes are the harder case, so they set the threshold.
        rows = [row for row in rows if row.masked]
        found = [await calibrate(rows, Setup(**roles, method=Options(fast=fast).resolve())) for fast in WEIGHTS]
        Path(str(resources.files("reground"))).joinpath("thresholds.json").write_bytes(to_json(found, indent=1) + b"\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("scores", type=Path)
    parser.add_argument("--thresholds", action="store_true")
    asyncio.run(main(**vars(parser.parse_args())))
