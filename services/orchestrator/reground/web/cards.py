"""One state of a run, as the review page shows it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from reground.runs.contents import NONE
from reground.runs.decisions import Decision
from reground.runs.records import RegionRecord
from reground.runs.run import RunState
from reground.runs.settings import short_hash

NUMBER_KEYS = 9
KEY_LENGTH = 16


class Cards:
    def __init__(self, state: RunState) -> None:
        self.state, self._contents = state, state.snapshot.contents

    def id(self, row: int) -> str:
        """It names one region in any state of the run, or none. The key alone is shared by twins and copies."""
        contents = self._contents
        return contents.keys[row] + short_hash(contents.images[contents.image_of[row]].name, contents.ids[row])

    def row(self, id: str) -> int | None:
        keys, rows = self._by_key
        key = id[:KEY_LENGTH].encode()
        alike = rows[keys.searchsorted(key) : keys.searchsorted(key, "right")].tolist()
        return next((row for row in alike if self.id(row) == id), None)

    def rows(self, ids: Iterable[str]) -> list[int]:
        """Of those that the dataset still has."""
        return [row for row in map(self.row, ids) if row is not None]

    def card(self, row: int) -> dict[str, Any]:
        record, reviews = self.state.answers.record(row), self.state.reviews
        assert isinstance(record, RegionRecord)
        seen = reviews.seen(row)
        return record.model_dump(include={"status", "confidence", "doubt", "note", "error"}) | {
            "id": self.id(row),
            "seen": seen.model_dump_json(exclude_defaults=True),
            "image": seen.image,
            "region_id": str(seen.region_id),
            "given": self.category(record.given_category, record.given),
            "suggested": self.category(record.category, record.label),
            "alternatives": [
                {"category": self.category(other.category, other.label), "confidence": other.confidence}
                for other in record.alternatives[:NUMBER_KEYS]
            ],
            "decision": shown_decision(reviews.standing(row)),
        }

    def category(self, place: int | None, name: str | None = None) -> dict[str, str | None] | None:
        if place is None:
            return {"name": name, "description": None} if name else None
        return self.state.reviews.classes[place].model_dump(include={"name", "description"})

    def own_classes(self) -> list[Any]:
        """The names beside the run's list: those that stand in decisions, and in free text the model's."""
        snapshot, reviews = self.state.snapshot, self.state.reviews
        added = np.unique(reviews.labels[reviews.labels >= len(snapshot.settings.vocabulary or ())]).tolist()
        written = np.unique(snapshot.stored["text"][snapshot.stored["text"] != NONE]).tolist()
        names = [*(reviews.classes[place].name for place in added), *(snapshot.index.texts[at] for at in written)]
        return list(dict.fromkeys(names))

    @cached_property
    def _by_key(self) -> tuple[np.ndarray, np.ndarray]:
        keys = np.array(self._contents.keys, f"S{KEY_LENGTH}")
        rows = np.argsort(keys)
        return keys[rows], rows


def shown_decision(decision: Decision | None) -> dict[str, Any] | None:
    if decision is None:
        return None
    category = decision.label and {"name": decision.label, "description": decision.description}
    return decision.model_dump(include={"id", "action", "author"}) | {"category": category}
