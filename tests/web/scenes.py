"""A small dataset of colour stripes with a few wrong labels, and the `reground` command with the fake model."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests import fakes

CLASSES = [*fakes.COLOURS, "<b>"]
IMAGES = 8
REGIONS = IMAGES * len(fakes.BOXES)
# By annotation id. The truth of 10 * image + place is CLASSES[place].
WRONG = {31: "<b>", 52: "red"}


def write_dataset(folder: Path) -> Path:
    folder.mkdir(parents=True)
    for image in range(IMAGES):
        fakes.stripes().save(folder / f"{image}.png")
    annotations = [
        {
            "id": 10 * image + place,
            "image_id": image,
            "category_id": CLASSES.index(WRONG.get(10 * image + place, colour)),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
        }
        for image in range(IMAGES)
        for place, (colour, (x1, y1, x2, y2)) in enumerate(fakes.BOXES.items())
    ]
    document = {
        "images": [{"id": image, "file_name": f"{image}.png", "width": 200, "height": 80} for image in range(IMAGES)],
        "categories": [{"id": id, "name": name} for id, name in enumerate(CLASSES)],
        "annotations": annotations,
    }
    (folder / "stripes.json").write_text(json.dumps(document))
    return folder / "stripes.json"


def labels(file: Path) -> dict[int, str]:
    document = json.loads(file.read_text())
    names = {category["id"]: category["name"] for category in document["categories"]}
    return {item["id"]: names[item["category_id"]] for item in document["annotations"]}


def _process(arguments, cwd, variables, **streams) -> subprocess.Popen:
    outside = {name: value for name, value in os.environ.items() if not name.startswith("REGROUND_")}
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), outside.get("PYTHONPATH")]))
    env = outside | {"PYTHONPATH": paths} | {k: str(v) for k, v in variables.items()}
    return subprocess.Popen([sys.executable, "-m", "tests.fakes", *map(str, arguments)], cwd=cwd, env=env, **streams)


def reground(*arguments, cwd: Path) -> None:
    assert _process(arguments, cwd, {}).wait() == 0


@contextmanager
def serving(*arguments, cwd: Path, **variables):
    """The URL that the command prints."""
    log = cwd / "server.log"
    with log.open("w") as file, _process(arguments, cwd, variables, stdout=file, stderr=file) as process:
        try:
            while not (found := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield found[0]
        finally:
            process.kill()
