"""A run as columns of numbers, a few bytes a region, which is all that the metrics need."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from reground.runs.index import COUNTS, counts
from reground.runs.records import ImageResult, PhraseRecord, RegionRecord
from reground.runs.settings import RunSettings

NONE = -1


@dataclass
class Table:
    """One row for each region of the finished images."""

    settings: RunSettings
    annotations: str = ""
    """A hash of the dataset's annotation files."""
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)
    region_ids: list[int | str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """What `given` and `answer` index: the run's classes, then any other label that turned up."""
    statuses: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    seeds: int = 1
    """How many runs are pooled here, one after another. The `index` column is equal for one image in all of them."""

    def __len__(self) -> int:
        return len(self.region_ids)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns.get(name, np.zeros(0, int))

    @property
    def rounds(self) -> int:
        return self.settings.setup.method.rounds if self.settings.setup else 0

    def keys(self) -> Iterator[tuple[str, str, int]]:
        """For each row its image, its region, and which of the pooled runs it is from."""
        seen: Counter[tuple[str, str]] = Counter()
        for image, id in zip(self["image"].tolist(), self.region_ids, strict=True):
            key = self.images[image], str(id)
            yield *key, seen[key]
            seen[key] += 1

    def take(self, rows: np.ndarray) -> Table:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Table(
            self.settings, self.annotations, columns, self.images, [self.region_ids[row] for row in rows], self.names
        )

    @classmethod
    def of(cls, settings: RunSettings, results: Iterable[ImageResult], seeds: int = 1, annotations: str = "") -> Self:
        """An experiment's, which takes every round of every result."""
        table = cls(
            settings,
            annotations,
            names=[item.name for item in settings.vocabulary.categories] if settings.vocabulary else [],
        )
        others: dict[str, int] = {}
        columns: dict[str, array] = defaultdict(lambda: array("d"))

        def place(name: str | None, category: int | None) -> int:
            if category is not None and category < len(table.names):
                return category
            return NONE if name is None else others.setdefault(name, len(table.names) + len(others))

        for result in results:
            for number, record in enumerate(result.records):
                if isinstance(record, PhraseRecord):
                    row = _phrase_row(record, None if number else result)
                else:
                    row = table._region_row(record)
                    row["given"] = place(record.given, record.given_category)
                    row["answer"] = place(record.label, record.category)
                row |= {"image": len(table.images), "index": result.index, "failed": record.status == "failed"}
                for name, value in row.items():
                    columns[name].append(value)
                table.region_ids.append(record.region_id)
                table.statuses[record.status] += 1
                if record.error:
                    table.errors[record.error] += 1
            table.images.append(result.image)
        for name, column in columns.items():
            values = np.array(column)
            table.columns[name] = (
                values.astype(int) if np.isfinite(values).all() and (values % 1 == 0).all() else values
            )
        table.names += others
        table.seeds = seeds
        return table

    def _region_row(self, record: RegionRecord) -> dict[str, float]:
        truth = record.given_category
        row: dict[str, float] = {
            "area": record.area,
            "confidence": record.confidence,
            "verified": record.status == "verified",
        }
        for round in range(self.rounds + 1):
            # The last entry is the final answer, even where there was only round 0.
            answer = record.category_at(round) if round < self.rounds else record.category
            row[f"right {round}"] = truth is not None and answer == truth
            row[f"calls {round}"] = record.rounds[round].usage.calls if round < len(record.rounds) else 0
        row["right"] = row[f"right {self.rounds}"]
        signals = list(self._signals(record))
        for prefix, among in (("", signals), ("first ", signals[:1])):
            cells = Counter((said, truth is not None and category == truth) for category, said in among)
            for name, cell in (
                ("tp", (True, True)),
                ("fp", (True, False)),
                ("fn", (False, True)),
                ("tn", (False, False)),
            ):
                row[prefix + name] = cells[cell]
        self.counts.update(dict(zip(COUNTS, counts(record), strict=True)))
        return row

    def _signals(self, record: RegionRecord) -> Iterator[tuple[int | None, bool]]:
        """Each class that was judged, and whether it was called right. The first is round 0's answer."""
        if self.settings.setup and self.settings.setup.method.feedback == "intrinsic":
            for before, after in zip(record.rounds, record.rounds[1:], strict=False):
                if before.label is not None:
                    yield before.category, before.category == after.category
        for turn in record.rounds:
            for check in turn.checks:
                yield check.category, check.yes is not None and check.yes > 0.5


def _phrase_row(record: PhraseRecord, image: ImageResult | None) -> dict[str, float]:
    """An image's agreements go with its first phrase."""
    row: dict[str, float] = {"area": record.area, "right": record.hit, "centre": record.centre_hit}
    for name in ("equivalent", "different"):
        agreement = getattr(image, name, None)
        row[name], row[f"{name} pairs"] = (agreement.total, agreement.pairs) if agreement else (0, 0)
    return row
