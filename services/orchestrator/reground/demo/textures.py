"""The learning loop on patches of four grey textures. A script that knows the truth plays the reviewer."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from reground.grounder import Grounder
from reground.integrations.coco import Labelled, Picture, write_coco
from reground.runs import Run
from reground_core.regions import Region

TEXTURES = {"brick": data.brick, "grass": data.grass, "gravel": data.gravel, "moon": data.moon}
PATCH, ACROSS, PICTURES = 64, 4, 16
DECISIONS_AT_ONCE = 4
SHOWN_AFTER = (4, 8, 20)


def write_mosaics(folder: Path) -> dict[int | str, str]:
    """Pictures of shuffled patches that do not overlap, and `patches.json` with their boxes. It returns the truth."""
    patches = [
        (name, pixels[top : top + PATCH, left : left + PATCH])
        for name, pixels in ((name, load()) for name, load in TEXTURES.items())
        for top, left in product(range(0, len(pixels), PATCH), repeat=2)
    ]
    order = iter(np.random.default_rng(0).permutation(len(patches)).tolist())
    truths: dict[int | str, str] = {}
    pictures = []
    for number in range(PICTURES):
        mosaic, regions = Image.new("L", (ACROSS * PATCH, ACROSS * PATCH)), []
        for (x, y), id in zip(product(range(0, mosaic.width, PATCH), repeat=2), order, strict=False):
            truths[id], pixels = patches[id]
            mosaic.paste(Image.fromarray(pixels), (x, y))
            regions.append(Labelled(id, Region(box_xywh=[x, y, PATCH, PATCH]), None))
        mosaic.save(folder / f"{number}.png")
        pictures.append(Picture(f"{number}.png", mosaic.size, regions))
    write_coco(folder / "patches.json", pictures)
    return truths


def learning_loop(grounder: Grounder, folder: Path) -> Iterator[str]:
    """Label, review until the precision is proved, and export. Each step yields a line that says how it went."""
    truths = write_mosaics(folder)
    yield f"{len(truths)} unlabelled patches of {', '.join(TEXTURES)}. A script that knows the truth reviews them."
    run = grounder.label(folder / "patches.json", folder / "run", classes=list(TEXTURES), method="ranked", fast=True)
    yield f"From the names alone: {_score(run, truths)}"
    decided = 0
    while run.summary["proof"]["state"] != "proved" and (lines := run.to_review(DECISIONS_AT_ONCE)):
        for line in lines:
            run.decide(line["image"], line["region_id"], truths[line["region_id"]], author="demo")
        decided += len(lines)
        if decided in SHOWN_AFTER:
            yield f"After {decided} decisions: {_score(run, truths)}"
    yield f"After {decided} decisions: {run.summary['proof']['text']}"
    run.export(folder / "labelled.json")
    document = json.loads((folder / "labelled.json").read_bytes())
    names = {category["id"]: category["name"] for category in document["categories"]}
    right = sum(names[item["category_id"]] == truths[item["id"]] for item in document["annotations"])
    yield f"In the exported dataset, {right} of {len(truths)} patches have the right label."


def _score(run: Run, truths: dict[int | str, str]) -> str:
    right = [line["label"] == truths[line["region_id"]] for line in run.lines() if "review" not in line]
    return f"{np.mean(right):.0%} of the {len(right)} undecided patches are named rightly."
