"""A run at one moment: the dataset's regions, each with the stored result that holds for it."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from reground.runs.classes import class_places
from reground.runs.contents import NONE, Contents, picture_key
from reground.runs.evidence_store import EvidenceStore, evidence_key
from reground.runs.found import all_regions
from reground.runs.geometry import shape_of
from reground.runs.index import FAILED, NO_RESULT, Index
from reground.runs.records import ImageResult, PhraseRecord, RegionRecord
from reground.runs.settings import RunSettings
from reground.runs.source import Address, Source
from reground.runs.stored_examples import StoredExamples
from reground.runs.work import results_folder
from reground_core.encoders.likeness import picture_groups
from reground_core.errors import InputError
from reground_core.images import Photo, load_photo
from reground_core.regions import Region, Shape

NAMES = "names.npy"
CACHED_RECORDS = 20_000


def evidence_store(folder: Path, settings: RunSettings) -> EvidenceStore:
    """The runs of a grid share one."""
    return EvidenceStore((folder.parents[1] if settings.shares_rounds else folder) / "evidence")


class LazySource:
    """Most of what is done with a run needs only its contents, so the dataset is opened when it is first wanted."""

    def __init__(self, address: Address, source: Source | None = None) -> None:
        self.address, self._source, self._lock = address, source, threading.Lock()

    def __call__(self) -> Source:
        with self._lock:
            self._source = self._source or Source.open(self.address)
            return self._source


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    settings: RunSettings
    contents: Contents
    index: Index
    source: LazySource
    trouble: str | None = None
    """Why the dataset could not be opened, in which case `contents` is the dataset as it was last seen."""
    _results: LRUCache[int, ImageResult] = field(
        default_factory=lambda: LRUCache(CACHED_RECORDS, lambda result: min(len(result.records), CACHED_RECORDS)),
        init=False,
    )
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __len__(self) -> int:
        return len(self.contents)

    @cached_property
    def places(self) -> list[int | None]:
        """For each of the dataset's classes, its place among the run's."""
        return class_places(self.contents.classes, self.settings.vocabulary)

    @property
    def stand_in(self) -> str | None:
        """A class-agnostic detector's one class. It still names nothing once an export has added others."""
        is_alone = self.settings.kind == "label" and self.settings.vocabulary and self.places == [None]
        return self.contents.classes[0].name if is_alone and self.contents.classes else self.settings.stand_in

    @cached_property
    def given(self) -> np.ndarray:
        """Each region's given label as a place among the run's classes, or NONE."""
        places = [NONE if place is None else place for place in self.places]
        return np.array([*places, NONE])[np.array(self.contents.given, int)]

    @cached_property
    def stored(self) -> np.ndarray:
        """Each region's result, as a row of the index. One whose vectors have been deleted counts as none."""
        stored = self.index.latest(self.contents.keys, self.given if self.settings.hears_given else None)
        if self.settings.features:
            known = evidence_store(self.folder, self.settings).pictures()
            lost = np.array([file.picture not in known for file in self.contents.images], bool)
            stored[lost[self.contents.image_of] & (stored["status"] != FAILED)] = NO_RESULT
        return stored

    @cached_property
    def answered(self) -> np.ndarray:
        return self.stored["file"] != NONE

    @property
    def vectors(self) -> dict[str, np.ndarray]:
        """By feature, (regions, width) in float16, with zeros for a region that has none. It reads all the evidence."""
        keys = [evidence_key(key, self.settings.selection.boxes_only) for key in self.contents.keys]
        store = evidence_store(self.folder, self.settings)
        return store.vectors(self.contents.by_picture, keys, self.settings.features)

    @cached_property
    def name_vectors(self) -> np.ndarray | None:
        """(classes, width): the contrastive vectors times these are logits."""
        file = results_folder(self.folder, self.settings.questions) / NAMES
        return np.load(file) if file.exists() else None

    @cached_property
    def examples(self) -> StoredExamples | None:
        return StoredExamples.read(self.folder, self.settings)

    @cached_property
    def picture_groups(self) -> tuple[np.ndarray, np.ndarray]:
        """A number for each region, and for each example, that is equal where their pictures are copies."""
        files = np.where(self.stored["status"] == FAILED, NONE, self.stored["file"])
        newest = np.full(len(self.contents.images), NONE)
        np.maximum.at(newest, self.contents.image_of, files)
        own = [None if file == NONE else self.index.likeness(file) for file in newest.tolist()]
        likenesses = [*own, *(self.examples.likenesses if self.examples else ())]
        known, groups = np.flatnonzero([item is not None for item in likenesses]), np.arange(len(likenesses))
        groups[known] = known[picture_groups([item for item in likenesses if item is not None])]
        return groups[self.contents.image_of], groups[len(own) :]

    def appearance(self, image: int) -> tuple[tuple[int, int] | None, int | None]:
        """The size and likeness of an image, as far as its results tell them."""
        files = self.stored["file"][self.contents.starts[image] : self.contents.starts[image + 1]]
        at = next((at for at in set(files.tolist()) if at != NONE and self.index.files[at].size_wh), None)
        return (None, None) if at is None else (self.index.files[at].size_wh, self.index.likeness(at))

    def result(self, row: int) -> ImageResult:
        """The stored file that holds a region's result."""
        at = int(self.stored["file"][row])
        with self._lock:
            if at not in self._results:
                self._results[at] = self.index.load(self.index.files[at].name)
            return self._results[at]

    def record(self, row: int) -> RegionRecord | PhraseRecord:
        """A region's stored result, with the id and label that the dataset now gives it."""
        contents, given = self.contents, int(self.given[row])
        now: dict = {"region_id": contents.ids[row], "area": contents.areas[row]}
        if self.settings.kind != "pointing":
            now |= {"given": contents.given_name(row), "given_category": None if given == NONE else given}
        if not self.answered[row]:
            return RegionRecord(**now, status="failed", error="it has no answer yet: run the command again")
        return self.result(row).records[self.stored["place"][row]].model_copy(update=now)

    def photo(self, image: int) -> Photo:
        """One that is missing, or has changed since the snapshot, is refused."""
        file, source = self.contents.images[image], self.source()
        entry = source.entry(file.name)
        content = source.read(entry)
        if file.picture and picture_key(content) != file.picture:
            raise InputError(f"the image {file.name} has changed since the run")
        return load_photo(content, entry.declared_wh)

    def regions(self, image: int) -> dict[int, Region]:
        """By row, the geometry of those regions of an image that the dataset still has."""
        contents, source = self.contents, self.source()
        file = contents.images[image]
        found = all_regions(self.folder, self.settings, source, source.entry(file.name), file.picture)
        by_geometry, by_id = {key: region for key, _, region in found}, {item.id: region for _, item, region in found}
        return {
            row: region
            for row in contents.rows(image)
            if (region := by_geometry.get(key) if (key := contents.geometries[row]) else by_id.get(contents.ids[row]))
        }

    def shape(self, region: Region, photo: Photo) -> Shape:
        return shape_of(region, photo.size_wh, self.settings.selection.boxes_only)
