"""The parts of a dataset, each read by itself, as one dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reground_core.datasets.base import Annotation, Dataset, Entry, Part, Problem
from reground_core.datasets.builder import Unique
from reground_core.datasets.folders import common
from reground_core.vocabulary import Category, Vocabulary, plain


def merge(datasets: Sequence[Dataset], path: Path, images: Path | None) -> Dataset:
    """Classes are matched by name, and images are named by their place under the folder that holds them all."""
    images = images or common(dataset.images for dataset in datasets if dataset.images)
    classes: dict[tuple[str, str | None], tuple[int, Category]] = {}
    entries: list[Entry] = []
    parts: list[Part] = []
    problems: list[Problem] = []
    unique, seen = Unique(), set()
    for dataset in datasets:
        [part] = dataset.parts
        indices = [
            classes.setdefault((plain(category.name), category.description), (len(classes), category))[0]
            for category in (dataset.vocabulary.categories if dataset.vocabulary else ())
        ]
        reordered = indices != list(range(len(indices)))
        start = "".join(f"{name}/" for name in (part.images or images).relative_to(images).parts)
        names = {}
        for entry in dataset.entries:
            # An image that a data.yaml puts in two splits is one image.
            if not part.settings or (entry.file or entry.path) not in seen:
                seen.add(entry.file or entry.path)
                names[entry.name] = unique(start + entry.name)
                annotations = _reindexed(entry.annotations, indices) if reordered else entry.annotations
                entries.append(replace(entry, name=names[entry.name], annotations=annotations, part=len(parts)))
        problems += [
            replace(item, image=item.image and names.get(item.image, start + item.image)) for item in dataset.problems
        ]
        parts.append(replace(part, class_keys={indices[index]: key for index, key in part.class_keys.items()}))
    folder = common(dataset.folder for dataset in datasets if dataset.folder)
    return Dataset(
        datasets[0].format,
        path,
        entries,
        Vocabulary.of(category for _, category in classes.values()) if classes else None,
        list(dict.fromkeys(file for dataset in datasets for file in dataset.files)),
        list(dict.fromkeys(problems)),
        images,
        path if folder.is_relative_to(path) else folder,
        parts,
        list(dict.fromkeys(folder for dataset in datasets for folder in dataset.folders)),
    )


def _reindexed(annotations: Sequence[Annotation], indices: list[int]) -> list[Annotation]:
    return [item if item.category is None else replace(item, category=indices[item.category]) for item in annotations]
