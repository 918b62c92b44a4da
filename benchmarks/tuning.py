"""Adapters against the untuned model and against their controls, image by image.

    python -m benchmarks.tuning DATA PAIRS ADAPTER,ADAPTER CONTROL,CONTROL

Each list has a folder for each seed, and PAIRS is what they were trained on. `rare_words.json` is model-written.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.locate import phrase_images
from reground import Grounder
from reground.evaluation.bootstrap import Bootstrap, Estimate
from reground.evaluation.pointing import agreements, is_hit

RARE = json.loads(Path(__file__).with_name("rare_words.json").read_bytes())

Totals = dict[str, np.ndarray]
"""For each measure, a sum and a count for each image."""


def measure(data: Path, trained: str, adapter: str | None) -> Totals:
    rows = defaultdict(list)
    with Grounder(adapter=adapter) as grounder:
        for photo, items in phrase_images(data, coco=False):
            found = grounder.locate(photo, [str(item.phrase) for item in items])
            hits = [is_hit(one.point_xy, item.boxes_xyxy) for one, item in zip(found, items, strict=True)]
            rows["Flickr30k"].append((sum(hits), len(hits)))
            pairs = agreements([one.heat_map for one in found], items)
            for name, agreement in zip(("equivalent", "different"), pairs, strict=True):
                rows[name].append((agreement.total, agreement.pairs))
        for photo, items in phrase_images(data, coco=True):
            found = grounder.locate(photo, [RARE[item.phrase] for item in items])
            hits = [is_hit(one.point_xy, item.boxes_xyxy) for one, item in zip(found, items, strict=True)]
            unseen = [not re.search(rf"\b{one.phrase}", trained) for one in found]
            rows["rare words"].append((sum(hits), len(hits)))
            rows["rare words, unseen"].append((np.dot(hits, np.array(unseen, int)), sum(unseen)))
    return {name: np.array(own, float) for name, own in rows.items()}


def estimates(seeds: list[Totals]) -> dict[str, Estimate]:
    """Of the seeds' mean. Equal numbers of images are resampled alike, so differences are paired."""
    sums = {name: sum(totals[name] for totals in seeds) for name in seeds[0]}
    found = {name: Bootstrap(range(len(rows))).ratio(*rows.T) for name, rows in sums.items()}
    return found | {"self-consistency": found["equivalent"] - found["different"]}


def main(data: str, pairs: str, adapters: str, controls: str) -> None:
    lines = map(json.loads, Path(pairs).read_bytes().splitlines())
    trained = " | ".join(text for line in lines for text in (line["phrase"], *line["paraphrases"])).lower()
    alone = measure(Path(data), trained, None)
    print({name: int(rows[:, 1].sum()) for name, rows in alone.items()})
    untuned = estimates([alone])
    tuned, control = (
        estimates([measure(Path(data), trained, folder) for folder in folders.split(",")])
        for folders in (adapters, controls)
    )
    for name, before in untuned.items():
        columns = {
            "untuned": before,
            "tuned less untuned": tuned[name] - before,
            "control less untuned": control[name] - before,
            "tuned less control": tuned[name] - control[name],
        }
        print(
            name,
            *(f"{key} {one.value:.3f} {np.round(one.interval or [], 3)}" for key, one in columns.items()),
            sep="; ",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
