"""Regions a second of `label --examples` and `audit`, against the baseline. The models are loaded first.

python -m benchmarks.learning_speed EXAMPLES.json DATASET.json
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.learning_data import Labelled, baseline_encoder
from benchmarks.learning_examples import baseline
from reground.examples import ExampleLibrary
from reground.runs import RunSpec
from reground.runs.commands import execute
from reground.wiring import build_pipeline
from reground_core.settings import Settings


async def speed(folder: Path, examples: str, dataset: str) -> None:
    """Neither side's time includes embedding the examples."""
    settings, known, data = Settings(), Labelled(Path(examples)), Labelled(Path(dataset))
    pipeline, embed = build_pipeline(settings), baseline_encoder()
    vectors = embed(known.photos())
    await pipeline.mapper.warm_up()
    await pipeline.name_vectors(data.dataset.vocabulary)
    await ExampleLibrary(pipeline.mapper, settings.cache_dir).load([examples])

    start = time.perf_counter()
    right = (baseline(vectors, known.truths, embed(data.photos())).argmax(1) == data.truths).mean()
    plain = len(data.truths) / (time.perf_counter() - start)
    print(f"baseline: {plain:.1f} regions a second, {right:.1%} of {len(data.truths)} right")
    for kind, options in (("label", {"examples": [examples]}), ("audit", {})):
        start = time.perf_counter()
        run = await execute(RunSpec(kind=kind, dataset=dataset, **options), folder / kind, pipeline, settings)
        rate, lines = len(data.truths) / (time.perf_counter() - start), list(run.lines())
        right = np.mean([line["label"] == line["given"] for line in lines])
        print(f"{kind}: {rate:.1f}, {rate / plain:.2f} times; {right:.1%} right; {run.summary['calls']} VLM calls")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(speed(Path(scratch), *sys.argv[1:]))
