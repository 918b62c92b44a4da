"""What a run does not cover. A job knows it before it starts, and a summary repeats it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reground.wording import counted, tallied

LISTED = 10
CAUSES = {
    "small": "under the least area",
    "crowd": "marked as a crowd",
    "unlabelled": "without a label",
    "in images that were not selected": "in other images",
}


def scope(limit: int | None, left_out: Mapping[str, int], broken: Sequence[str], unlisted: Counter[str]) -> dict:
    """`unlisted` counts the regions of each given label that is not among the run's classes."""
    return {
        "limit": limit,
        "left_out": dict(left_out),
        "broken_records": len(broken),
        "first_broken_records": list(broken[:LISTED]),
        "unlisted": unlisted.total(),
        "unlisted_labels": dict(unlisted.most_common(LISTED)),
    }


def gaps(kind: str, figures: Mapping[str, Any]) -> Iterator[str]:
    """A `scope` in sentences. A summary of format 1 has only a part of it."""
    parts = [f"{counted(count, 'region')} {CAUSES.get(cause, cause)}" for cause, count in figures["left_out"].items()]
    left_out = f"Left out: {', '.join(parts)}." if parts else ""
    limit = f"Limited to the first {counted(figures['limit'], 'image')}." if figures.get("limit") else ""
    if limit or left_out:
        yield f"{limit} {left_out}".strip()
    if figures.get("unlisted") and kind in ("audit", "evaluate"):
        fate = "Not checked" if kind == "audit" else "Counted as wrong"
        regions, labels = counted(figures["unlisted"], "region"), tallied(figures["unlisted_labels"])
        yield f"{fate}: {regions} with a label outside the class list: {labels}."
    if count := figures.get("broken_records"):
        first = figures["first_broken_records"][0]
        yield f"The dataset has {counted(count, 'problem')}, and what could not be read is dropped. The first: {first}"
