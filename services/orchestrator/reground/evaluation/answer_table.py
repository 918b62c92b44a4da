"""The table of a `label` or `audit` run, from its index. No result file is read."""

from collections import Counter

import numpy as np

from reground.evaluation.table import NONE, Table
from reground.runs.index import COUNTS, FAILED, STATUSES, VERIFIED
from reground.runs.reviews import REMOVED
from reground.runs.run import RunState
from reground.runs.snapshot import Snapshot
from reground.runs.suspicion import SUSPECT, doubts, suggestions


def table_rows(snapshot: Snapshot) -> np.ndarray:
    """The run's row for each of its table's. An audit's figures are of the labels, without what was found."""
    return np.flatnonzero(snapshot.answered & ~(snapshot.contents.is_found & (snapshot.settings.kind == "audit")))


def answer_table(state: RunState) -> Table:
    snapshot, contents, answers = state.snapshot, state.snapshot.contents, state.answers
    rows = table_rows(snapshot)
    stored, status, decided = snapshot.stored[rows], answers.status[rows], state.reviews.labels[rows]
    listed, own = snapshot.given[rows], np.array(contents.given, int)[rows]
    answer, doubt = suggestions(state)[rows], doubts(state)[rows]
    images, image = np.unique(contents.image_of[rows], return_inverse=True)

    classes, texts = [item.name for item in state.reviews.classes], snapshot.index.texts
    others = [item.name for item in contents.classes.categories] if contents.classes else []
    is_text = (answer == NONE) & (stored["text"] != NONE)
    columns = {
        "image": image,
        "index": images[image],
        "given": np.where((listed == NONE) & (own != NONE), len(classes) + own, listed),
        "answer": np.where(is_text, len(classes) + len(others) + stored["text"], answer),
        "listed": listed != NONE,
        "right": (listed != NONE) & (answer == listed) & (doubt <= SUSPECT),
        "doubt": doubt,
        "verified": status == VERIFIED,
        "failed": status == FAILED,
        "decided": (decided >= 0) | (decided == REMOVED),
        "calls 0": stored["counts"][:, COUNTS.index("calls")],
    }
    return Table(
        snapshot.settings,
        contents.annotations_sha256,
        columns,
        images=[contents.images[at].name for at in images.tolist()],
        region_ids=[contents.ids[row] for row in rows.tolist()],
        names=[*classes, *others, *texts],
        statuses=Counter({STATUSES[code]: count for code, count in Counter(status.tolist()).items()}),
        errors=Counter(texts[at] for at in stored["error"].tolist() if at != NONE),
        counts=Counter(dict(zip(COUNTS, stored["counts"].sum(0, np.int64).tolist(), strict=True))),
    )
