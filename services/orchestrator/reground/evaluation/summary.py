"""`summary.json`, `suspects.csv` and `problems.txt`. All can be made again from the stored results."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from reground.evaluation.answer_table import answer_table
from reground.evaluation.finding import boxes_csv, finding_figures, missing_csv
from reground.evaluation.metrics import confusions, measure
from reground.evaluation.scope import LISTED, scope
from reground.evaluation.table import NONE, Table
from reground.runs.index import COUNTS, FAILED
from reground.runs.planning import computed
from reground.runs.run import Run, RunState
from reground.runs.settings import short_hash
from reground.runs.spreadsheets import to_csv
from reground.runs.suspicion import SUSPECT
from reground_core.errors import InputError
from reground_core.files import read_text, write_atomically


def tabulate(*seeds: RunState) -> Table:
    if seeds[0].snapshot.settings.kind not in ("evaluate", "pointing"):
        return answer_table(seeds[0])
    snapshot, results = seeds[0].snapshot, chain.from_iterable(state.results() for state in seeds)
    return Table.of(snapshot.settings, results, len(seeds), snapshot.contents.annotations_sha256)


def summarise(*seeds: RunState, table: Table | None = None) -> dict[str, Any]:
    """Of the regions that have answers so far. Several runs are pooled as seeds of one experiment."""
    table, state = tabulate(*seeds) if table is None else table, seeds[0]
    snapshot, settings = state.snapshot, state.snapshot.settings
    # A migrated run knows only its finished images until its dataset is read again.
    known = (any(snapshot.contents.geometries) and not settings.finding) or Run(
        snapshot.folder, snapshot=snapshot
    ).progress().complete
    summary = {
        "kind": "evaluate" if settings.is_experiment else settings.kind,
        "complete": known and all(seed.snapshot.answered.all() for seed in seeds),
        "seeds": table.seeds,
        "images": len(table.images),
        "regions": len(table),
        "computed": sum(computed(seed.snapshot) for seed in seeds),
        "failed": table.statuses["failed"],
        "retryable": int(((snapshot.stored["status"] == FAILED) & snapshot.stored["computed"]).sum()),
        **scope(settings.selection.limit, snapshot.contents.left_out, snapshot.contents.problems, _unlisted(state)),
        "problems": len(state.problems()),
        "seconds": _covered([(file.started, file.seconds) for seed in seeds for file in seed.snapshot.index.files]),
        "shares_rounds": settings.shares_rounds,
        **dict.fromkeys(("accuracy", "macro_accuracy", "accuracy_by_round")),
        "statuses": dict(table.statuses),
        "errors": dict(table.errors.most_common(LISTED)),
    }
    if settings.setup:
        summary |= {
            "threshold": settings.threshold,
            "calibrated": settings.calibrated,
            "feedback_source": settings.setup.method.feedback,
        }
        summary |= {name: table.counts[name] for name in COUNTS} | state.answers.figures()
    if not settings.is_experiment:
        stranded = state.reviews.problems()
        summary |= {
            "decided": int(table["decided"].sum()),
            "stranded": len(stranded),
            "first_stranded": stranded[:LISTED],
            "dataset_trouble": snapshot.trouble,
        }
    if settings.kind == "audit":
        suspect = table["doubt"] > SUSPECT
        summary |= {
            "checked": int(np.isfinite(table["doubt"]).sum()),
            "suspects": int(suspect.sum()),
            "open_suspects": int((suspect & ~table["decided"]).sum()),
            "confusions": confusions(table),
        }
    if settings.finding:
        summary |= finding_figures(state)
    return summary if settings.kind == "finding" else summary | measure(table)


def write_summary(run: Run) -> dict[str, Any]:
    """Where nothing has changed since it was last written, nothing is worked out again."""
    state, folder = run.state, run.folder
    snapshot = state.snapshot
    sizes = len(snapshot.index.files), len(state.reviews.events)
    basis = short_hash(run.settings, snapshot.contents.basis, snapshot.trouble, *sizes)
    summary: dict[str, Any] = {}
    with suppress(InputError, ValueError, TypeError):
        summary = dict(json.loads(read_text(folder / "summary.json"))) | {"computed": computed(snapshot)}
    if summary.get("basis") != basis or (run.settings.kind == "audit" and not (folder / "suspects.csv").exists()):
        table = tabulate(state)
        summary = summarise(state, table=table) | {"basis": basis}
        if run.settings.kind == "audit":
            write_atomically(folder / "suspects.csv", _suspects(table))
        for name, write in (("missing.csv", missing_csv), ("boxes.csv", boxes_csv)):
            if run.settings.selection.missing:
                write_atomically(folder / name, write(state))
            else:
                (folder / name).unlink(missing_ok=True)
    if problems := state.problems():
        write_atomically(folder / "problems.txt", "\n".join([*problems, ""]))
    else:
        (folder / "problems.txt").unlink(missing_ok=True)
    write_atomically(folder / "summary.json", json.dumps(summary, indent=1, allow_nan=False))
    return summary


def _unlisted(state: RunState) -> Counter[str]:
    contents, unlisted = state.snapshot.contents, Counter[str]()
    if contents.classes and state.snapshot.settings.vocabulary:
        for category, count in Counter(contents.given).items():
            if category != NONE and state.snapshot.places[category] is None:
                unlisted[contents.classes[category].name] += count
    return unlisted


def _covered(spans: Sequence[tuple[float, float]]) -> float:
    """The time during which any image was being worked on, from each one's start and length."""
    total = reached = 0.0
    for start, seconds in sorted(spans):
        total += max(start + seconds - max(start, reached), 0)
        reached = max(reached, start + seconds)
    return total


def _suspects(table: Table) -> str:
    """Likeliest error first; regions that could not be checked come last, with no score."""
    doubt, images = table["doubt"], table["image"]
    given, answer = (["" if i == NONE else table.names[i] for i in table[name]] for name in ("given", "answer"))
    rows = (
        (
            table.images[images[i]],
            table.region_ids[i],
            given[i],
            answer[i],
            "" if np.isnan(doubt[i]) else float(doubt[i]),
        )
        for i in np.argsort(-doubt, kind="stable")
    )
    return to_csv(("image", "region_id", "given", "suggested", "score"), rows)
