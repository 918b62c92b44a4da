"""The part of a dataset that a run works on. Opening it needs no model."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from reground.runs.folder import Data, Run, Selection
from reground.runs.records import Fingerprint, ImageHeader
from reground.runs.spec import RunSpec
from reground_core.datasets import Annotation, Dataset, Entry, open_dataset
from reground_core.datasets.builder import key_of
from reground_core.datasets.folders import absolute, confine
from reground_core.datasets.phrases import class_phrases, is_phrase_dataset, open_phrases
from reground_core.errors import InputError
from reground_core.images import Photo, load_photo
from reground_core.regions import Region, resolve
from reground_core.vocabulary import BUILT_IN, CLASS_FILE_SUFFIXES, Vocabulary, load_vocabulary, parse_classes, plain

SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Source:
    spec: RunSpec
    root: Path | None
    dataset: Dataset
    entries: Sequence[Entry]
    """The selected images. Results go by their index here."""
    vocabulary: Vocabulary | None
    pointing: bool

    @property
    def selection(self) -> Selection:
        return Selection(**self.spec.model_dump(include=set(Selection.model_fields)))

    @cached_property
    def data(self) -> Data:
        names = "\0".join(entry.name for entry in self.entries).encode(errors="backslashreplace")
        return Data(
            path=_path(self.spec.dataset, self.root),
            images=self.dataset.images,
            root=self.root,
            format=self.dataset.format,
            annotations_sha256=self.dataset.digest(),
            names_sha256=hashlib.sha256(names).hexdigest(),
        )

    @cached_property
    def _causes(self) -> Counter[str | None]:
        return Counter(self._why_not(item) for entry in self.entries for item in entry.annotations)

    @property
    def total(self) -> int:
        """Regions in the run."""
        return self._causes[None]

    @property
    def left_out(self) -> dict[str, int]:
        return {cause: count for cause, count in self._causes.items() if cause}

    @property
    def problems(self) -> list[str]:
        """The dataset's broken records, one line each, without those of images that were not selected."""
        others = {entry.name for entry in self.dataset.entries} - {entry.name for entry in self.entries}
        return [
            f"{item.image or 'dataset'}{'' if item.region_id is None else f', region {item.region_id}'}: {item.message}"
            for item in self.dataset.problems
            if item.image not in others
        ]

    def annotations(self, index: int) -> list[Annotation]:
        """Those of an image that are in the run."""
        return [item for item in self.entries[index].annotations if not self._why_not(item)]

    def regions(self, index: int, image_wh: tuple[int, int]) -> list[Region]:
        """The geometry of `annotations(index)`, as the models get it."""
        entry = self.entries[index]
        pairs = zip(entry.annotations, entry.regions(), strict=True)
        regions = [region for item, region in pairs if not self._why_not(item)]
        return [_boxed(region, image_wh) for region in regions] if self.spec.boxes_only else regions

    def read(self, index: int) -> tuple[Fingerprint, Photo]:
        entry = self.entries[index]
        if entry.path is None:
            raise InputError("the image file is missing")
        fingerprint, content = Fingerprint.read(confine(entry.path, self.root))
        return fingerprint, load_photo(content, entry.declared_wh)

    def photo(self, result: ImageHeader) -> Photo:
        """The image that a result is about. One that has changed since is refused."""
        result.check(self.entries[result.index].path)
        return self.read(result.index)[1]

    def given(self, item: Annotation) -> tuple[str | None, int | None]:
        """The dataset's own label, and its place among the run's classes."""
        if item.category is None or self.dataset.vocabulary is None:
            return None, None
        return self.dataset.vocabulary[item.category].name, self.places[item.category]

    @cached_property
    def places(self) -> Sequence[int | None]:
        """For each of the dataset's classes, its place among the run's."""
        own = self.dataset.vocabulary.categories if self.dataset.vocabulary else ()
        if self.vocabulary == self.dataset.vocabulary:
            return range(len(own))
        named, said = defaultdict(list), defaultdict(list)
        for index, category in enumerate(self.vocabulary.categories if self.vocabulary else ()):
            named[plain(category.name)].append(index)
            said[category.wordings[0]].append(index)
        found = [named.get(plain(category.name)) or said[category.wordings[0]] for category in own]
        return [places[0] if len(places) == 1 else None for places in found]

    def _why_not(self, item: Annotation) -> str | None:
        if item.area < self.spec.min_area and not self.spec.phrases:
            return "small"
        if self.spec.kind != "evaluate" or self.pointing:
            return None
        return "crowd" if item.crowd else "unlabelled" if item.category is None else None


