"""`summary.json` and `suspects.csv`. Both are made from the results alone, so they can be made again."""

import json
from typing import Any

import numpy as np

from reground.runs.folder import Run
from reground.runs.metrics import confusions, measure
from reground.runs.sheets import to_csv
from reground.runs.table import NONE, Table
from reground_core.files import write_atomically

LISTED_ERRORS = 10
COUNTS = ("calls", "input_tokens", "output_tokens", "replies", "unparsed_replies", "unparsed_verdicts")


def tabulate(run: Run) -> Table:
    return Table.of(run.settings, run.results())


def summarise(run: Run, table: Table | None = None) -> dict[str, Any]:
    """Of the images that are finished so far."""
    table, settings = tabulate(run) if table is None else table, run.settings
    summary = {
        "kind": settings.kind,
        "complete": len(table.images) == settings.images * table.seeds,
        "seeds": table.seeds,
        "images": len(table.images),
        "regions": len(table),
        "failed": table.statuses["failed"],
        "left_out": settings.left_out,
        "seconds": table.seconds,
        "shares_rounds": settings.shares_rounds,
        **dict.fromkeys(("accuracy", "macro_accuracy", "accuracy_by_round")),
        "statuses": dict(table.statuses),
        "errors": dict(table.errors.most_common(LISTED_ERRORS)),
    }
    if settings.setup:
        summary |= {
            "threshold": settings.threshold,
            "calibrated": settings.calibrated,
            "feedback_source": settings.setup.method.feedback,
        }
        summary |= {name: table.counts[name] for name in COUNTS}
    if settings.kind == "audit":
        summary |= {"suspects": int((table["doubt"] > 0.5).sum()), "confusions": confusions(table)}
    return summary | measure(table)


def write_summary(run: Run) -> dict[str, Any]:
    table = tabulate(run)
    summary = summarise(run, table)
    if run.settings.kind == "audit":
        write_atomically(run.folder / "suspects.csv", _suspects(table))
    write_atomically(run.folder / "summary.json", json.dumps(summary, indent=1, allow_nan=False))
    return summary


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
