"""The tables of docs/results/naming.md.

    python -m benchmarks.table DATA OUT [SECTION...]

DATA holds coco-panoptic, coco-instances and ade20k in their official layouts, and domains/{aquarium,chess,blood}. Runs
are kept in OUT, and ask only what they lack. Run the sections that measure time on an idle machine.
"""

import asyncio
import csv
import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from skimage import data as photographs
from sklearn.metrics import roc_auc_score

from benchmarks.samples import IMAGE_LISTS, MIN_AREA, VALIDATION, Sample, rate, validation
from reground import Run
from reground.evaluation.reports import figures
from reground.evidence import Evidence
from reground.results import RegionResult
from reground.wiring import build_pipeline
from reground_core.methods import Options
from reground_core.regions import Region, resolve
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary

GENERAL = ("coco-masks", "coco-boxes", "ade20k")
SPEED_IMAGES = 8
# The plain VLM script does the same work for every region, so a few time it.
PLAIN_VLM_IMAGES = 2
ABSENT_IMAGES = 8
LANGUAGE_IMAGES = 8
# Translated by a model.
AQUARIUM = {
    "English": "fish, jellyfish, penguin, puffin, shark, starfish, stingray",
    "German": "Fisch, Qualle, Pinguin, Papageitaucher, Hai, Seestern, Stachelrochen",
    "Chinese": "鱼, 水母, 企鹅, 海鹦, 鲨鱼, 海星, 魟鱼",
}


def command(*arguments: object) -> tuple[float, float]:
    """Run `reground`, and give its seconds and its peak memory in GB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "reground", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def script(name: str, *arguments: object) -> list[dict[str, Any]]:
    output = subprocess.check_output([sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)])
    return [json.loads(line) for line in output.splitlines()]


def evaluate(data: Path, out: Path, name: str, *options: str) -> dict[str, Any]:
    chosen = ["--image-ids", IMAGE_LISTS / f"{name}.txt", "--min-area", MIN_AREA, *options]
    command("evaluate", data / VALIDATION[name], "--out", out, *chosen, *["--boxes-only"] * (name == "coco-boxes"))
    return json.loads((out / "summary.json").read_text())


def ground(samples: Iterable[Sample], **options: Any) -> tuple[list[list[RegionResult]], float]:
    """Each sample's results, and the seconds that they took, without loading the models or reading the class names."""

    async def run(chosen: list[Sample]) -> tuple[list[list[RegionResult]], float]:
        pipeline, method = build_pipeline(Settings.load()), Options(**options).resolve()
        await pipeline.name_vectors(chosen[0].vocabulary)
        for service in [pipeline.mapper] if method.fast else [pipeline.mapper, pipeline.agent]:
            await service.warm_up()
        started = time.perf_counter()
        results = [(await pipeline.ground(s.photo, s.regions, s.vocabulary, method)).regions for s in chosen]
        return results, time.perf_counter() - started

    return asyncio.run(run(list(samples)))


def _verified(images: Iterable[list[tuple[bool, bool]]]) -> str:
    """From whether each region is verified, and right."""
    images = list(images)
    share, right = [[sure for sure, _ in own] for own in images], [[hit for sure, hit in own if sure] for own in images]
    return f"verified {rate(share)}, of which right {rate(right)}: {sum(map(sum, right))} of {sum(map(len, right))}"


def accuracy(data: Path, out: Path) -> None:
    images: dict[tuple[str, str], list[tuple[bool, bool]]] = defaultdict(list)
    for name in VALIDATION:
        summary = evaluate(data, out / name, name)
        for line in Run.open(out / name).lines():
            images[name, line["image"]].append((line["status"] == "verified", line["label"] == line["given"]))
        cells = [figures.rate(summary, key) for key in ("accuracy", "macro_accuracy")]
        own = _verified(regions for (sample, _), regions in images.items() if sample == name)
        calls = summary["calls"] / summary["regions"]
        print(f"{name}, {summary['regions']} regions: {cells}, by round {summary['accuracy_by_round']}")
        print(f"  {own}; {calls:.1f} calls a region", flush=True)
    print("the general three:", _verified(regions for (name, _), regions in images.items() if name in GENERAL))


def fast(data: Path, out: Path) -> None:
    for name in VALIDATION:
        summary = evaluate(data, out / f"{name}-fast", name, "--fast")
        print(f"{name}, --fast:", [figures.rate(summary, key) for key in ("accuracy", "macro_accuracy")], flush=True)


def siglip(data: Path, out: Path) -> None:
    for name in VALIDATION:
        if not (file := out / f"{name}-siglip.json").exists():
            file.write_text(json.dumps(script("plain_siglip", data, 1000, name)[0]))
        plain = json.loads(file.read_text())
        hits, truths = np.concatenate(plain["hits"]), np.array(plain["truths"])
        macro = np.mean([hits[truths == truth].mean() for truth in set(truths)])
        print(f"{name}, the SigLIP script: {rate(plain['hits'])} of {len(hits)}, by class {macro:.1%}", flush=True)


