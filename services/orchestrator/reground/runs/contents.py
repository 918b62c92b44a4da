"""`contents.json`: the dataset's images and regions as they were last seen, in columns. A region is a row.

A region's key comes from its image's content and its geometry, so it outlives renaming, reordering and renumbering.
"""

import hashlib
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from reground.runs.folder import stamp
from reground.runs.geometry import NOWHERE, bounds
from reground.runs.settings import short_hash
from reground.runs.source import Address, Source
from reground_core.datasets import Entry
from reground_core.datasets.base import Corners
from reground_core.errors import InputError
from reground_core.vocabulary import Vocabulary

CONTENTS = "contents.json"
NONE = -1
HASHING_THREADS = 4


def picture_key(content: bytes) -> str:
    """The start of the file's SHA-256."""
    return hashlib.sha256(content).hexdigest()[:16]


class ImageFile(NamedTuple):
    name: str
    regions: int
    picture: str = ""
    """Of the file's content, or of what it last held if it is `missing`; empty if it has never been read."""
    stamp: tuple[int, int] | None = None
    missing: bool = False


class Contents(BaseModel):
    images: list[ImageFile] = []
    ids: list[int | str] = []
    keys: list[str] = []
    geometries: list[str] = Field([], description="Empty for a region whose geometry could not be read")
    areas: list[float] = []
    corners: list[float] = Field([], description="x1, y1, x2 and y2 of each region in turn")
    given: list[int] = Field([], description="The dataset's label as a place in `classes`, or -1")
    scores: dict[int, float] = Field({}, description="By row, the finder's score for each region that it added")
    better: dict[int, Corners] = Field({}, description="By row, a better box for one that fits its object badly")
    found_basis: str = Field("", description="Of the finder, and of the pictures that it had searched")
    unsearched: list[str] = Field([], description="The images that the finder failed on, with the cause")
    classes: Vocabulary | None = Field(None, description="The dataset's own")
    format: str = ""
    annotations_sha256: str = ""
    left_out: dict[str, int] = Field({}, description="The dataset's regions that are not in the run, by cause")
    problems: list[str] = []
    watched: list[str] = Field([], description="The files and folders that were read")
    signature: str = Field("", description="Of the address, and of the size and time of all that is watched")

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each image's first row, and then the number of rows."""
        return np.cumsum([0, *(image.regions for image in self.images)])

    @cached_property
    def image_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.images)), np.diff(self.starts))

    @cached_property
    def boxes_xyxy(self) -> np.ndarray:
        return np.reshape(self.corners, (-1, 4))

    @cached_property
    def found_scores(self) -> np.ndarray:
        """NaN for the dataset's own regions."""
        scores = np.full(len(self), np.nan)
        scores[list(self.scores)] = list(self.scores.values())
        return scores

    @cached_property
    def is_found(self) -> np.ndarray:
        return ~np.isnan(self.found_scores)

    @cached_property
    def by_name(self) -> dict[str, int]:
        return {image.name: index for index, image in enumerate(self.images)}

    @cached_property
    def by_picture(self) -> dict[str, list[int]]:
        copies = defaultdict(list)
        for index, image in enumerate(self.images):
            copies[image.picture].append(index)
        return dict(copies)

    @property
    def basis(self) -> str:
        """It changes whenever the rows may have."""
        return self.signature + self.found_basis

    def rows(self, image: int) -> range:
        return range(self.starts[image], self.starts[image + 1])

    def find(self, image: str, region_id: int | str) -> int:
        rows = self.rows(self.by_name[image]) if image in self.by_name else ()
        if (row := next((row for row in rows if str(self.ids[row]) == str(region_id)), None)) is None:
            raise InputError(f"the run has no region {region_id!r} in {image!r}")
        return row

    def given_name(self, row: int) -> str | None:
        return self.classes[self.given[row]].name if self.classes and self.given[row] != NONE else None

    def is_current(self, address: Address) -> bool:
        """Whether the dataset is untouched. No file is opened to tell."""
        return self.signature == _signature(address, [stamp(path) for path in self.watched])

    def lost_to(self, later: Contents) -> int:
        """How many of these regions the later contents lack."""
        return (Counter(self.keys) - Counter(later.keys)).total()


