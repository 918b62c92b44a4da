"""Datasets of striped images, which the fake model can name."""

import csv
import json
from contextlib import contextmanager
from pathlib import Path

from reground.runs import Run, RunSpec
from reground.runs.commands import execute
from reground_core.settings import Settings
from tests.datasets.samples import put, xywh
from tests.fakes import BOXES, COLOURS, fake_stack, stripes

CLASSES = list(COLOURS)
DATASET = "data/annotations.json"


def striped(number):
    """Each number gives another file."""
    image = stripes()
    image.putpixel((0, 0), (number % 256, number // 256, 0))
    return image


def coco(folder="data", images=3, names=CLASSES, changes=None) -> Path:
    """Image `n.png` has the annotations 10n to 10n+3, in the order of `CLASSES`. `changes` go by that id."""
    annotations = [
        {"id": 10 * image + place, "image_id": image, "category_id": place + 1, "bbox": xywh(box), "area": 4000}
        | (changes or {}).get(10 * image + place, {})
        for image in range(images)
        for place, box in enumerate(BOXES.values())
    ]
    for image in range(images):
        put(Path(folder, f"images/{image}.png"), striped(image))
    document = {
        "images": [{"id": image, "file_name": f"{image}.png", "width": 200, "height": 80} for image in range(images)],
        "annotations": annotations,
        "categories": [{"id": id, "name": name} for id, name in enumerate(names, 1)],
    }
    return put(Path(folder, "annotations.json"), document)


def sam(folder="masks", images_folder="photos", images=2):
    """As the mask generator dumps them."""
    masks = [{"size": [80, 200], "counts": [4000 * place, 4000, 12000 - 4000 * place]} for place in range(4)]
    for image in range(images):
        put(Path(images_folder, f"{image}.png"), striped(image))
        put(Path(folder, f"{image}.json"), [{"segmentation": mask, "predicted_iou": 0.9} for mask in masks])


async def finished(folder, dataset, kind="evaluate", stack=None, **options) -> Run:
    spec = RunSpec(kind=kind, dataset=str(dataset), **options)
    return await execute(spec, Path(folder), stack or fake_stack(), Settings())


def labels(path):
    document = read(path)
    names = {category["id"]: category["name"] for category in document["categories"]}
    return [names[annotation["category_id"]] for annotation in document["annotations"]]


@contextmanager
def editing(path=DATASET):
    document = read(path)
    yield document
    Path(path).write_text(json.dumps(document))


def read(path):
    return json.loads(Path(path).read_text())


def sheet(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