def small(data: Path, out: Path) -> None:
    """The boxes of the COCO instances under `MIN_AREA` pixels."""
    chosen = [
        replace(s, regions=[Region(box_xyxy=resolve(region, s.photo.size_wh).box_xyxy) for region in s.regions])
        for s in validation(data, "coco-boxes", small=True)
    ]
    for options in ({"fast": True}, {}):
        images = [
            [(r.status == "verified", r.category == truth) for r, truth in zip(results, sample.truths, strict=True)]
            for results, sample in zip(ground(chosen, **options)[0], chosen, strict=True)
        ]
        right = rate([[hit for _, hit in own] for own in images])
        print(f"{sum(map(len, images))} small boxes, {options}: {right} right; {_verified(images)}", flush=True)


def absent(data: Path, out: Path) -> None:
    """Each region with its true class taken out of the vocabulary."""
    chosen = list(validation(data, "coco-masks", ABSENT_IMAGES))
    without = [
        Sample(
            s.name,
            s.photo,
            [region],
            [],
            Vocabulary(categories=[c for at, c in enumerate(s.vocabulary.categories) if at != truth]),
        )
        for s in chosen
        for region, truth in zip(s.regions, s.truths, strict=True)
    ]
    statuses = iter(results[0].status for results in ground(without)[0])
    images = [[next(statuses) for _ in sample.regions] for sample in chosen]
    for status in ("verified", "no_match"):
        print(
            f"{status} without the true class: {rate([[s == status for s in own] for own in images])} of {len(without)}"
        )


def languages(data: Path, out: Path) -> None:
    """The aquarium's classes under names in other languages."""
    chosen = list(validation(data, "aquarium", LANGUAGE_IMAGES))
    pipeline, evidence = build_pipeline(Settings.load()), [[Evidence() for _ in s.regions] for s in chosen]

    async def run() -> None:
        for (language, names), fast in product(AQUARIUM.items(), (True, False)):
            vocabulary, method, images = Vocabulary.of(names.split(", ")), Options(fast=fast).resolve(), []
            for s, known in zip(chosen, evidence, strict=True):
                results = (await pipeline.ground(s.photo, s.regions, vocabulary, method, evidence=known)).regions
                images.append([(r.approved, r.category == truth) for r, truth in zip(results, s.truths, strict=True)])
            accepted, right = (rate([[pair[at] for pair in own] for own in images]) for at in (0, 1))
            print(f"{language}, {fast=}: {right} of {sum(map(len, images))} right, {accepted} accepted", flush=True)

    asyncio.run(run())


def audit(data: Path, out: Path) -> None:
    """A tenth of the labels swapped: half at random, half within their supercategory."""
    document, chance = json.loads((data / VALIDATION["coco-boxes"]).read_text()), random.Random(0)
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
    images = data / "coco-instances/val2017"
    command("audit", out / "swapped.json", "--images", images, "--min-area", MIN_AREA, "--out", out / "audit")

    swapped = {str(record["id"]) for record in near + far}
    with (out / "audit/suspects.csv").open(encoding="utf-8-sig") as file:
        wrong, scores = np.array([(row["region_id"] in swapped, float(row["score"])) for row in csv.DictReader(file)]).T
    picks = np.random.default_rng(0).integers(len(wrong), size=(2000, len(wrong)))
    low, high = np.percentile([roc_auc_score(wrong[pick], scores[pick]) for pick in picks], [2.5, 97.5])
    print(f"audit of {len(wrong)} regions: AUROC {roc_auc_score(wrong, scores):.3f} ({low:.3f} to {high:.3f})")
    print(f"{wrong[: len(wrong) // 5].sum():.0f} of {count} swaps in the top fifth")


def _race(plain: dict[str, Any], data: Path, **options: Any) -> None:
    results, seconds = ground(validation(data, "coco-masks", SPEED_IMAGES), **options)
    counts = sum(map(len, plain["hits"])), sum(map(len, results))
    theirs, ours = plain["seconds"] / counts[0], seconds / counts[1]
    print(f"{options}: {ours:.3f} s a region, the script {theirs:.3f}: {theirs / ours:.2f} times its rate; {counts=}")


def speed(data: Path, out: Path) -> None:
    _race(script("plain", data, PLAIN_VLM_IMAGES)[0], data)


def fast_speed(data: Path, out: Path) -> None:
    _race(script("plain_siglip", data, SPEED_IMAGES, "coco-masks")[0], data, fast=True)


def start(data: Path, out: Path) -> None:
    Image.fromarray(photographs.chelsea()).save(out / "cat.png")
    for options in ([], ["--fast"]):
        arguments = ["ground", out / "cat.png", "--box", "0,0,420,300", "--classes", "coco", *options]
        seconds, memory = zip(*(command(*arguments) for _ in range(3)), strict=True)
        print(f"a cold ground {options}: {min(seconds):.1f} to {max(seconds):.1f} s, {max(memory):.2f} GB")


SECTIONS = {s.__name__: s for s in (accuracy, fast, siglip, small, absent, languages, audit, speed, fast_speed, start)}

if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for section in sys.argv[3:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]), Path(sys.argv[2]))