def read_contents(source: Source, earlier: Contents | None = None) -> Contents:
    """Only an image that has been touched since `earlier` is read."""
    dataset, earlier = source.dataset, earlier or Contents()
    watched = _watched(source)
    stamps, now_ns = [stamp(path) for path in watched], time.time_ns()
    # A file that was written while the dataset was being read may have been read as it was before.
    stamps = [(-1, now_ns) if own and source.opened_ns < own[1] <= now_ns else own for own in stamps]
    contents = Contents(
        classes=dataset.vocabulary,
        format=dataset.format,
        annotations_sha256=dataset.digest(),
        watched=watched,
        signature=_signature(source.address, stamps),
    )

    def seen(entry: Entry) -> ImageFile:
        before = earlier.images[earlier.by_name[entry.name]] if entry.name in earlier.by_name else ImageFile("", 0)
        now = stamp(entry.path) if entry.path else None
        file = ImageFile(entry.name, len(source.annotations(entry)), before.picture, now)
        if not (file.regions or source.address.searches(dataset.format)):
            return ImageFile(entry.name, 0)
        if file.stamp and file.stamp == before.stamp and file.picture and not before.missing:
            return file
        try:
            return file._replace(picture=picture_key(source.read(entry)))
        except InputError:
            return file._replace(missing=True)

    chunks = [source.entries[start : start + 64] for start in range(0, len(source.entries), 64)]
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        contents.images = [file for files in pool.map(lambda chunk: list(map(seen, chunk)), chunks) for file in files]
    for entry, file in zip(source.entries, contents.images, strict=True):
        try:
            regions = [(geometry, item, bounds(region)) for geometry, item, region in source.regions(entry)]
        except InputError:
            regions = [("", item, NOWHERE) for item in source.annotations(entry)]
        for geometry, item, box_xyxy in regions:
            contents.ids.append(item.id)
            contents.keys.append(short_hash(file.picture or entry.name, geometry or item.id))
            contents.geometries.append(geometry)
            contents.areas.append(item.area)
            contents.corners += box_xyxy
            contents.given.append(NONE if item.category is None else item.category)
    contents.left_out, contents.problems = source.left_out, source.problems
    _keep_keys(contents, earlier)
    return contents


def _keep_keys(contents: Contents, earlier: Contents) -> None:
    """A region keeps the key that it had. This matters to a migrated run, whose keys were made without geometry."""
    if not earlier.ids:
        return
    same_files = contents.annotations_sha256 == earlier.annotations_sha256
    for index, file in enumerate(contents.images):
        copies = earlier.by_picture.get(file.picture, ()) if file.picture else ()
        namesake = earlier.by_name.get(file.name)
        if namesake is not None and not earlier.images[namesake].picture:
            # A migrated image that failed whole has no picture. Its regions keep their failures until they are retried.
            copies = copies if any(earlier.geometries[row] for row in earlier.rows(namesake)) else [namesake]
        if not copies:
            continue
        before = earlier.rows(namesake if namesake in copies else copies[0])
        known = {earlier.geometries[row]: earlier.keys[row] for row in before if earlier.geometries[row]}
        unknown = np.array([row for row in before if not earlier.geometries[row]], int)
        by_id = {earlier.ids[row]: earlier.keys[row] for row in unknown} if same_files and namesake in copies else {}
        for row in contents.rows(index):
            key = known.get(contents.geometries[row]) or by_id.get(contents.ids[row])
            if key is None and len(unknown):
                # A stored box was rounded outward.
                near = unknown[abs(earlier.boxes_xyxy[unknown] - contents.boxes_xyxy[row]).max(1) < 1]
                alike = [other for other in near if earlier.areas[other] == contents.areas[row]]
                key = earlier.keys[alike[0]] if len(alike) == 1 else None
            contents.keys[row] = key or contents.keys[row]


def _watched(source: Source) -> list[str]:
    """Folders are watched for the files that they may gain."""
    dataset = source.dataset
    files = [*dataset.files, *(entry.path for entry in source.entries if entry.path)]
    return [str(path).encode(errors="backslashreplace").decode() for path in (*files, *dataset.folders)]


def _signature(address: Address, stamps: list[tuple[int, int] | None]) -> str:
    return short_hash(ascii(address), stamps)
