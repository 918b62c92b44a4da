"""A project's submitted annotations, kept as a dataset that serves as examples.

Label Studio is asked for them before each prediction. Its webhooks would miss what was annotated before the back end
was connected or while it was down, and they carry no key.
"""

import asyncio
import json
import logging
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reground.integrations.label_studio.config import Config
from reground.integrations.label_studio.connection import Connection
from reground_core.digests import digest
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.http.observe import note
from reground_core.images import load_photo

PICTURES_A_CLASS = 30
NEWEST_TASKS = 5_000


@dataclass
class ProjectExamples:
    connection: Connection
    project: int
    folder: Path
    names: set[str] = field(default_factory=set, init=False)
    """The classes that have examples."""
    _tasks: dict[int, dict[str, Any]] = field(default_factory=dict, init=False)
    """The annotated ones, the last changed first."""
    _total: int = field(default=0, init=False)
    _failed: set[tuple[int, str]] = field(default_factory=set, init=False)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @property
    def file(self) -> Path:
        return self.folder / "tasks.json"

    async def update(self, config: Config) -> None:
        """Each class takes its newest pictures."""
        async with self._lock:
            await self._list()
            taken: Counter[str] = Counter()
            tasks = []
            for task in self._tasks.values():
                items = config.regions_in(task["result"])
                names = {name for item in items for name in config.names_in(item)}
                if any(taken[name] < PICTURES_A_CLASS for name in names) and (image := await self._fetch(config, task)):
                    taken.update(names)
                    tasks.append({"id": task["id"], "data": {"image": image}, "annotations": [{"result": items}]})
            await asyncio.to_thread(self._store, sorted(tasks, key=lambda task: task["id"]))
            self.names = set(taken)

    async def _list(self) -> None:
        """Only as far as the first task that has not changed, unless the count shows that one has gone."""
        listed: dict[int, dict[str, Any]] = {}
        async with aclosing(self.connection.annotated_tasks(self.project)) as pages:
            async for page, total in pages:
                listed |= {task["id"]: _essentials(task) for task in page}
                caught_up = any(self._tasks.get(id) == task for id, task in listed.items())
                if caught_up and self._total + len(listed.keys() - self._tasks.keys()) == total:
                    listed |= {id: task for id, task in self._tasks.items() if id not in listed}
                    break
                if len(listed) >= NEWEST_TASKS:
                    break
        self._tasks, self._total = dict(list(listed.items())[:NEWEST_TASKS]), total

    async def _fetch(self, config: Config, task: dict[str, Any]) -> str | None:
        """A picture that cannot be had is tried again when its task changes."""
        if (attempt := (task["id"], task["updated_at"])) in self._failed:
            return None
        try:
            address = config.address(task)
            # A picture's format is told by its content, and the suffix only says that it is one.
            path = self.folder / f"{digest(address)}.jpg"
            if not path.exists():
                await asyncio.to_thread(_save, path, await self.connection.picture(address))
            return path.name
        except InputError as error:
            self._failed.add(attempt)
            note("skipped an example", logging.WARNING, task=task["id"], cause=str(error))
            return None

    def _store(self, tasks: list[dict[str, Any]]) -> None:
        """An unchanged file is not touched, so that what was learnt from it stays in memory."""
        file, content = self.file, json.dumps(tasks)
        if (file.read_text() if file.exists() else "[]") != content:
            write_atomically(file, content)
            for picture in set(self.folder.glob("*.jpg")) - {self.folder / task["data"]["image"] for task in tasks}:
                picture.unlink(missing_ok=True)


def _save(path: Path, file: bytes) -> None:
    load_photo(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, file)


def _essentials(task: dict[str, Any]) -> dict[str, Any]:
    """Its ground truth counts, or else its last annotation that was not skipped."""
    done = [item for item in task.get("annotations") or () if not item.get("was_cancelled")]
    chosen: dict[str, Any] = max(done, key=lambda item: (bool(item.get("ground_truth")), item.get("id", 0)), default={})
    return {name: task.get(name) for name in ("id", "data", "updated_at")} | {"result": chosen.get("result") or []}
