"""Whole commands with the real models, which are loaded first.

python -m benchmarks.learning_commands speed EXAMPLES.json DATASET.json    label and audit, against the baseline
python -m benchmarks.learning_commands audit COCO.json IMAGES              an audit of the first images, a tenth swapped
"""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.learning_audit import in_top_eighth
from benchmarks.learning_data import Labelled, baseline_encoder, interval
from benchmarks.learning_examples import baseline
from reground.examples import ExampleLibrary
from reground.runs import RunSpec
from reground.runs.commands import execute
from reground.wiring import build_pipeline
from reground_core.datasets import open_dataset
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


async def audit(folder: Path, dataset: str, images: str) -> None:
    """Half of the swaps are to any class, and half to one of the same supercategory."""
    document, random = json.loads(Path(dataset).read_text()), np.random.default_rng(0)
    document["images"] = document["images"][: int(images)]
    kept, family = (
        {image["id"] for image in document["images"]},
        {c["id"]: c["supercategory"] for c in document["categories"]},
    )
    annotations = document["annotations"] = [item for item in document["annotations"] if item["image_id"] in kept]
    swapped = random.choice(len(annotations), round(len(annotations) / 10), replace=False)
    for turn, item in enumerate(annotations[place] for place in swapped):
        others = [id for id in family if id != item["category_id"]]
        kin = [id for id in others if family[id] == family[item["category_id"]]]
        item["category_id"] = int(random.choice(kin if turn % 2 and kin else others))
    (file := folder / "swapped.json").write_text(json.dumps(document))
    spec = RunSpec(kind="audit", dataset=str(file), images=str(open_dataset(Path(dataset)).images))
    run = await execute(spec, folder / "audit", build_pipeline(Settings()), Settings())

    lines, ids = [line for line in run.lines() if line["doubt"] is not None], {annotations[at]["id"] for at in swapped}
    doubts, wrong = np.array([line["doubt"] for line in lines]), np.array([line["region_id"] in ids for line in lines])
    draws = [np.arange(len(lines)), *random.integers(len(lines), size=(500, len(lines)))]
    ranks = np.argsort(np.argsort(-doubts))[wrong]
    print(
        f"{len(lines)} regions, {wrong.sum()} swapped:",
        f"AUROC {interval([roc_auc_score(wrong[d], doubts[d]) for d in draws], 3)};",
        f"top eighth {in_top_eighth(doubts)[wrong].sum()}, top fifth {(ranks < len(lines) / 5).sum()};",
        f"over 0.5: {(doubts[wrong] > 0.5).sum()} swaps and {(doubts[~wrong] > 0.5).sum()} others;",
        f"VLM asked about {run.state.snapshot.stored['asked'].sum()}; weights {run.summary['witnesses']}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run({"speed": speed, "audit": audit}[sys.argv[1]](Path(scratch), *sys.argv[2:]))
