"""The table of docs/results.md, through the `reground` command.

    python -m benchmarks.table DATA OUT [SECTION...]

DATA holds coco-panoptic, coco-instances and ade20k in their official layouts. Runs are kept in OUT, and a finished
one is read again, not run again. Run the `speed` section on an idle machine.
"""

import asyncio
import csv
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from skimage import data as photographs
from sklearn.metrics import roc_auc_score

from benchmarks.samples import MIN_AREA, rate, samples
from reground.wiring import build_pipeline
from reground_core.methods import PRESETS
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary, built_in

SPEED_IMAGES = 8
PAPER_IMAGES = 3
ABSENT_IMAGES = 20
PANOPTIC = "coco-panoptic/annotations/panoptic_val2017.json"
INSTANCES = "coco-instances/annotations/instances_val2017.json"


def command(*arguments: object) -> tuple[float, float]:
    """Run `reground`, and give its seconds and its peak memory in GB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "reground", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def run(kind: str, dataset: Path, out: Path, *options: object) -> dict[str, Any]:
    summary = out / "summary.json"
    if not (summary.exists() and json.loads(summary.read_text())["complete"]):
        command(kind, dataset, "--min-area", MIN_AREA, "--out", out, *options)
    return json.loads(summary.read_text())


def accuracy(data: Path, out: Path) -> None:
    runs = {
        "coco": (PANOPTIC,),
        "ade20k": ("ade20k",),
        "boxes": (INSTANCES, "--boxes-only"),
        "coco-fast": (PANOPTIC, "--fast"),
    }
    for name, (dataset, *options) in runs.items():
        run("evaluate", data / dataset, out / name, *options)
        subprocess.run(
            [sys.executable, "-m", "reground", "report", out / name, "--out", out / f"{name}.html"], check=True
        )


def absent(data: Path, out: Path) -> None:
    """Each region with its true class taken out of the vocabulary."""

    async def measure() -> list[list[float]]:
        stack, verified = build_pipeline(Settings()), []
        for sample in samples(data / PANOPTIC, ABSENT_IMAGES):
            calls = []
            for region, truth in zip(sample.regions, sample.truths, strict=True):
                others = [category for index, category in enumerate(sample.vocabulary.categories) if index != truth]
                calls.append(stack.ground(sample.photo, [region], Vocabulary(categories=others), PRESETS["ranked"]))
            verified.append([float(answer.regions[0].status == "verified") for answer in await asyncio.gather(*calls)])
        return verified

    verified = asyncio.run(measure())
    print(f"verified without the true class: {rate(verified)} of {sum(map(len, verified))} regions")


def audit(data: Path, out: Path) -> None:
    """A tenth of the labels swapped: half at random, half within their supercategory."""
    document, chance = json.loads((data / INSTANCES).read_text()), random.Random(0)
    group = {category["id"]: category["supercategory"] for category in document["categories"]}
    records = [record for record in document["annotations"] if record["area"] >= MIN_AREA]
    count = round(len(records) / 10)
    # "person" is alone in its supercategory, so it can only be swapped at random.
    near = chance.sample([record for record in records if group[record["category_id"]] != "person"], count // 2)
    far = chance.sample([record for record in records if record not in near], count - len(near))
    for record in near + far:
        old = record["category_id"]
        record["category_id"] = chance.choice(
            [i for i in group if i != old and (record in far or group[i] == group[old])]
        )
    (out / "swapped.json").write_text(json.dumps(document))
    summary = run("audit", out / "swapped.json", out / "audit", "--images", data / "coco-instances/val2017")

    swapped = {str(record["id"]) for record in near + far}
    with (out / "audit/suspects.csv").open(encoding="utf-8-sig") as file:
        wrong, scores = np.array([(row["region_id"] in swapped, float(row["score"])) for row in csv.DictReader(file)]).T
    picks = np.random.default_rng(0).integers(len(wrong), size=(2000, len(wrong)))
    low, high = np.percentile([roc_auc_score(wrong[pick], scores[pick]) for pick in picks], [2.5, 97.5])
    print(f"audit of {len(wrong)} regions: AUROC {roc_auc_score(wrong, scores):.3f} ({low:.3f} to {high:.3f})")
    print(f"{wrong[: len(wrong) // 5].sum():.0f} of {count} swaps in the top fifth; {summary['calls']} calls")


def speed(data: Path, out: Path) -> None:
    script = [sys.executable, "-m", "benchmarks.plain", str(data / PANOPTIC), str(SPEED_IMAGES)]
    plain = json.loads(subprocess.check_output(script))
    regions = sum(map(len, plain["hits"]))
    print(f"plain: {rate(plain['hits'])} of {regions} regions right, {plain['seconds'] / regions:.2f} s a region")

    words = [category.wordings[0] for category in built_in("ade20k").categories]
    kinds = ("antique", "broken", "folding", "inflatable", "miniature", "painted", "plastic", "rusty")
    many = [category.model_dump(exclude_defaults=True) for category in built_in("coco").categories]
    many += [f"{kind} {word}" for kind in kinds for word in words][: 1200 - len(many)]
    (out / "1200.json").write_text(json.dumps(many))
    variants = {
        "default": ("--limit", SPEED_IMAGES),
        "fast": ("--limit", SPEED_IMAGES, "--fast"),
        "1200-classes": ("--limit", SPEED_IMAGES, "--classes", out / "1200.json"),
        "paper": ("--limit", PAPER_IMAGES, "--method", "paper"),
    }
    for name, options in variants.items():
        summary = run("evaluate", data / PANOPTIC, out / f"speed-{name}", *options)
        each = summary["seconds"] / summary["regions"]
        print(
            f"{name}: {summary['accuracy']:.1%} of {summary['regions']} regions right, {each:.2f} s a region, "
            f"{plain['seconds'] / regions / each:.2f} times plain's rate"
        )


def start(data: Path, out: Path) -> None:
    Image.fromarray(photographs.chelsea()).save(out / "cat.png")
    for arguments in (["--help"], ["ground", out / "cat.png", "--box", "0,0,420,300", "--classes", "coco"]):
        seconds, memory = zip(*(command(*arguments) for _ in range(3)), strict=True)
        print(f"reground {arguments[0]}: {min(seconds):.2f} to {max(seconds):.2f} s, {max(memory):.2f} GB")


SECTIONS = {section.__name__: section for section in (accuracy, absent, audit, speed, start)}

if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for section in sys.argv[3:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]), Path(sys.argv[2]))
