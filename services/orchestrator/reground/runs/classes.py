"""The classes of a run, and how the dataset's own classes stand among them."""

import os
from collections import defaultdict
from pathlib import Path

from reground.runs.source import Address, under
from reground.runs.spec import RunSpec
from reground_core.errors import InputError
from reground_core.vocabulary import BUILT_IN, CLASS_FILE_SUFFIXES, Vocabulary, load_vocabulary, parse_classes, plain


def choose_classes(spec: RunSpec, address: Address, own: Vocabulary | None) -> Vocabulary | None:
    """`own` are the dataset's. A choice that cannot work is refused."""
    if address.kind == "pointing":
        if spec.classes is not None or spec.examples:
            raise InputError("the pointing game takes its phrases from the dataset, and no classes or examples")
        return None
    vocabulary = _given(spec.classes, address.root) if spec.classes is not None else None
    if address.kind == "label":
        return vocabulary
    if own is None:
        raise InputError(f"{address.path} has no labels to {spec.kind}: name its regions with `reground label`")
    if vocabulary and all(place is None for place in class_places(own, vocabulary)):
        raise InputError(f"none of the classes is a class of {address.path}")
    return vocabulary or own


def class_places(own: Vocabulary | None, vocabulary: Vocabulary | None) -> list[int | None]:
    """For each of the dataset's classes, its place among the run's."""
    categories = own.categories if own else ()
    if own and vocabulary and own.key == vocabulary.key:
        return list(range(len(categories)))
    named, said = defaultdict(list), defaultdict(list)
    for index, category in enumerate(vocabulary.categories if vocabulary else ()):
        named[plain(category.name)].append(index)
        said[category.wordings[0]].append(index)
    found = [named.get(plain(category.name)) or said[category.wordings[0]] for category in categories]
    return [places[0] if len(places) == 1 else None for places in found]


def _given(classes: str | list | dict, root: Path | None) -> Vocabulary:
    if root is None:
        return load_vocabulary(classes)
    if isinstance(classes, str) and classes not in BUILT_IN and "," not in classes:
        is_file = classes.lower().endswith(CLASS_FILE_SUFFIXES) or os.path.isfile(under(classes, root))
        return load_vocabulary(under(classes, root)) if is_file else parse_classes(classes)
    return parse_classes(classes)
