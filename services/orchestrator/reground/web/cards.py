"""One state of a run, as the review page shows it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from reground.runs.contents import NONE
from reground.runs.decisions import Decision
from reground.runs.duplicates import duplicates
from reground.runs.records import RegionRecord
from reground.runs.reviews import REMOVED
from reground.runs.run import RunState
from reground.runs.settings import short_hash
from reground_core.errors import InputError

NUMBER_KEYS = 9
KEY_LENGTH = 16
FLAGS = ("found", "loose", "duplicate")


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
        seen, contents, first = reviews.seen(row), self._contents, self._repeated(row)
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
            "move": (move := shown_decision(reviews.boxes.last_moves.get(row)))
            and move | {"to_xyxy": reviews.moves.get(row)},
            "found": contents.scores.get(row),
            "better": contents.better.get(row),
            "repeats": None
            if first is None
            else {"region_id": str(contents.ids[first]), "box_xyxy": contents.boxes_xyxy[first].tolist()},
        }

    def boxes(self, image: int) -> dict[str, Any]:
        """A photo's boxes as an export would leave them, with those that were found and are still open."""
        contents, reviews, suggested = self._contents, self.state.reviews, self.state.answers.label
        seen, boxes = reviews.seen_image(image), []
        for row in contents.rows(image):
            if (label := reviews.labels[row]) == REMOVED:
                continue
            guess = None if suggested[row] == NONE else f"{reviews.classes[suggested[row]].name}?"
            move, decision = reviews.boxes.last_moves.get(row), reviews.standing(row)
            boxes.append(
                {
                    "id": self.id(row),
                    "kind": "found" if row in contents.scores and label < 0 else "own",
                    "name": reviews.classes[label].name if label >= 0 else contents.given_name(row) or guess,
                    "box_xyxy": reviews.moves.get(row) or contents.boxes_xyxy[row].tolist(),
                    "move": move and move.id,
                    "decision": decision and decision.id,
                }
            )
        boxes += [
            {
                "id": drawn.decision.id,
                "kind": "drawn",
                "name": drawn.decision.label,
                "category": self.category(drawn.place),
                "box_xyxy": drawn.box_xyxy,
            }
            for drawn in reviews.drawn
            if drawn.image == image
        ]
        previous, following = (
            contents.images[at].name if 0 <= at < len(contents.images) else None for at in (image - 1, image + 1)
        )
        return {
            "image": seen.image,
            "seen": seen.model_dump_json(exclude_defaults=True),
            "size_wh": seen.region.size_wh,
            "boxes": boxes,
            "previous": previous,
            "next": following,
        }

    def image(self, name: str) -> int:
        if name not in self._contents.by_name:
            raise InputError("the image has left the dataset")
        return self._contents.by_name[name]

    def find(self, id: str) -> int:
        if (row := self.row(id)) is None:
            raise InputError("the region has left the dataset")
        return row

    def flagged(self, flag: str) -> list[int]:
        """The regions that were found, that have a loose box, or that repeat another."""
        contents, reviews = self._contents, self.state.reviews
        if flag == "duplicate":
            return [row for row in self._duplicates if self._repeated(row) is not None]
        return (
            list(contents.scores) if flag == "found" else [row for row in contents.better if row not in reviews.moves]
        )

    def _repeated(self, row: int) -> int | None:
        """Removing both would lose the object, so a region is a duplicate only while the other one stays."""
        first, reviews = self._duplicates.get(row), self.state.reviews
        stays = first is not None and reviews.labels[first] != REMOVED and not {row, first} & reviews.moves.keys()
        return first if stays else None

    @cached_property
    def _duplicates(self) -> dict[int, int]:
        return duplicates(self._contents)

    def category(self, place: int | None, name: str | None = None) -> dict[str, str | None] | None:
        if place is None:
            return {"name": name, "description": None} if name else None
        return self.state.reviews.classes[place].model_dump(include={"name", "description"})

    def own_classes(self) -> list[Any]:
        """The names beside the run's list: those that stand in decisions, and in free text the model's."""
        snapshot, reviews = self.state.snapshot, self.state.reviews
        added = np.unique(reviews.labels[reviews.labels >= len(snapshot.settings.vocabulary or ())]).tolist()
        written = np.unique(snapshot.stored["text"][snapshot.stored["text"] != NONE]).tolist()
        added += [drawn.place for drawn in reviews.drawn if drawn.place >= len(snapshot.settings.vocabulary or ())]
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
