"""What the queue costs, with real Redis, real processes and a fake model of fixed latency.

python -m benchmarks.queueing [overhead] [scaling] [waiting] [memory]
"""

import asyncio
import base64
import io
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
from PIL import Image
from scipy import stats
from skimage import data

from reground import Client
from reground.requests import GroundRequest
from reground.responder import PipelineResponder
from reground.runs import Run
from reground_core.settings import Settings
from reground_core.vlm.local.batcher import Batcher
from tests import fakes
from tests.jobs.processes import CALL, Cluster, eventually, write_stripes

BATCH_SECONDS = 0.2


class OneThreadVLM(fakes.FakeVLM):
    """As a real model does, it runs one batch at a time, and all else waits."""

    def __init__(self):
        super().__init__()
        self.batcher = Batcher(lambda jobs: time.sleep(BATCH_SECONDS) or jobs, 32)

    async def _look(self, prompt):
        return await super()._look(await self.batcher.submit(prompt.view.key, prompt))


def median_ms(seconds):
    low, high = stats.bootstrap((seconds,), np.median, method="percentile", rng=0).confidence_interval
    return f"{np.median(seconds) * 1000:.1f} ms (95% interval {low * 1000:.1f} to {high * 1000:.1f}, n={len(seconds)})"


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def start(cluster, workers=1, apart=False, **model):
    """The orchestrator's URL. `apart` puts agent and verifier behind HTTP, as Compose does."""
    cluster.redis()
    if apart:
        cluster.ready(models := cluster.start("models", "serve", "agent", "verifier", **model))
        model = {"agent_url": models, "verifier_url": models}
    urls = [cluster.start(f"worker{number}", "worker", **model) for number in range(workers)]
    cluster.ready(url := cluster.start("orchestrator", "serve", "orchestrator"), *urls)
    return url


def overhead(new_cluster):
    """Each call is paired with the same one made in this process."""
    photo, file = Image.fromarray(data.coffee()), io.BytesIO()
    photo.paste(fakes.stripes())
    photo.save(file, "JPEG", quality=90)
    body = CALL | {"image": base64.b64encode(file.getvalue()).decode()}
    responder, request = (
        PipelineResponder(fakes.fake_stack(fakes.FakeVLM(latency=0.02)), Settings()),
        GroundRequest(**body),
    )
    for apart in (False, True):
        with new_cluster() as cluster, asyncio.Runner() as loop, httpx.Client() as http:
            url = start(cluster, apart=apart, latency=0.02)
            added = [
                timed(lambda url=url: http.post(f"{url}/ground", json=body).raise_for_status())
                - timed(lambda: loop.run(responder.ground(request)))
                for _ in range(210)
            ]
        print(f"added to a call of {file.tell() // 1000} kB, models {'apart' if apart else 'in the worker'}:", end=" ")
        print(median_ms(added[10:]))


def scaling(new_cluster):
    """From the first image's start to the last one's end, idle time included."""
    rates = {}
    for workers in (1, 4):
        with new_cluster() as cluster, Client(start(cluster, workers, latency=0.2)) as client:
            write_stripes(cluster.folder / "data", 30 * workers)
            rates[workers] = []
            for _ in range(4):
                job = client.wait(client.submit("evaluate", "instances.json").id)
                images = Run.open(cluster.folder / "runs" / job.id).state.snapshot.index.files
                span = max(image.started + image.seconds for image in images) - min(image.started for image in images)
                rates[workers].append(job.done / span)
        del rates[workers][0]
        print(f"{workers} workers, after one job to warm up: {np.round(rates[workers], 1)} regions a second")
    print(f"ratio of the medians: {np.median(rates[4]) / np.median(rates[1]):.2f}")


def waiting(new_cluster):
    """Two workers keep one model busy with a job, and calls arrive at random moments."""
    moments = random.Random(0)
    with new_cluster() as cluster, httpx.Client(timeout=60) as http:
        url = start(cluster, 2, apart=True, module="benchmarks.queueing")
        write_stripes(cluster.folder / "data", 2000)

        def call(pause):
            time.sleep(pause)
            return timed(lambda: http.post(f"{url}/ground", json=CALL).raise_for_status())

        idle = [call(0) for _ in range(12)][2:]
        with Client(url) as client:
            id = client.submit("evaluate", "instances.json").id
            eventually(lambda: client.job(id).done > 100)
            waits = np.array([call(moments.uniform(0.3, 0.9)) for _ in range(30)]) - np.median(idle)
            assert client.job(id).state == "running"
    print(f"a call with no job: {median_ms(idle)}")
    print(f"its extra wait during a job, with batches of {BATCH_SECONDS * 1000:.0f} ms: {median_ms(waits)}", end=", ")
    print(f"at most {waits.max() * 1000:.0f} ms")


def memory(new_cluster):
    with new_cluster() as cluster, Client(start(cluster, 2)) as client:
        write_stripes(cluster.folder / "data", 5000, repeats=5)

        def show(moment):
            sizes = {name: psutil.Process(item.pid).memory_info().rss for name, item in cluster.running.items()}
            print(f"MB {moment}:", {name: size // 10**6 for name, size in sizes.items()}, flush=True)

        id, started = client.submit("evaluate", "instances.json").id, time.perf_counter()
        for regions in (10_000, 50_000, 95_000):
            eventually(lambda regions=regions: client.job(id).done >= regions, 3600, 2)
            show(f"at {regions:,} regions")
        job = client.wait(id)
        print(f"{job.done:,} regions, {job.failed} failed, in {time.perf_counter() - started:.0f} s")
        show(f"after the summary, and {sum(1 for _ in client.results(id)):,} streamed lines")


if __name__ == "__main__":
    if "FAKE_LATENCY" in os.environ:
        # A process of the cluster.
        from reground.cli import main

        fakes.install(setattr, OneThreadVLM())
        main()
    with tempfile.TemporaryDirectory() as top:
        for measure in (overhead, scaling, waiting, memory):
            if measure.__name__ in sys.argv or len(sys.argv) == 1:
                print(f"== {measure.__name__} (load average {os.getloadavg()[0]:.1f})", flush=True)
                measure(lambda: Cluster(Path(tempfile.mkdtemp(dir=top))))
