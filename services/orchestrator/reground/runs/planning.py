"""From what a run lacks to the tasks of its next stage."""

import numpy as np

from reground.runs.contents import NONE
from reground.runs.folder import names_in
from reground.runs.index import FAILED
from reground.runs.snapshot import Snapshot
from reground.runs.stages import stages
from reground.runs.work import SHARD_NAME, Stage, Task, TaskRegion, results_folder


def begin_stage(snapshot: Snapshot, new_command: bool) -> Stage:
    """Write the next stage, which has no tasks once nothing is left. A new command tries failed regions again."""
    folder, settings, stored = snapshot.folder, snapshot.settings, snapshot.stored
    last = Stage.read(folder)
    shards = map(SHARD_NAME.fullmatch, names_in(results_folder(folder, settings.questions)))
    number = max([last.number, *(int(shard[1]) for shard in shards if shard)]) + 1
    first = number if new_command else last.first

    failed, tried = snapshot.answered & (stored["status"] == FAILED), stored["stage"] >= first
    profiles = np.array([*(file.profile == settings.profile for file in snapshot.index.files), False])
    # Another profile weighs the same evidence anew.
    outdated = ~tried & (failed | ~profiles[stored["file"]])
    had_say = stored["asked"] & ~failed
    tasks, title, warning = [], "", None
    for wanted in stages(snapshot):
        ask = wanted.asked & ~had_say & ~(failed & tried)
        if (todo := (wanted.answered & outdated) | ask).any():
            if settings.kind == "pointing":
                # The phrases of an image are compared with each other.
                todo = np.isin(snapshot.contents.image_of, snapshot.contents.image_of[todo])
            tasks, title = _tasks(snapshot, todo, ask, had_say, ~snapshot.answered | outdated), wanted.title
            warning = wanted.warning
            break
    done = snapshot.answered & ~outdated
    stage = Stage(
        number=number,
        first=first,
        questions=settings.questions,
        tasks=len(tasks),
        title=title,
        warning=warning,
        total=len(snapshot),
        done=int(done.sum()),
        failed=int((done & failed).sum()),
    )
    stage.begin(folder, tasks)
    return stage


def computed(snapshot: Snapshot) -> int:
    """The regions for which the last command called a model."""
    rows = snapshot.index.rows
    keys = rows["key"][rows["computed"] & (rows["stage"] >= max(Stage.read(snapshot.folder).first, 1))]
    return int(np.isin(snapshot.stored["key"], keys).sum()) if len(keys) else 0


def _tasks(snapshot: Snapshot, todo: np.ndarray, ask: np.ndarray, had_say: np.ndarray, new: np.ndarray) -> list[Task]:
    contents, tasks = snapshot.contents, []
    for image in np.unique(contents.image_of[todo]):
        rows = [row for row in contents.rows(image) if todo[row]]
        regions = [
            TaskRegion(
                contents.keys[row],
                contents.geometries[row],
                contents.ids[row],
                contents.areas[row],
                contents.given_name(row),
                None if snapshot.given[row] == NONE else int(snapshot.given[row]),
                bool(ask[row]),
                bool(ask[row] or had_say[row]),
            )
            for row in rows
        ]
        tasks.append(Task(contents.images[image].name, contents.images[image].picture, int(new[rows].sum()), regions))
    return tasks
