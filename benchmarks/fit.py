"""Fit the few scalars of `ranked` and its built-in thresholds, and write the profiles of the models in use.

    python -m benchmarks.fit DATA SCORES.pkl

DATA holds coco-panoptic and domains/{aquarium,chess,blood}. What the models say is kept in SCORES.pkl, so a run that
was stopped goes on. Each stage is a conditional logit through the product's own arithmetic. The sentences, the view
and the cascade's limits are taken from the models' present profiles: `benchmarks/ablation.py` weighs those.
"""

import asyncio
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from benchmarks.observations import Observer, Row, train_images
from reground.calibration import classes_key
from reground.dialogue.contrastive import class_logprobs
from reground.dialogue.ranking import checked_logprobs, combine, familiarity, scored_evidence
from reground.results import RegionResult
from reground_core import profiles
from reground_core.encoders.protocol import CONTRASTIVE
from reground_core.methods import PRESETS, Method
from reground_core.profiles import Fitted, Profile, Threshold, Weights, weights_of
from reground_core.settings import Settings
from reground_core.vlm.backends import Backends
from reground_mapper.mapper import Mapper

UNLISTED = -1000.0
# Each region also counts, at this weight, with its true class taken out of the vocabulary.
ABSENT_WEIGHT = 0.05
LIST_SIZES = (1, 4, 16, 64)
RIDGE = 1e-4
# What a threshold must reach on the train regions: a margin over 95%, and a wider one for classes never seen.
PRECISION, PRECISION_ELSEWHERE = 0.96, 0.97


def _changed(model: Any, **values: Any) -> Any:
    return model.model_copy(update=values)


def _best(build: Callable[[list[float]], Fitted], loss: Callable[[Any], float], start: Sequence[float]) -> Any:
    found = minimize(lambda x: loss(build(x.tolist())) + RIDGE * np.square(x - start).sum(), np.array(start, float))
    return build(found.x.round(2).tolist())


def fit_contrastive(rows: Sequence[Row], weights: Weights) -> Weights:
    groups = [list(group) for _, group in groupby(rows, lambda row: row.sample)]
    arrays = [(np.array([row.terms for row in group]), [row.truth for row in group]) for group in groups]

    def loss(own: Any) -> float:
        return -sum(class_logprobs(terms, own)[range(len(terms)), truths].sum() for terms, truths in arrays) / len(rows)

    def build(x: list[float]) -> Fitted:
        return _changed(weights.contrastive, any_wording=x[0], main_wording=x[1], outline=tuple(x[2:]))

    fitted = _best(build, loss, [0.5, 0.5, *[0] * len(weights.contrastive.outline)])
    return _changed(weights, contrastive=_changed(fitted, listed=_fit_listed(rows)))


def _fit_listed(rows: Sequence[Row]) -> tuple[float, ...]:
    """On random parts of each region's class list, with its true class and without."""
    chance, best = np.random.default_rng(0), []
    for row in rows:
        others = np.delete(row.terms[:, 0], row.truth)
        for size in LIST_SIZES:
            rival = chance.permutation(others)[:size].max()
            best += [[max(rival, row.terms[row.truth, 0])], [rival]]
    listed = np.arange(len(best)) % 2 == 0
    found = LogisticRegression().fit(best, listed, sample_weight=np.where(listed, 1, ABSENT_WEIGHT))
    return tuple(np.round([found.intercept_[0], found.coef_[0, 0]], 2).tolist())


@dataclass
class Lists:
    """The short lists of regions of one kind, masks or boxes, padded to one length."""

    masked: bool
    prior: np.ndarray
    scores: np.ndarray
    verdicts: np.ndarray
    background: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row], weights: Weights) -> list[Lists]:
        def padded(arrays: list[Any], fill: float) -> np.ndarray:
            whole = np.full((len(arrays), *np.shape(arrays[0])[:-1], weights.agent.shortlist), fill)
            for own, array in zip(whole, arrays, strict=True):
                own[..., : np.shape(array)[-1]] = array
            return whole

        kinds = {masked: [row for row in rows if bool(row.shape.counts) == masked] for masked in (True, False)}
        return [
            cls(
                masked,
                padded([class_logprobs(row.terms, weights.contrastive)[row.listed] for row in own], UNLISTED),
                padded([row.scores for row in own], UNLISTED),
                padded([row.verdicts for row in own], np.nan),
                padded([row.vocabulary.background[row.listed] for row in own], False),
                padded([np.array(row.listed) == row.truth for row in own], False),
            )
            for masked, own in kinds.items()
            if own
        ]

    def proposed(self, agent: Any) -> np.ndarray:
        sentences = agent.masks if self.masked else agent.boxes
        return combine(self.prior, scored_evidence(self.scores, sentences, agent.floor), agent)

    def cascaded(self, agent: Any) -> tuple[np.ndarray, np.ndarray]:
        """What a dialogue proposes, and how familiar the names are: where one is sure, the agent is not asked."""
        sure = np.exp(self.prior.max(1)) >= agent.sure
        return np.where(sure[:, None], self.prior, self.proposed(agent)), np.where(
            sure, np.inf, familiarity(self.scores)
        )

    def checked(self, proposed: np.ndarray, familiar: np.ndarray, verifier: Any) -> np.ndarray:
        verdicts = dict.fromkeys(verifier.views, self.verdicts)
        return checked_logprobs(proposed, self.background, verdicts, familiar, verifier)

    def surprise(self, logprobs: np.ndarray, absent: bool = False) -> np.ndarray:
        """Each region's log loss. Where the truth is not listed, it is "none of these"."""
        none = np.log((1 - np.exp(logprobs).sum(1)).clip(1e-9))
        return -np.where(self.right.any(1) & (not absent), (logprobs * self.right).sum(1), none)

    def without_truth(self, proposed: np.ndarray) -> np.ndarray:
        rest = (1 - (np.exp(proposed) * self.right).sum(1, keepdims=True)).clip(1e-9)
        return np.where(self.right, UNLISTED, proposed - np.log(rest))