def open_source(spec: RunSpec, root: Path | None = None) -> Source:
    """With `root`, the paths of `spec` start there, and nothing outside it is read."""
    root = None if root is None else absolute(root)
    dataset, pointing = _open(spec, root)
    if pointing and spec.classes is not None:
        raise InputError("the pointing game takes its phrases from the dataset, and no classes")
    vocabulary = _classes(spec.classes, root) if spec.classes is not None else None
    if spec.kind != "label" and not pointing:
        if dataset.vocabulary is None:
            raise InputError(f"{dataset.path} has no labels to {spec.kind}: name its regions with `reground label`")
        vocabulary = vocabulary or dataset.vocabulary
    source = Source(spec, root, dataset, _select(dataset, spec), vocabulary, pointing)
    if odd := next((entry.name for entry in source.entries if SURROGATE.search(entry.name)), None):
        raise InputError(f"the image name {odd!a} is not UTF-8, so a run cannot store it: rename the file")
    if not source.total:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in source.left_out.items())
        raise InputError(f"the selected images of {dataset.path} have no regions{causes and f' (left out: {causes})'}")
    if spec.kind != "label" and not pointing and all(place is None for place in source.places):
        raise InputError(f"none of the classes is a class of {dataset.path}")
    return source


def reopen(run: Run, dataset: Path | None = None, images: Path | None = None) -> Source:
    """A run's dataset, where it was or where it has moved to. One that has changed since is refused."""
    settings, data = run.settings, run.settings.dataset
    root = None if dataset else data.root
    if images is None and dataset is None and data.images:
        images = absolute(run.folder / data.images)
    path = dataset or absolute(run.folder / data.path)
    spec = RunSpec(kind=settings.kind, dataset=str(path), images=images and str(images), **dict(settings.selection))
    opened, pointing = _open(spec, root)
    source = Source(spec, root, opened, _select(opened, spec), settings.vocabulary, pointing)
    if source.data.annotations_sha256 != data.annotations_sha256:
        raise InputError(f"the annotations in {path} have changed since the run")
    if source.data.names_sha256 != data.names_sha256:
        raise InputError(f"the images in {opened.images} are not those of the run: some were renamed or removed")
    return source


def _path(text: str, root: Path | None) -> Path:
    if "\0" in text:
        raise InputError("a path cannot hold a NUL character")
    return confine(absolute(root / text if root else text), root)


def _open(spec: RunSpec, root: Path | None) -> tuple[Dataset, bool]:
    """The dataset, and whether it is one of phrases."""
    path, images = _path(spec.dataset, root), _path(spec.images, root) if spec.images else None
    if spec.kind == "evaluate" and is_phrase_dataset(path):
        return open_phrases(path, images, split=spec.split, root=root), True
    if spec.split is not None:
        raise InputError("split goes with a phrase dataset: for any other, give the split's own file or folder")
    dataset = open_dataset(path, images, root=root)
    return (class_phrases(dataset, spec.min_area), True) if spec.phrases else (dataset, False)


def _classes(classes: str | list, root: Path | None) -> Vocabulary:
    if root is None:
        return load_vocabulary(classes)
    if isinstance(classes, str) and classes not in BUILT_IN and "," not in classes:
        is_file = classes.lower().endswith(CLASS_FILE_SUFFIXES) or os.path.isfile(_path(classes, root))
        return load_vocabulary(_path(classes, root)) if is_file else parse_classes(classes)
    return parse_classes(classes)


def _select(dataset: Dataset, spec: RunSpec) -> Sequence[Entry]:
    entries = dataset.entries
    if spec.image_ids:
        wanted = set(map(key_of, spec.image_ids))
        ids = {key_of(entry.id) for entry in entries if entry.id is not None}
        # One image's id may be the stem of another, and then it means the id.
        names = [{entry.name, key_of(entry.id), *({PurePosixPath(entry.name).stem} - ids)} for entry in entries]
        if unknown := sorted(wanted.difference(*names)):
            raise InputError(f"{dataset.path} has no image with the id or name {', '.join(unknown[:10])}")
        entries = [entry for entry, own in zip(entries, names, strict=True) if own & wanted]
    return entries[: spec.limit]


def _boxed(region: Region, image_wh: tuple[int, int]) -> Region:
    """The box that was given, or else the mask's own tight box."""
    candidates = Region(box_xyxy=region.box_xyxy, box_xywh=region.box_xywh), region
    for candidate in candidates:
        try:
            return Region(box_xyxy=resolve(candidate, image_wh).box_xyxy)
        except InputError:
            continue
    return region
