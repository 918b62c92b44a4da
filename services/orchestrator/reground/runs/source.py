"""The part of a dataset that a run works on, opened. It needs no model."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from reground.runs.geometry import geometry_key
from reground.runs.settings import RunKind
from reground.runs.spec import RunSpec, Selection
from reground_core.datasets import Annotation, Dataset, Entry, NoDatasetError, open_dataset
from reground_core.datasets.builder import key_of
from reground_core.datasets.folders import absolute, confine
from reground_core.datasets.phrases import class_phrases, is_phrase_dataset, open_phrases
from reground_core.errors import InputError
from reground_core.images import read_bytes
from reground_core.regions import Region

PHOTOS = "photos"
SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Address:
    """All that is needed to open a source."""

    kind: RunKind
    path: Path
    images: Path | None
    root: Path | None
    selection: Selection

    @classmethod
    def of(cls, spec: RunSpec, root: Path | None = None) -> Self:
        """With `root`, the paths of `spec` start there, and nothing outside it is read."""
        root = None if root is None else absolute(root)
        path, images = under(spec.dataset, root), under(spec.images, root) if spec.images else None
        if spec.find and spec.kind == "evaluate":
            return cls("finding", path, images, root, spec.selection)
        pointing = spec.phrases or (spec.kind == "evaluate" and is_phrase_dataset(path))
        return cls("pointing" if pointing else spec.kind, path, images, root, spec.selection)

    def searches(self, format: str) -> bool:
        """Whether the finder looks for regions in a dataset of this format."""
        return self.selection.find or self.selection.missing or format == PHOTOS


@dataclass(frozen=True)
class Source:
    address: Address
    dataset: Dataset
    entries: Sequence[Entry]
    """The selected images."""
    opened_ns: int

    @classmethod
    def open(cls, address: Address) -> Self:
        opened_ns, dataset = time.time_ns(), _open(address)
        entries = _select(dataset, address.selection)
        if odd := next((entry.name for entry in entries if SURROGATE.search(entry.name)), None):
            raise InputError(f"the image name {odd!a} is not UTF-8, so a run cannot store it: rename the file")
        return cls(address, dataset, entries, opened_ns)

    @cached_property
    def _causes(self) -> Counter[str | None]:
        if self.address.kind == "finding":
            return Counter()
        causes = Counter(self._why_not(item) for entry in self.entries for item in entry.annotations)
        if len(self.entries) < len(self.dataset.entries) and self.address.kind != "pointing":
            causes["in images that were not selected"] = sum(
                len(entry.annotations) for entry in self.dataset.entries if entry.name not in self._by_name
            )
        return causes

    @property
    def total(self) -> int:
        """Regions in the run."""
        return self._causes[None]

    @property
    def left_out(self) -> dict[str, int]:
        return {cause: count for cause, count in self._causes.items() if cause and count}

    @property
    def problems(self) -> list[str]:
        """The dataset's broken records, one line each, without those of images that were not selected."""
        others = {entry.name for entry in self.dataset.entries} - self._by_name.keys()
        lines = (
            f"{item.image or 'dataset'}{'' if item.region_id is None else f', region {item.region_id}'}: {item.message}"
            for item in self.dataset.problems
            if item.image not in others
        )
        return [line.encode(errors="backslashreplace").decode() for line in lines]

    def entry(self, name: str) -> Entry:
        if name not in self._by_name:
            raise InputError(f"the image {name} has left the dataset")
        return self._by_name[name]

    def annotations(self, entry: Entry) -> list[Annotation]:
        """Those of an image that are in the run."""
        return [item for item in entry.annotations if not self._why_not(item)]

    def regions(self, entry: Entry) -> list[tuple[str, Annotation, Region]]:
        """The same, each with the key of its geometry and that geometry. It may raise `InputError`."""
        pairs = zip(entry.annotations, entry.regions(), strict=True) if entry.annotations else ()
        return [
            (geometry_key(item, region, entry.declared_wh), item, region)
            for item, region in pairs
            if not self._why_not(item)
        ]

    def read(self, entry: Entry) -> bytes:
        if entry.path is None:
            raise InputError("the image file is missing")
        return read_bytes(confine(entry.path, self.address.root))

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.entries}

    def _why_not(self, item: Annotation) -> str | None:
        selection = self.address.selection
        if self.address.kind == "finding":
            return "truth"
        if item.area < selection.min_area and not selection.phrases:
            return "small"
        if self.address.kind != "evaluate":
            return None
        return "crowd" if item.crowd else "unlabelled" if item.category is None else None


def under(text: str, root: Path | None) -> Path:
    if "\0" in text:
        raise InputError("a path cannot hold a NUL character")
    return confine(absolute(root / text if root else text), root)


def _open(address: Address) -> Dataset:
    selection = address.selection
    if address.kind == "pointing" and not selection.phrases:
        return open_phrases(address.path, address.images, split=selection.split, root=address.root)
    format = PHOTOS if selection.find and address.kind == "label" else None
    try:
        dataset = open_dataset(address.path, address.images, root=address.root, split=selection.split, format=format)
    except NoDatasetError as error:
        if address.kind != "label" or address.images:
            raise
        try:
            return open_dataset(address.path, root=address.root, format=PHOTOS)
        except InputError:
            raise error from None
    return class_phrases(dataset, selection.min_area) if selection.phrases else dataset


def _select(dataset: Dataset, selection: Selection) -> Sequence[Entry]:
    entries = dataset.entries
    if selection.image_ids:
        wanted = set(map(key_of, selection.image_ids))
        ids = {key_of(entry.id) for entry in entries if entry.id is not None}
        # One image's id may be the stem of another, and then it means the id.
        names = [{entry.name, key_of(entry.id), *({PurePosixPath(entry.name).stem} - ids)} for entry in entries]
        if unknown := sorted(wanted.difference(*names)):
            raise InputError(f"{dataset.path} has no image with the id or name {', '.join(unknown[:10])}")
        entries = [entry for entry, own in zip(entries, names, strict=True) if own & wanted]
    return entries[: selection.limit]
