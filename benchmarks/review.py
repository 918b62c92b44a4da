"""Time `reground review` on a synthetic audit with many regions and large photos.

python benchmarks/review.py [--images 2000] [--regions 50] [--megapixels 24]
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from PIL import Image
from skimage import data

from reground.calibration import Setup
from reground.results import Alternative, Check, Round
from reground.runs import Decision, ImageResult, RegionRecord, Run, RunSettings, RunSpec, open_source
from reground_core.methods import PRESETS
from reground_core.protocols import Identity

CLASSES = 10_000
PAGE = 24
PICTURES_AT_ONCE = 3


def write_dataset(folder: Path, images: int, regions: int, megapixels: float) -> Path:
    """Every image is a link to one noisy JPEG, and every region an octagon."""
    random = np.random.default_rng(0)
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    width = height * 3 // 2
    pixels = np.asarray(Image.fromarray(data.coffee()).resize((width, height))) // 8 * 7
    Image.fromarray(pixels + random.integers(0, 16, pixels.shape, np.uint8)).save(folder / "0.jpg", quality=92)
    for image in range(1, images):
        os.link(folder / "0.jpg", folder / f"{image}.jpg")
    angles = np.arange(8) * np.pi / 4
    octagon = np.stack([np.cos(angles), np.sin(angles)], 1)
    annotations = []
    for id in range(images * regions):
        points = random.uniform(0.2, 0.8, 2) * (width, height) + octagon * random.uniform(0.01, 0.2) * height
        place = {"segmentation": [points.round().ravel().tolist()], "bbox": [*points.min(0), *np.ptp(points, axis=0)]}
        annotations.append({"id": id, "image_id": id // regions, "category_id": id % CLASSES, **place})
    document = {
        "images": [{"id": id, "file_name": f"{id}.jpg", "width": width, "height": height} for id in range(images)],
        "categories": [{"id": id, "name": f"class {id}"} for id in range(CLASSES)],
        "annotations": annotations,
    }
    (folder / "instances.json").write_text(json.dumps(document))
    return folder / "instances.json"


def write_run(dataset: Path, folder: Path) -> None:
    """Doubt is random, so nearly every region of a page is in another photo. Half the regions are decided."""
    random, source = np.random.default_rng(0), open_source(RunSpec(kind="audit", dataset=str(dataset)))
    settings = RunSettings(
        kind="audit",
        setup=Setup(agent=Identity(model="synthetic"), verifier=None, method=PRESETS["ranked"]),
        dataset=source.data,
        selection=source.selection,
        images=len(source.entries),
        regions=source.total,
        vocabulary=source.vocabulary,
    )
    run, decisions = Run.create_or_resume(folder, settings), []
    others = [Alternative(label=f"class {index}", category=index, confidence=0.1) for index in range(1, 5)]
    rounds = [Round(round=0, label="class 0", checks=[Check(label=other.label, yes=0.3) for other in others])]
    answer = {"label": "class 0", "category": 0, "status": "unsure", "alternatives": others, "rounds": rounds}
    for index, entry in enumerate(source.entries):
        result = ImageResult(index=index, image=entry.name)
        for item in entry.annotations:
            name, place = source.given(item)
            given = {"region_id": item.id, "area": item.area, "given": name, "given_category": place}
            result.regions.append(RegionRecord(**answer, **given, doubt=random.random()))
            if random.random() < 0.5:
                decisions.append(Decision(image=entry.name, region_id=item.id, action="accept", label="class 0"))
        run.store(result)
    (folder / "reviews.jsonl").write_text("".join(f"{made.model_dump_json()}\n" for made in decisions))


def timed(name: str, work: Callable[..., object], cases: list) -> None:
    seconds = []
    for case in cases:
        started = time.perf_counter()
        work(case)
        seconds.append(time.perf_counter() - started)
    print(
        f"{name}: median {statistics.median(seconds):.3f} s, {min(seconds):.3f} to {max(seconds):.3f}, n={len(cases)}"
    )


def measure(url: str) -> None:
    checked = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(base_url=url, timeout=120, event_hooks=checked, trust_env=False) as client:
        base = f"web/runs/{client.get('web/about').json()['only_run']}"
        ids: list[int] = []

        def turn(_: int) -> None:
            page = client.get(f"{base}/regions", params={"after": ids[-1]} if ids else {}).json()
            ids.extend(region["id"] for region in page["regions"])

        def picture(id: int) -> None:
            client.get(f"{base}/pictures/{id}")

        def pictures(page: int) -> None:
            with ThreadPoolExecutor(PICTURES_AT_ONCE) as pool:
                list(pool.map(picture, ids[page * PAGE : (page + 1) * PAGE]))

        def save(id: int) -> None:
            client.post(f"{base}/decisions", json={"region": id, "decision": {"action": "accept"}})

        timed("a page of regions", turn, list(range(20)))
        timed("a decision", save, ids[:20])
        timed("a picture from a new photo", picture, ids[:10])
        timed("a picture from a decoded photo", picture, [ids[9] // 10**6 * 10**6 + place for place in range(10)])
        timed("a page's pictures", pictures, [1, 2, 3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("images", 2000), ("regions", 50), ("megapixels", 24)):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_run(write_dataset(folder, **vars(parser.parse_args())), folder / "run")
        command = [sys.executable, "-m", "reground", "review", str(folder / "run"), "--no-open", "--port", "0"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                line = server.stdout.readline()
                print(f"{line}start: {time.perf_counter() - started:.1f} s")
                measure(re.search(r"http://\S+", line)[0])
                if (status := Path(f"/proc/{server.pid}/status")).exists():
                    print("peak memory:", re.search(r"VmHWM:\s*(.*)", status.read_text())[1])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
