"""Real Redis and real `reground` processes on free loopback ports, for tests and benchmarks."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx
import pytest

from reground_core.images import to_png
from tests import fakes

ROOT = Path(__file__).parents[2]
CALL = {
    "image": base64.b64encode(to_png(fakes.stripes())).decode(),
    "regions": [{"box_xyxy": fakes.BOXES["green"]}],
    "classes": list(fakes.COLOURS),
}


def require(*command):
    """Skip a test whose program is not installed. In CI it must be."""
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{command[0]} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=120, pause=0.05):
    """The first true value of `check`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if value := check():
                return value
        time.sleep(pause)
    raise TimeoutError("it never happened")


@cache
def stripes_png(mark=None, number=0):
    """`mark` is a colour for the first pixel. Each number gives another file."""
    picture = fakes.stripes()
    picture.putpixel((0, 0), mark or fakes.COLOURS["red"])
    picture.putpixel((0, 1), (number % 256, number // 256, 0))
    return to_png(picture)


def write_stripes(folder, images, repeats=1, marked=None):
    """A COCO dataset whose images each have the four stripes, `repeats` times over. `marked` gives some a mark."""
    (folder / "images").mkdir(parents=True)
    for number in range(images):
        (folder / "images" / f"{number}.png").write_bytes(stripes_png((marked or {}).get(number), number))
    boxes = [(place, [x1, y1, x2 - x1, y2 - y1]) for place, (x1, y1, x2, y2) in enumerate(fakes.BOXES.values())]
    regions = [(image, *box) for image in range(images) for box in boxes * repeats]
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 200, "height": 80} for n in range(images)],
        "categories": [{"id": place, "name": name} for place, name in enumerate(fakes.COLOURS)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": box, "area": 4000}
            for number, (image, category, box) in enumerate(regions)
        ],
    }
    (folder / "instances.json").write_text(json.dumps(document))


class Cluster:
    """Processes by name. Each logs to `folder/NAME.log`, and can be killed and started again."""

    def __init__(self, folder, **settings):
        self.folder, self.running, self._launches = folder, {}, {}
        self.settings = {"data_dir": folder / "data", "runs_dir": folder / "runs", **settings}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.running:
            self.kill(name)

    def launch(self, name, command, environment=None):
        self._launches[name] = command, environment
        outside = {key: value for key, value in os.environ.items() if not key.startswith("REGROUND_")}
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                list(map(str, command)), env=outside | (environment or {}), cwd=ROOT, stdout=log, stderr=log
            )
        return self.running[name]

    def redis(self):
        require("redis-server", "--version")
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--dir", self.folder, "--appendonly", "yes"]
        self.launch("redis", ["redis-server", *options])
        self.settings["redis_url"] = f"redis://127.0.0.1:{port}"
        eventually(lambda: "Ready to accept" in self.log("redis"))

    def start(self, name, *arguments, module="tests.fakes", latency=0.0, **settings):
        """`reground ARGUMENTS` with a fake model. It gives the URL that the process will answer at."""
        port = free_port()
        environment = {f"REGROUND_{key.upper()}": str(value) for key, value in (self.settings | settings).items()}
        command = [sys.executable, "-m", module, *arguments, "--port", port]
        self.launch(name, command, environment | {"FAKE_LATENCY": str(latency)})
        return f"http://127.0.0.1:{port}"

    def ready(self, *urls):
        with httpx.Client() as http:
            for url in urls:
                eventually(lambda url=url: http.get(f"{url}/health").is_success)

    def kill(self, name):
        self.running[name].kill()
        self.running[name].wait()

    def restart(self, name):
        self.kill(name)
        self.launch(name, *self._launches[name])

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()
