"""Whether resuming a job would do any good."""

import threading
import time
from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache

from reground.jobs.status import ACTIVE, JobStatus, ResumeReason
from reground.runs import Run
from reground.runs.contents import CONTENTS, Contents, read_contents
from reground.runs.folder import stamp
from reground.runs.found import with_found
from reground.runs.source import Source
from reground_core.errors import InputError

REMEMBERED_JOBS = 2000
# A list of jobs looks at a dataset again after this time, or after so many times as long as the last look took.
RECHECK_SECONDS, RECHECK_FACTOR = 2, 50
LIST_SECONDS = 0.5


class ChangeWatch:
    """Which runs' datasets have changed. That takes a stat of each file, so a list may get an earlier answer."""

    def __init__(self) -> None:
        self._known: LRUCache[object, tuple[float, bool]] = LRUCache(REMEMBERED_JOBS)
        self._lock = threading.Lock()

    def changed(self, run: Run, deadline: float | None = None) -> bool:
        """With a `deadline` in monotonic time, an earlier answer may be given, and after it nothing is looked at."""
        key, began = (run.folder, stamp(run.folder / CONTENTS)), time.monotonic()
        with self._lock:
            due, changed = self._known.get(key, (0, False))
        if deadline is None or due <= began <= deadline:
            changed, now = _has_changed(run), time.monotonic()
            with self._lock:
                self._known[key] = now + max(RECHECK_SECONDS, RECHECK_FACTOR * (now - began)), changed
        return changed


def resume_reason(
    status: JobStatus, run: Run | None, summary: Mapping[str, Any], watch: ChangeWatch, deadline: float | None
) -> ResumeReason | None:
    """`summary` is empty unless the job has been through all its regions."""
    if status.state in ACTIVE or "other settings or inputs" in (status.error or ""):
        return None
    if run is None or not summary:
        return "unfinished"
    # An evaluation takes a mended image, and no other change.
    if (status.kind != "evaluate" or status.failed) and watch.changed(run, deadline):
        return "changed"
    return "retry" if summary.get("retryable", status.failed) else None


def _has_changed(run: Run) -> bool:
    try:
        before = run.last_snapshot().contents
        if before.is_current(run.address):
            return False
        now = with_found(read_contents(Source.open(run.address), before), run.folder, run.settings)
    except InputError:
        return False
    if run.settings.is_experiment and now.annotations_sha256 != before.annotations_sha256:
        return False
    return _gist(now) != _gist(before)


def _gist(contents: Contents) -> tuple[object, ...]:
    images = [(file.name, file.missing) for file in contents.images if file.regions or file.picture]
    return images, contents.keys, list(map(contents.given_name, range(len(contents))))
