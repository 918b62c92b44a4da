"""What each lever of `ranked` buys, by taking it away.

    python -m benchmarks.ablation DATA/coco-panoptic/annotations/panoptic_val2017.json accuracy|shortcuts|speed IMAGES

`shortcuts` save time and may change an answer; the levers of `speed` change only its rounding.
No weight is fitted again. Differences are paired, with a 95% interval from resampling the images.
"""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.samples import Sample, rate, samples
from reground.dialogue.ranked import WEIGHTS
from reground.stack import Stack
from reground_agent.agent import Agent
from reground_agent.ranking import LOOKS, Look
from reground_core.methods import PRESETS
from reground_core.prompts import Prompts
from reground_core.settings import Settings
from reground_core.vlm import VLM, Prompt, Scored
from reground_core.vlm.backends import Backends
from reground_core.vocabulary import Vocabulary, Wordings
from reground_mapper.mapper import Mapper
from reground_verifier.verifier import Verifier


class Remembering:
    """Asks the model each question once, however many variants need it."""

    def __init__(self, vlm: VLM) -> None:
        self._vlm, self.identify, self.generate = vlm, vlm.identify, vlm.generate
        self._scores: dict[object, Scored] = {}

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: int | None = None) -> Scored:
        key = prompt.view.key, prompt.turns, prompt.prefill, tuple(continuations), beam
        if key not in self._scores:
            self._scores[key] = await self._vlm.score(prompt, continuations, beam)
        return self._scores[key]


def _looks(change: Callable[[Look], Look]) -> Any:
    return patch.dict(LOOKS, {key: tuple(map(change, looks)) for key, looks in LOOKS.items()})


def _views(*kept: str) -> Any:
    views = {view: weight for view, weight in WEIGHTS[False].views.items() if view in kept}
    return patch.dict(WEIGHTS, {False: replace(WEIGHTS[False], views=views)})


async def _no_leaning(*_: object) -> float:
    return 0.0


def _first_wordings(vocabulary: Vocabulary) -> Wordings:
    return Wordings([type(category)(name=category.wordings[0]) for category in vocabulary.categories])


Variants = dict[str, Callable[[], AbstractContextManager[Any]]]
ACCURACY: Variants = {
    "default": nullcontext,
    "the verifier": lambda: patch.dict(PRESETS, ranked=PRESETS["ranked"].model_copy(update={"rounds": 0})),
    "the verifier's second view": lambda: _views("closeup"),
    "the verifier's no-image odds": lambda: patch.object(Verifier, "_leaning", _no_leaning),
    "the agent's no-image odds": lambda: _looks(lambda look: replace(look, unseen=0)),
    "the agent's glance": lambda: _looks(lambda k: replace(k, seen=0, unseen=0) if k.view == "glance" else k),
    "the agent's close-up": lambda: _looks(lambda k: replace(k, seen=0, unseen=0) if k.view == "closeup" else k),
    "the outline": lambda: patch("reground_agent.ranking.shape_evidence", return_value=0),
    "synonyms": lambda: patch.object(Vocabulary, "wordings", property(_first_wordings)),
}
SHORTCUTS: Variants = {
    "default": nullcontext,
    "pruning the trie": lambda: patch("reground_agent.ranking.BEAM", None),
    "384-pixel close-ups": lambda: patch("reground_core.vlm.patches.COARSE", 1),
    "bfloat16": lambda: patch.dict("os.environ", REGROUND_DTYPE="float32"),
}
SPEED: Variants = {
    "default": nullcontext,
    "batching across regions": lambda: patch("reground.stack.REGIONS_AT_ONCE", 1),
    "the vision tower's kernels": lambda: patch("reground_core.vlm.kernels.install"),
}


def _stack(vlm: VLM) -> Stack:
    return Stack(Agent(vlm, Prompts()), Verifier(vlm, Prompts()), Mapper(Settings().mapper_model))


async def _hits(stack: Stack, sample: Sample) -> np.ndarray:
    """For each region: whether it is right, and whether it is right and verified."""
    grounding = await stack.ground(sample.photo, sample.regions, sample.vocabulary, PRESETS["ranked"])
    right = np.array([result.category for result in grounding.regions]) == sample.truths
    return np.array([right, right & [result.status == "verified" for result in grounding.regions]], float)


async def main(dataset: Path, what: str, images: int) -> None:
    variants = {"accuracy": ACCURACY, "shortcuts": SHORTCUTS, "speed": SPEED}[what]
    hits: dict[str, list[np.ndarray]] = {name: [] for name in variants}
    seconds = {}
    if what == "accuracy":
        # Image by image, so that its views are still cached when a variant asks something new.
        stack = _stack(Remembering(Backends(Settings()).open("agent")))
        for sample in samples(dataset, images):
            for name, variant in variants.items():
                with variant():
                    hits[name].append(await _hits(stack, sample))
    else:
        for name, variant in variants.items():
            with variant():
                stack = _stack(Backends(Settings()).open("agent"))
                await stack.plan(PRESETS["ranked"])
                started = time.perf_counter()
                hits[name] = [await _hits(stack, sample) for sample in samples(dataset, images)]
                seconds[name] = time.perf_counter() - started
                print(f"{name}: {seconds[name]:.0f} s, {rate([image[0] for image in hits[name]])}", file=sys.stderr)

    default = hits.pop("default")
    print(f"{sum(image.shape[1] for image in default)} regions, {rate([image[0] for image in default])} right")
    for name, own in hits.items():
        cells = [rate([(one - other)[row] for one, other in zip(default, own, strict=True)], True) for row in (0, 1)]
        cells += [f"{seconds[name] / seconds['default']:.2f}"] if seconds else []
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
