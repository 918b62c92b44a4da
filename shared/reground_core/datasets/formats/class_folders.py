"""A folder for each class, as image classifiers take it. The whole image is the region."""

import os
from dataclasses import replace
from pathlib import Path

from reground_core.datasets.base import Dataset, Part, Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import Changes
from reground_core.datasets.folders import LABEL_FOLDERS, SPLIT_NAME, SPLITS, split_in, split_of, walk
from reground_core.datasets.layout import Layout, Rewritten
from reground_core.datasets.lookup import ImageFolder
from reground_core.datasets.raw import RawImage, RawRegion
from reground_core.errors import InputError
from reground_core.images import SUFFIXES, read_header

NOT_CLASSES = (*LABEL_FOLDERS, "images", "jpegimages")
LABEL_SUFFIXES = (".txt", ".xml", ".json")


def find(path: Path, root: Path | None, least: int) -> list[Part]:
    """The folder, or its splits, if its images lie in at least so many sub-folders and have no label files."""
    places = set()
    for folder, names in walk(path, root):
        stems = [os.path.splitext(name) for name in names]
        if images := {stem for stem, suffix in stems if suffix.lower() in SUFFIXES}:
            if any(stem in images and suffix in LABEL_SUFFIXES for stem, suffix in stems):
                return []
            places.add(folder.relative_to(path).parts)
    tops = {place[0] for place in places if place}
    if tops and all(map(SPLIT_NAME.fullmatch, tops)):
        places = {place for place in places if len(place) > 1}
        classes = {place[1] for place in places}
        splits = sorted({place[0] for place in places}, key=lambda name: SPLITS.index(str(split_in(name))))
        parts = [Part("folders", path / name, split_in(name)) for name in splits]
    else:
        classes, parts = tops, [Part("folders", path, split_of(path.parts[-1:]))]
    return parts if len(classes) >= least and not any(name.lower() in NOT_CLASSES for name in classes) else []


def read(builder: Builder) -> None:
    builder.images = ImageFolder(builder.path, builder.root)
    for name in builder.images.names:
        image, (label, inside, _) = builder.path / name, name.partition("/")
        try:
            if not inside:
                raise InputError("the image is in no class's folder")
            raw = RawImage([RawRegion(None, label, (0, 0, *read_header(image).upright_wh))], name, fractions=True)
        except InputError as error:
            builder.problems.append(Problem(str(error), name))
            continue
        builder.add(raw, image, raw.geometry, image)


def arrange(dataset: Dataset, changes: Changes) -> Layout:
    """The images are the labels: one with a new label moves, and a removed one stays behind."""
    layout = Layout(parts=[replace(part, path=dataset.place(part.path)) for part in dataset.parts])
    taken = {str(dataset.place(file)).lower() for _, file in dataset.labelled()}
    for entry, file in dataset.labelled():
        [item] = entry.annotations
        place, change = dataset.place(file), changes.get(entry, item)
        if change and change.differs:
            if change.name.startswith(".") or set(change.name) & set("/\\:\0"):
                raise InputError(f"a folder cannot be named {change.name!r}")
            place = layout.parts[entry.part].path / change.name / file.name
            while str(place).lower() in taken:
                place = place.with_stem(f"{place.stem}_")
            taken.add(str(place).lower())
        if (entry.name, item.id) in changes.removed:
            changes.skipped.add(entry.name)
        else:
            layout.files[file], layout.images[place] = place, file
    return layout


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    return iter(())
