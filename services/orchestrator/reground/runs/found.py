"""Regions that the finder proposed. They become rows of the run like any other, but they are not in the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, JsonValue

from reground.runs.contents import NONE, Contents
from reground.runs.folder import load, names_in, stamp
from reground.runs.geometry import bounds, overlaps
from reground.runs.settings import RunSettings, short_hash
from reground.runs.source import Source
from reground_core.datasets import Annotation, Entry
from reground_core.files import write_atomically
from reground_core.regions import Region

# A proposal that overlaps one of the dataset's boxes by this much is the same object, and by FITS it is the same box.
SAME_OBJECT, FITS = 0.3, 0.5
SURE = 0.5


class FoundRegion(BaseModel):
    region: Region
    area: float
    score: float
    said: dict[str, JsonValue] = Field({}, description="What the finder says of its class, as evidence")

    @cached_property
    def geometry(self) -> str:
        return short_hash(self.region)


class Search(BaseModel):
    """What the finder made of one picture."""

    regions: list[FoundRegion] = []
    error: str | None = None


@dataclass(frozen=True)
class FoundStore:
    """One finder's lessons, and a file for each picture that it has searched."""

    folder: Path

    def searched(self) -> set[str]:
        return {name.removesuffix(".json") for name in names_in(self.folder) if name.endswith(".json")}

    def read(self, picture: str) -> Search:
        file = self.folder / f"{picture}.json"
        return _load(file, found) if (found := stamp(file)) else Search()

    def add(self, picture: str, search: Search) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / f"{picture}.json", search.model_dump_json(exclude_defaults=True))

    def lesson(self, picture: str, folds: int) -> bytes | None:
        """The one that was learnt without this picture."""
        return self.lesson_file(fold_of(picture, folds)).read_bytes() if folds else None

    def lesson_file(self, fold: int) -> Path:
        return self.folder / f"lesson-{fold}.bin"


@lru_cache(4)
def _load(file: Path, _stamp: tuple[int, int]) -> Search:
    return load(file, Search, "delete it, and run the command again")


def fold_of(picture: str, folds: int) -> int:
    return int(picture, 16) % folds


def found_store(folder: Path, settings: RunSettings) -> FoundStore:
    return FoundStore(folder / "found" / (settings.finding.key if settings.finding else "none"))


def all_regions(
    folder: Path, settings: RunSettings, source: Source, entry: Entry, picture: str
) -> list[tuple[str, Annotation, Region]]:
    """As `Source.regions`, followed by those that were found."""
    found = found_store(folder, settings).read(picture).regions if settings.finding else []
    proposed = [(item.geometry, Annotation(_id(place), item.area), item.region) for place, item in enumerate(found)]
    return source.regions(entry) + proposed


def with_found(contents: Contents, folder: Path, settings: RunSettings) -> Contents:
    """The dataset's own rows, each image's followed by what was found there and is not labelled yet."""
    store = found_store(folder, settings)
    searched = store.searched() & contents.by_picture.keys()
    basis = short_hash(settings.finding, sorted(searched)) if settings.finding else ""
    if basis == contents.found_basis:
        return contents
    columns = ("ids", "keys", "geometries", "areas", "given")
    lists: dict = {name: [] for name in (*columns, "images", "corners", "unsearched")}
    merged = Contents(**vars(contents) | lists | {"scores": {}, "better": {}, "found_basis": basis})
    for index, file in enumerate(contents.images):
        own = [row for row in contents.rows(index) if row not in contents.scores]
        first, search = len(merged), store.read(file.picture) if file.picture in searched else Search()
        for name in columns:
            getattr(merged, name).extend(getattr(contents, name)[row] for row in own)
        merged.corners += contents.boxes_xyxy[own].ravel().tolist()
        _add(merged, file.picture, search.regions, contents.boxes_xyxy[own], first, settings.selection.min_area)
        merged.images.append(file._replace(regions=len(merged) - first))
        merged.unsearched += [f"{file.name}: it could not be searched: {search.error}"] if search.error else []
    return merged


def _add(
    contents: Contents, picture: str, found: Sequence[FoundRegion], own: np.ndarray, first: int, min_area: float
) -> None:
    boxes = [bounds(item.region) for item in found]
    shared = np.reshape([overlaps(own, box_xyxy) for box_xyxy in boxes], (len(found), len(own)))
    for place, (item, box_xyxy) in enumerate(zip(found, boxes, strict=True)):
        if shared[place].max(initial=0) >= SAME_OBJECT:
            nearest = int(shared[place].argmax())
            if item.score >= SURE and shared[:, nearest].max() < FITS:
                contents.better.setdefault(first + nearest, box_xyxy)
        elif item.area >= min_area:
            contents.scores[len(contents)] = item.score
            contents.ids.append(_id(place))
            contents.keys.append(short_hash(picture, item.geometry))
            contents.geometries.append(item.geometry)
            contents.areas.append(item.area)
            contents.corners += box_xyxy
            contents.given.append(NONE)


def _id(place: int) -> str:
    return f"found-{place + 1}"