def fit_dialogue(rows: Sequence[Row], weights: Weights) -> Weights:
    kinds, masks = Lists.of(rows, weights), len(weights.agent.masks)

    def build_agent(x: list[float]) -> Fitted:
        triples = zip(weights.agent.masks + weights.agent.boxes, x[1::2], x[2::2], strict=True)
        sentences = tuple(_changed(sentence, seen=seen, unseen=unseen) for sentence, seen, unseen in triples)
        return _changed(weights.agent, contrastive=x[0], masks=sentences[:masks], boxes=sentences[masks:])

    def agent_loss(agent: Any) -> float:
        return sum(kind.surprise(kind.proposed(agent)).sum() for kind in kinds) / len(rows)

    agent = _best(build_agent, agent_loss, [1, *[0, 0] * (masks + len(weights.agent.boxes))])
    proposed = [kind.cascaded(agent) for kind in kinds]
    # A view's neutral value is where the verdicts on right and wrong names meet.
    verdicts, right = (np.concatenate([getattr(kind, name) for kind in kinds]) for name in ("verdicts", "right"))
    neutral = round(float(np.nanmean(verdicts[right]) + np.nanmean(verdicts[~right])) / 2, 2)

    def build_verifier(x: list[float]) -> Fitted:
        views = dict.fromkeys(weights.verifier.views, (x[1], neutral))
        return _changed(weights.verifier, proposal=x[0], views=views, offset=x[2], background=x[3], lost_below=x[4])

    def verifier_loss(verifier: Any) -> float:
        total = 0.0
        for kind, (own, familiar) in zip(kinds, proposed, strict=True):
            total += kind.surprise(kind.checked(own, familiar, verifier)).sum()
            total += (
                ABSENT_WEIGHT
                * kind.surprise(kind.checked(kind.without_truth(own), familiar, verifier), absent=True).sum()
            )
        return total / len(rows)

    return _changed(weights, agent=agent, verifier=_best(build_verifier, verifier_loss, [1, 0.5, 2, 0, -10]))


async def replay(
    observer: Observer, images: Sequence[Sequence[Row]], weights: Weights, method: Method = PRESETS["ranked"]
) -> list[RegionResult]:
    """Through the real dialogue."""
    pipeline = observer.pipeline(weights)
    calls = [
        pipeline.ground(
            rows[0].photo,
            [row.shape for row in rows],
            rows[0].vocabulary,
            method,
            evidence=[observer.evidence(row) for row in rows],
        )
        for rows in images
    ]
    results = [result for grounding in await asyncio.gather(*calls) for result in grounding.regions]
    observer.save()
    return results


def lowest_threshold(rows: Sequence[Row], results: Sequence[RegionResult], wanted: float, **keys: Any) -> Threshold:
    """Both the share that is right and the mean confidence must reach `wanted`, so a lucky sample does not lower it."""
    right = np.array([result.category == row.truth for row, result in zip(rows, results, strict=True)])
    confidence = np.array([result.confidence * result.approved for result in results])
    for threshold in (np.arange(60, 100) / 100).tolist():
        verified = confidence >= threshold
        if min(right[verified].mean(), confidence[verified].mean() + 0.02) >= wanted:
            break
    precision, coverage = round(float(right[verified].mean()), 3), round(float(verified.mean()), 3)
    return Threshold(threshold=threshold, precision=precision, coverage=coverage, regions=len(rows), **keys)


async def observed(data: Path, observer: Observer) -> tuple[list[list[Row]], Weights]:
    """The train regions with all that the models say of them, and the present weights."""
    images, model = train_images(data), await observer.identify()
    weights = weights_of(contrastive=(await observer.mapper.features())[CONTRASTIVE], agent=model, verifier=model)
    await observer.compare(images, weights)
    await observer.ask(images, weights)
    return images, weights


async def fit(data: Path, observer: Observer) -> None:
    images, weights = await observed(data, observer)
    rows = [row for image in images for row in image]
    weights = fit_dialogue(rows, fit_contrastive(rows, weights))
    results = await replay(observer, images, weights)
    setup = (await observer.pipeline(weights).plan(PRESETS["ranked"], rows[0].vocabulary)).setup
    thresholds = [lowest_threshold(rows, results, PRECISION_ELSEWHERE, setup=setup.built_in_key, classes=None)]
    for sample in ("masks", "boxes"):
        own, answers = zip(*(pair for pair in zip(rows, results, strict=True) if pair[0].sample == sample), strict=True)
        keys = {"setup": setup.built_in_key, "classes": classes_key(own[0].vocabulary)}
        thresholds.append(lowest_threshold(own, answers, PRECISION, **keys))
    _write(str(setup.contrastive), contrastive=weights.contrastive)
    _write(setup.agent.model, agent=weights.agent, verifier=weights.verifier, thresholds=thresholds)


def _write(identity: str, **parts: Any) -> None:
    profile = Profile(model=identity.partition("@")[0], locating=profiles.profile_of(identity).locating, **parts)
    file = Path(str(resources.files(profiles))) / f"{profile.model.rpartition('/')[2].lower()}.json"
    file.write_text(profile.model_dump_json(indent=1, exclude_defaults=True) + "\n")
    print(f"wrote {file}")


def open_observer(scores: Path) -> Observer:
    settings = Settings.load()
    return Observer(Backends(settings).open("agent"), Mapper(settings), scores)


if __name__ == "__main__":
    asyncio.run(fit(Path(sys.argv[1]), open_observer(Path(sys.argv[2]))))
