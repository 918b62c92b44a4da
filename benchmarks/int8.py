"""The VLM in 8 bits against float32, on an x86 processor without bfloat16: the same questions, in turn.

    python -m benchmarks.int8 IMAGES DATASET...

Two regions of each image are named among all classes. Then the model is asked about the true name and the best other.
"""

import asyncio
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.samples import samples
from reground_core.regions import resolve
from reground_core.settings import Settings
from reground_core.views import View
from reground_core.vlm import VLM, Prompt
from reground_core.vlm.backends import Backends

BEAM = 12


async def name(vlm: VLM, view: View, names: list[str]) -> np.ndarray:
    prompt = Prompt(view, ("What is this?",), "In this image we can see a")
    return np.array((await vlm.score(prompt, [f"{text}." for text in names], BEAM)).logprobs)


async def odds(vlm: VLM, view: View, text: str) -> float:
    yes, no = (await vlm.score(Prompt(view, (f"Is there any {text} in the image?",)), ["Yes", "No"])).logprobs
    return yes - no


def share(hits: np.ndarray) -> str:
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.sum()} of {len(hits)} ({low:.0%} to {high:.0%})"


async def main(images: int, datasets: list[Path]) -> None:
    models = [Backends(Settings.load(device="cpu", dtype=dtype)).open("agent") for dtype in ("float32", None)]
    await asyncio.gather(*(vlm.warm_up() for vlm in models))
    found: dict[str, list[list[float]]] = defaultdict(lambda: [[], []])
    for sample in (sample for dataset in datasets for sample in samples(dataset, images)):
        names = [category.wordings[0] for category in sample.vocabulary.categories]
        views = [View(sample.photo, "closeup", resolve(region, sample.photo.size_wh)) for region in sample.regions[:2]]
        questions: list[tuple[View, str]] = []
        for index, vlm in enumerate(models):
            started, cpu_started = time.perf_counter(), time.process_time()
            scores = await asyncio.gather(*(name(vlm, view, names) for view in views))
            for view, row, truth in zip(views, scores, sample.truths, strict=False):
                found["name"][index].append(row.argmax())
                found["right"][index].append(row.argmax() == truth)
                if index == 0:
                    rival = next(other for other in np.argsort(-row) if other != truth)
                    questions += [(view, names[truth]), (view, names[rival])]
            found["odds"][index] += await asyncio.gather(*(odds(vlm, *question) for question in questions))
            found["seconds"][index].append(time.perf_counter() - started)
            found["CPU seconds"][index].append(time.process_time() - cpu_started)

    pairs = {key: np.array(pair) for key, pair in found.items()}
    print("the same name:", share(np.equal(*pairs["name"])))
    print("the same yes or no:", share(np.equal(*pairs["odds"] > 0)))
    print("named right in float32 and in 8 bits:", *map(share, pairs["right"]))
    error, spread = np.sqrt(np.mean(np.subtract(*pairs["odds"]) ** 2)), pairs["odds"][0].std()
    print(f"log-odds of yes: they differ by {error:.2f} (root mean square), and spread by {spread:.2f}")
    for key in ("seconds", "CPU seconds"):
        exact, rounded = pairs[key]
        low, high = stats.bootstrap(pairs[key], lambda a, b: a.sum() / b.sum(), paired=True, rng=0).confidence_interval
        print(f"{key}: {exact.sum():.0f} in float32, {exact.sum() / rounded.sum():.2f}x ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), [Path(path) for path in sys.argv[2:]]))
