"""Pointing, `present`, and what a phrase costs.

    python -m benchmarks.locate DATA

DATA holds the samples of `benchmarks.samples`, and flickr30k/phrases.jsonl. What is absent from a COCO image is known
from its labels: two frequent classes, "a person", and one of Flickr30k's longer phrases for a person.
"""

import random
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.samples import MIN_AREA, VALIDATION, rate
from reground import Grounder
from reground.evaluation.pointing import is_hit
from reground_core.datasets import Annotation, open_dataset
from reground_core.datasets.base import Corners
from reground_core.datasets.phrases import class_phrases, open_phrases
from reground_core.images import Photo, load_photo

FREQUENT = ("car", "chair", "bottle", "cup", "dining table", "bowl", "book", "handbag", "truck", "bench", "dog")
PERSON = re.compile(r"\b(?:man|woman|boy|girl|child|men|women|people|children|person)$")
TIMED = 8


class Question(NamedTuple):
    kind: str
    phrase: str
    boxes_xyxy: Sequence[Corners] = ()


def phrase_images(data: Path, coco: bool) -> Iterator[tuple[Photo, Sequence[Annotation]]]:
    """Flickr30k's images with their phrases, or COCO's with their class names."""
    if coco:
        dataset = class_phrases(open_dataset(data / VALIDATION["coco-boxes"]), MIN_AREA)
    else:
        dataset = open_phrases(data / "flickr30k/phrases.jsonl")
    for entry in dataset.entries:
        if entry.path and entry.annotations:
            yield load_photo(entry.path), entry.annotations


def questions(data: Path) -> Iterator[tuple[Photo, list[Question]]]:
    draw, people = random.Random(0), []
    for photo, items in phrase_images(data, coco=False):
        asked = [Question("Flickr30k", str(item.phrase), item.boxes_xyxy) for item in items]
        longer = [Question("longer phrases", one.phrase) for one in asked if " " in one.phrase]
        people += [one.phrase for one in longer if PERSON.search(one.phrase)]
        yield photo, asked + longer
    for sample in ("coco-boxes", "coco-masks"):
        dataset = open_dataset(data / VALIDATION[sample])
        names = [category.wordings[0] for category in dataset.vocabulary.categories] if dataset.vocabulary else []
        for entry, phrases in zip(dataset.entries, class_phrases(dataset, MIN_AREA).entries, strict=True):
            seen = {names[item.category] for item in entry.annotations if item.category is not None}
            asked = []
            if sample == "coco-boxes":
                asked += [Question("COCO classes", str(item.phrase), item.boxes_xyxy) for item in phrases.annotations]
                absent = draw.sample([name for name in FREQUENT if name not in seen], 2)
                asked += [Question("absent frequent classes", name) for name in absent]
                asked += [Question("a person", "a person") for one in asked if one.phrase == "person"]
            if "person" not in seen:
                asked += [Question("absent person", "a person"), Question("absent longer phrases", draw.choice(people))]
            if entry.path and asked:
                yield load_photo(entry.path), asked


def accuracy(grounder: Grounder, data: Path) -> None:
    figures: dict[str, list[list[bool]]] = defaultdict(list)
    for photo, asked in questions(data):
        own = defaultdict(list)
        for one, found in zip(asked, grounder.locate(photo, [one.phrase for one in asked]), strict=True):
            own[f"present, {one.kind}"].append(found.present >= 0.5)
            if one.boxes_xyxy:
                own[f"pointing, {one.kind}"].append(is_hit(found.point_xy, one.boxes_xyxy))
        for name, hits in own.items():
            figures[name].append(hits)
    for name, rows in sorted(figures.items()):
        print(f"{name}: {rate(rows)} of {sum(map(len, rows))} in {len(rows)} images", flush=True)


def speed(grounder: Grounder, data: Path) -> None:
    """On mirrored photos, which nothing has cached."""
    rows = []
    for _, (photo, items) in zip(range(TIMED), phrase_images(data, coco=False), strict=False):
        mirrored, times = load_photo(np.asarray(photo.pixels)[:, ::-1]), [time.perf_counter()]
        for item in items[:2]:
            grounder.locate(mirrored, [str(item.phrase)])
            times.append(time.perf_counter())
        rows.append(np.diff(times))
    for name, seconds in zip(("first phrase", "further phrase"), np.transpose(rows), strict=True):
        print(f"{name}: median {np.median(seconds):.2f} s, from {seconds.min():.2f} to {seconds.max():.2f}")


if __name__ == "__main__":
    with Grounder() as loaded:
        accuracy(loaded, Path(sys.argv[1]))
        speed(loaded, Path(sys.argv[1]))
