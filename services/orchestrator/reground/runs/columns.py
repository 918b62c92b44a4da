"""A run as a flat table, from its index alone."""

from typing import Any

import numpy as np

from reground.runs.contents import NONE
from reground.runs.index import STATUSES
from reground.runs.reviews import REMOVED, SKIPPED
from reground.runs.run import RunState
from reground.runs.suspicion import doubts, suggested_names

DECISIONS = {NONE: None, SKIPPED: "skipped", REMOVED: "removed"}


def columns(state: RunState) -> dict[str, list[Any]]:
    """A row for each region of the run. One that has no answer yet has no status."""
    snapshot, contents, answers = state.snapshot, state.snapshot.contents, state.answers
    decided, rows = state.reviews.labels.tolist(), range(len(snapshot))
    return {
        "image": [contents.images[image].name for image in contents.image_of.tolist()],
        "region_id": list(contents.ids),
        **dict(zip(("x1", "y1", "x2", "y2"), contents.boxes_xyxy.T.tolist(), strict=True)),
        "area": list(contents.areas),
        "given": [contents.given_name(row) for row in rows],
        "suggested": suggested_names(state),
        "status": np.where(snapshot.answered, np.array(STATUSES, object)[answers.status], np.array(None)).tolist(),
        "confidence": np.where(snapshot.answered, answers.confidence, np.nan).tolist(),
        "doubt": doubts(state).tolist(),
        "proved": answers.proved().tolist(),
        "decision": [DECISIONS.get(place, "named") for place in decided],
        "decided": [state.reviews.classes[place].name if place >= 0 else None for place in decided],
    }
