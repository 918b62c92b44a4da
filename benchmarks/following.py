"""What following a large dataset costs, through the command, around models that answer at once.

python -m benchmarks.following [REGIONS...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.large_run import write_dataset

CLASSES, REPEATS = 20, 3


def audit(dataset: Path) -> str:
    out, started = dataset.parents[1] / "run", time.perf_counter()
    command = [sys.executable, "-m", "tests.fakes", "audit", dataset, "--fast", "--out", out]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, computed = time.perf_counter() - started, json.loads((out / "summary.json").read_text())["computed"]
    return f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} of CPU), {usage.ru_maxrss // 1000} MB, {computed=}"


def main(regions: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dataset = write_dataset(Path(folder, "data"), "audit", regions, CLASSES, crowded=0)
        print(f"{regions:,} regions, the first time: {audit(dataset)}", flush=True)
        for _ in range(REPEATS):
            print(f"  nothing changed: {audit(dataset)}", flush=True)
        document = json.loads(dataset.read_text())
        document["annotations"][0]["bbox"][0] += 1
        dataset.write_text(json.dumps(document))
        print(f"  one box moved: {audit(dataset)}", flush=True)


if __name__ == "__main__":
    for count in sys.argv[1:] or (10_000, 100_000):
        main(int(count))
