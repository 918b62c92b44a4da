"""Finding objects, through `evaluate --find` and `audit --missing`, and against its rivals.

    python -m benchmarks.finding taught|missing|baseline WORK IMAGES DOMAIN_FOLDER...
    python -m benchmarks.finding names WORK IMAGES COCO_INSTANCES_FILE...

A domain's folder has train.json, val.json and images/. Ten random training photos teach, and the first IMAGES of
val.json are measured. Runs are kept in WORK, and go on where they stopped. `REGROUND_*` variables choose the method.
"""

import csv
import json
import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.finding_rivals import Records, SamGrid, average_precision, detr_alone
from benchmarks.samples import rate
from reground import Grounder
from reground.evaluation.reports import figures
from reground.runs.geometry import overlaps
from reground_core.datasets import open_dataset
from reground_core.images import load_photo

TEACHING_PHOTOS, DELETED = 10, 0.1


def subset(source: Path, out: Path, count: int, shuffled: bool = False) -> dict[str, Any]:
    """Writes the first photos that have boxes as a dataset of their own."""
    document = json.loads(source.read_bytes())
    boxes = [item for item in document["annotations"] if min(item["bbox"][2:]) > 1]
    labelled, paths = {item["image_id"] for item in boxes}, {one.id: one.path for one in open_dataset(source).entries}
    images = [image for image in document["images"] if image["id"] in labelled]
    if shuffled:
        random.Random(0).shuffle(images)
    out.parent.mkdir(parents=True, exist_ok=True)
    for image in (images := images[:count]):
        if not (copy := out.parent / image["file_name"]).exists():
            copy.write_bytes(Path(paths[image["id"]] or "").read_bytes())
    ids = {image["id"] for image in images}
    document |= {"images": images, "annotations": [item for item in boxes if item["image_id"] in ids]}
    out.write_text(json.dumps(document))
    return document


def prepare(domain: Path, work: Path, images: int) -> tuple[Path, Path]:
    examples, measured = work / "examples" / "labels.json", work / f"first-{images}" / "labels.json"
    subset(domain / "train.json", examples, TEACHING_PHOTOS, shuffled=True)
    subset(domain / "val.json", measured, images)
    return examples, measured


def in_words(summary: dict[str, Any]) -> str:
    rates = (f"{name} {figures.rate(summary, name)}" for name in ("ap50", "precision", "recall"))
    return f"{summary['objects']} objects in {summary['searched']} images: {', '.join(rates)}"


def taught(grounder: Grounder, domain: Path, work: Path, images: int) -> str:
    examples, measured = prepare(domain, work, images)
    return in_words(grounder.evaluate(measured, work / f"taught-{images}", find=True, examples=examples).summary)


def names(grounder: Grounder, source: Path, work: Path, images: int) -> str:
    document = subset(source, measured := work / f"first-{images}" / "labels.json", images)
    summary = grounder.evaluate(measured, work / f"names-{images}", find=True).summary
    alone = average_precision(document, detr_alone(grounder.settings, document, measured.parent))
    return f"{in_words(summary)}; DETR alone {alone:.1%}"


def missing(grounder: Grounder, domain: Path, work: Path, images: int) -> str:
    """A deleted box is recovered by a suggestion that overlaps it by half."""
    document = subset(domain / "val.json", damaged := work / f"damaged-{images}" / "labels.json", images)
    boxes = document["annotations"]
    deleted = random.Random(0).sample(boxes, round(DELETED * len(boxes)))
    damaged.write_text(json.dumps(document | {"annotations": [item for item in boxes if item not in deleted]}))
    run = grounder.audit(damaged, work / f"missing-{images}", missing=True)
    with (run.folder / "missing.csv").open(encoding="utf-8-sig") as file:
        first = list(csv.DictReader(file))[: 2 * len(deleted)]
    hits = []
    for image in document["images"]:
        rows = [row for row in first if row["image"] == image["file_name"]]
        suggested = np.array([[row[name] for name in ("x1", "y1", "x2", "y2")] for row in rows], float)
        gone = (item["bbox"] for item in deleted if item["image_id"] == image["id"])
        hits.append([overlaps(suggested, (x, y, x + w, y + h)).max(initial=0) >= 0.5 for x, y, w, h in gone])
    return f"{sum(map(sum, hits))} of {len(deleted)} deleted boxes among the first {len(first)}: {rate(hits)}"


def baseline(grounder: Grounder, domain: Path, work: Path, images: int) -> str:
    """Each image goes to both in turn, so that a busy machine slows them alike. Loading and learning are not timed."""
    examples, measured = prepare(domain, work, images)
    document, rival = json.loads(measured.read_bytes()), SamGrid(grounder.settings, examples)
    ids = {category["name"]: category["id"] for category in document["categories"]}
    grounder.find(measured.parent / document["images"][0]["file_name"], examples=examples)

    def product(photo: Any) -> Records:
        found = grounder.find(photo, examples=examples, min_score=0).regions
        return [(one.box_xyxy or (), ids[one.label], one.score * one.confidence) for one in found if one.label in ids]

    contenders = {"Reground": product, "baseline": rival}
    lines: list[Any] = [(name, contender, {}, np.zeros(2)) for name, contender in contenders.items()]
    for image in document["images"]:
        photo = load_photo(measured.parent / image["file_name"])
        for _, contender, found, spent in lines:
            spent -= time.perf_counter(), time.process_time()
            found[image["id"]] = contender(photo)
            spent += time.perf_counter(), time.process_time()
    return "; ".join(
        f"{name} ap50 {average_precision(document, found):.1%}, {wall / images:.1f} s ({cpu / images:.1f} s of CPU)"
        for name, _, found, (wall, cpu) in lines
    )


def main(part: str, work: str, images: str, *sources: str) -> None:
    measure = {"taught": taught, "names": names, "missing": missing, "baseline": baseline}[part]
    with Grounder() as grounder:
        for source in map(Path, sources):
            print(f"{source.stem}: {measure(grounder, source, Path(work, source.stem), int(images))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
