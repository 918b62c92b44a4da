"""Time `reground review` over HTTP, on a large synthetic run and on one a tenth of its size. It needs Linux.

python -m benchmarks.review [--kind label] [--regions 100000] [--classes 100] [--crowded 5000] [--decisions 50000]
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from benchmarks.large_run import write_run

TURNS, PICTURES, STARTS = 30, 10, 3
VIEWER = {"viewer": uuid.uuid4().hex, "author": "benchmark"}


@contextmanager
def serving(run: Path) -> Iterator[tuple[httpx.Client, int]]:
    command = [sys.executable, "-m", "reground", "review", str(run), "--no-open", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            checked = {"response": [httpx.Response.raise_for_status]}
            with httpx.Client(base_url=url, timeout=300, event_hooks=checked, trust_env=False) as client:
                client.base_url = f"{url}web/runs/{client.get('web/about').json()['only_run']}"
                yield client, server.pid
        finally:
            server.kill()


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(pid: int) -> None:
    """The learner is fitted in the background after the first page."""
    before = -1.0
    while (now := processor_seconds(pid)) - before > 0.03:
        before = now
        time.sleep(1)


def memory(pid: int) -> str:
    status = Path(f"/proc/{pid}/status").read_text()
    now, peak = (int(re.search(rf"{name}:\s*(\d+)", status)[1]) // 1024 for name in ("VmRSS", "VmHWM"))
    return f"{now} MB, peak {peak} MB"


def measure(run: Path, classes: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}

    def timed(name: str, work: Callable[..., httpx.Response], *arguments: Any, **options: Any) -> httpx.Response:
        started, response = time.perf_counter(), work(*arguments, **options)
        seconds.setdefault(name, []).append(time.perf_counter() - started)
        return response

    def save(name: str, client: httpx.Client, card: dict) -> None:
        category = {"name": f"class {int(card['region_id']) % classes}"}
        decision = {"id": uuid.uuid4().hex, "seen": card["seen"], "action": "change", "category": category}
        timed(name, client.post, "decisions", json={"author": "benchmark", "decisions": [decision]})

    for number in range(1 + STARTS):
        started = time.perf_counter()
        with serving(run) as (client, pid), ThreadPoolExecutor(1) as pool:
            cards = client.post("regions", json=VIEWER).json()["dealt"]
            name = "start, to the first page" if number else "start with no indexes, to the first page"
            seconds.setdefault(name, []).append(time.perf_counter() - started)
            seconds.setdefault(f"{name}, in processor time", []).append(processor_seconds(pid))
            if number < STARTS:
                continue
            wait_until_idle(pid)
            for turn in range(1, TURNS + 1):
                save("saving a decision", client, cards[0])
                page = pool.submit(timed, "the new answers and order", client.post, "regions", json=VIEWER)
                time.sleep(0.02)
                save("saving a decision while the answers are updated", client, cards[1])
                cards = page.result().json()["dealt"][2:]
                if turn in (1, TURNS // 2, TURNS):
                    print(f"memory after {2 * turn} decisions: {memory(pid)}")
            everywhere = client.post("regions", json=VIEWER | {"count": 200}).json()["dealt"]
            crowded = [card for card in everywhere if card["image"] == "0.jpg"][:PICTURES]
            for card in crowded:
                timed("a picture from the crowded photo", client.get, f"pictures/{card['id']}")
                save("saving a decision in the crowded photo", client, card)
            print(f"memory after pictures: {memory(pid)}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"kind": "label", "regions": 100_000, "classes": 100, "crowded": 5000, "decisions": 50_000}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    large = vars(parser.parse_args())
    results = []
    for options in (large | {name: large[name] // 10 for name in ("regions", "crowded", "decisions")}, large):
        print(options)
        with tempfile.TemporaryDirectory() as scratch:
            results.append(measure(write_run(Path(scratch), **options), options["classes"]))
    for name, seconds in results[1].items():
        median, small = statistics.median(seconds), statistics.median(results[0].get(name, [float("nan")]))
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}, n={len(seconds)}"
        print(f"{name}: median {median:.3f} s ({spread}), {median / small:.1f} times the small run's")


if __name__ == "__main__":
    main()
