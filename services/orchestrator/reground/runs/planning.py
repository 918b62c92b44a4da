"""From what a run lacks to the tasks of its next stage."""

from dataclasses import replace

import numpy as np

from reground.runs.contents import CONTENTS, NONE
from reground.runs.folder import names_in
from reground.runs.found import found_store, with_found
from reground.runs.index import FAILED
from reground.runs.snapshot import Snapshot
from reground.runs.stages import stages
from reground.runs.work import SHARD_NAME, Stage, Task, TaskRegion, results_folder
from reground_core.files import write_atomically


def begin_stage(snapshot: Snapshot, new_command: bool) -> tuple[Snapshot, Stage]:
    """Write the next stage, which has no tasks once nothing is left. A new command tries failed regions again."""
    folder, settings = snapshot.folder, snapshot.settings
    last = Stage.read(folder)
    shards = map(SHARD_NAME.fullmatch, names_in(results_folder(folder, settings.questions)))
    number = max([last.number, *(int(shard[1]) for shard in shards if shard)]) + 1
    first = number if new_command else last.first
    stage = Stage(number=number, first=first, questions=settings.questions, retried=last.retried)
    if new_command:
        stage.retried = int((snapshot.answered & (snapshot.stored["status"] == FAILED)).sum())
    if new_command and (tasks := _searches(snapshot)):
        stage.searching, stage.title, stage.total = True, "Finding regions in the images", len(tasks)
    else:
        if (contents := with_found(snapshot.contents, folder, settings)) is not snapshot.contents:
            write_atomically(folder / CONTENTS, contents.model_dump_json())
            snapshot = replace(snapshot, contents=contents)
        tasks = _plan(snapshot, stage)
    stage.tasks = len(tasks)
    stage.begin(folder, tasks)
    return snapshot, stage


def _searches(snapshot: Snapshot) -> list[Task]:
    if snapshot.settings.finding is None:
        return []
    searched = found_store(snapshot.folder, snapshot.settings).searched()
    files = {file.picture: file for file in snapshot.contents.images if not file.missing}
    return [Task(file.name, picture, 1, []) for picture, file in files.items() if picture not in searched]


def _plan(snapshot: Snapshot, stage: Stage) -> list[Task]:
    """The tasks of the first stage that is not yet met. It fills in `stage`."""
    settings, stored, first = snapshot.settings, snapshot.stored, stage.first
    failed, tried = snapshot.answered & (stored["status"] == FAILED), stored["stage"] >= first
    # Another profile weighs the same evidence anew, in a method that weighs. A migrated result has no evidence.
    weighs = bool(settings.setup and settings.setup.profile)
    profiles = np.array([*(file.profile == settings.profile or not weighs for file in snapshot.index.files), False])
    outdated = ~tried & (failed | ~profiles[stored["file"]])
    had_say = stored["asked"] & ~failed
    done = snapshot.answered & ~outdated
    stage.total, stage.done, stage.failed = len(snapshot), int(done.sum()), int((done & failed).sum())
    stage.heard = int((had_say & ~tried).sum())
    for wanted in stages(snapshot) if len(snapshot) else ():
        ask = wanted.asked & ~had_say & ~(failed & tried)
        if (todo := (wanted.answered & outdated) | ask).any():
            if settings.kind == "pointing":
                # The phrases of an image are compared with each other.
                todo = np.isin(snapshot.contents.image_of, snapshot.contents.image_of[todo])
            stage.title, stage.warning = wanted.title, wanted.warning
            return _tasks(snapshot, todo, ask, had_say, ~done)
    return []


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
