"""Each feature through each interface, on small and large input.

    python -m benchmarks.wide photos|datasets

`photos` times ground and locate with the configured model. `datasets` times the commands and jobs around a model
that answers at once, so that what is left is Reground's own cost.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count, product
from pathlib import Path
from subprocess import DEVNULL, run

import numpy as np
from PIL import Image
from skimage import data

import reground
from tests.jobs.processes import Cluster, write_stripes


def timed(call: Callable[[], object]) -> str:
    started = time.perf_counter()
    call()
    return f"{time.perf_counter() - started:.1f}"


def command(module: str, *arguments: object) -> None:
    run([sys.executable, "-m", module, *map(str, arguments)], check=True, stdout=DEVNULL, stderr=DEVNULL)


def polygons(regions: int, image_wh: tuple[int, int]) -> list[list[float]]:
    """Octagons from a thirtieth to a third of the image's side."""
    chance, angles = np.random.default_rng(0), np.arange(8) * np.pi / 4
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    shapes = (chance.uniform(0.2, 0.8, 2) + circle * 10 ** chance.uniform(-1, 0) / 6 for _ in range(regions))
    return [(shape * image_wh).round().ravel().tolist() for shape in shapes]


def photos(folder: Path) -> None:
    numbers = count()

    def fresh(image_wh: tuple[int, int]) -> Path:
        """A file that no cache has seen."""
        path = folder / f"{next(numbers)}.jpg"
        Image.fromarray(data.coffee()).resize(image_wh).save(path, comment=path.name)
        return path

    with Cluster(folder) as cluster, reground.Grounder() as grounder:
        cluster.ready(url := cluster.start("server", "serve", module="reground"))
        interfaces = grounder, reground.Client(url)
        for interface in interfaces:
            interface.ground(fresh((640, 480)), [[9, 9, 99, 99]], "coco")
            interface.locate(fresh((640, 480)), "a cup")
        print("| Seconds | Python | REST | CLI, with loading |")
        for image_wh, regions in product([(640, 480), (6000, 4000)], [1, 200, "locate"]):
            if regions == "locate":
                typed, calls = ["locate", "a spoon"], [partial(one.locate, phrase="a spoon") for one in interfaces]
            else:
                shapes = polygons(int(regions), image_wh)
                given = [{"polygon": shape} for shape in shapes]
                typed = ["ground", "--fast", "--classes=coco", *(f"--polygon={str(shape)[1:-1]}" for shape in shapes)]
                calls = [partial(one.ground, regions=given, classes="coco", fast=True) for one in interfaces]
            calls.append(lambda path, typed=typed: command("reground", typed[0], path, *typed[1:]))
            cells = [timed(partial(call, fresh(image_wh))) for call in calls]
            print(f"| {regions}, {np.prod(image_wh) / 1e6:.1f} megapixels | {' | '.join(cells)} |", flush=True)


def datasets(folder: Path) -> None:
    fake, rows = partial(command, "tests.fakes"), {}
    with Cluster(folder) as cluster:
        cluster.ready(url := cluster.start("server", "serve"))
        client = reground.Client(url)
        for images in (60, 600):
            write_stripes(folder / f"data/{images}", images, repeats=2)
            dataset, out = folder / f"data/{images}/instances.json", folder / str(images)
            steps = {}
            for kind in ("evaluate", "label", "audit"):
                steps[kind] = partial(fake, kind, dataset, "--classes=red,green,blue,yellow", "--out", out / kind)
                options = {"dataset": f"{images}/instances.json", "classes": "red,green,blue,yellow"}
                steps[f"{kind} as a job"] = lambda k=kind, o=options: client.wait(client.submit(k, **o).id)
            steps["export"] = partial(fake, "export", out / "label", "--uncalibrated", "--out", out / "new.json")
            steps["report"] = partial(fake, "report", out / "evaluate")
            for name, step in steps.items():
                rows.setdefault(name, []).append(timed(step))
    print("| Seconds | 480 regions | 4,800 regions |")
    print("\n".join(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"photos": photos, "datasets": datasets}[sys.argv[1]](Path(scratch))
