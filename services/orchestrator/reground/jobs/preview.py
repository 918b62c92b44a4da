"""What a job would work on, and whether it can work at all. No model is needed to tell."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reground.evaluation.scope import LISTED, gaps, scope
from reground.jobs.places import Located, data_folder, locate
from reground.jobs.status import Preview
from reground.runs import Run, RunSpec
from reground.runs.classes import choose_classes, class_places
from reground.runs.folder import is_run
from reground.runs.following import check_source, choose_method
from reground.runs.source import Address, Source, under
from reground_core.datasets import open_dataset
from reground_core.errors import InputError
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary

LISTED_CLASSES = 200


def preview(spec: RunSpec, settings: Settings) -> Preview:
    """A `refusal` starts with the field at fault. What could be learnt before it is given all the same."""
    seen = Preview()
    try:
        _look(spec, settings, seen)
    except InputError as error:
        seen.refusal = without_roots(str(error), settings)
    return seen


def without_roots(text: str, settings: Settings) -> str:
    """With paths as the user gives them."""
    text = text.replace(os.path.join(os.path.abspath(settings.runs_dir), "uploads", ""), "upload:")
    if settings.data_dir is None or (root := os.path.abspath(settings.data_dir)) == os.path.dirname(root):
        return text
    return text.replace(os.path.join(root, ""), "").replace(f"{root} ", "the data folder ")


def _look(spec: RunSpec, settings: Settings, seen: Preview) -> None:
    for name in ("dataset", "images", "examples"):
        with _blaming(name):
            for path in spec.examples if name == "examples" else filter(None, [getattr(spec, name)]):
                _check_exists(path, settings)
    located = Located.of(spec, settings)
    spec, source = located.spec, _open(located)
    dataset, own = source.dataset, source.dataset.vocabulary
    given = Counter(item.category for entry in source.entries for item in source.annotations(entry))
    classes = Counter({own[place].name: count for place, count in given.items() if own and place is not None})
    seen.format, seen.images, seen.regions = dataset.format, len(source.entries), source.total
    seen.splits = Counter(entry.split for entry in dataset.entries if entry.split)
    seen.class_count, seen.classes = len(classes), dict(classes.most_common(LISTED_CLASSES))
    seen.problem_count, seen.problems = len(source.problems), source.problems[:LISTED]

    if source.total and not any(entry.path for entry in source.entries if source.annotations(entry)):
        first = source.entries[0].name
        raise InputError(
            f"images: the folder {dataset.images or dataset.path} holds none of the images, such as {first!r}"
        )
    with _blaming("classes" if own or spec.kind == "label" else "kind"):
        vocabulary = choose_classes(spec, source.address, own)
    with _blaming("dataset"):
        check_source(spec, source)
    with _blaming("method"):
        choose_method(spec, settings, dataset.format, own)
    with _blaming("examples"):
        for path in spec.examples:
            place = under(path, located.examples_root)
            # A run's files name other files, and an upload's are anybody's.
            if is_run(place) and located.examples_root != data_folder(settings):
                raise InputError("an uploaded run cannot serve as examples: upload its export")
            _check_examples(place, located.examples_root, vocabulary)

    seen.run_classes = vocabulary.summary if vocabulary and spec.classes is not None else None
    places = class_places(own, vocabulary) if own and vocabulary else []
    unlisted = Counter({own[at].name: given[at] for at, place in enumerate(places) if own and place is None})
    seen.caveats = list(gaps(spec.kind, scope(spec.limit, source.left_out, source.problems, +unlisted)))


def _check_exists(path: str, settings: Settings) -> None:
    root, rest = locate(path, settings)
    if not os.path.exists(under(rest, root)):
        raise InputError(f"there is no file or folder {path}")


def _open(located: Located) -> Source:
    try:
        return Source.open(Address.of(located.spec, located.root))
    except InputError as error:
        signs = {
            "images": ("--images", "image folder"),
            "split": ("--split", "splits are"),
            "image_ids": ("id or name",),
        }
        name = next((name for name, own in signs.items() if any(sign in str(error) for sign in own)), "dataset")
        raise InputError(f"{name}: {error}") from None


def _check_examples(path: Path, root: Path, vocabulary: Vocabulary | None) -> None:
    if is_run(path):
        if not (Run(path, root=root).state.reviews.labels >= 0).any():
            raise InputError(f"the run {path} has no decisions to learn from")
    elif (own := open_dataset(path, root=root).vocabulary) is None:
        raise InputError(f"{path} has no labels to learn from")
    elif vocabulary and all(place is None for place in class_places(own, vocabulary)):
        raise InputError(f"none of the classes of {path} is among the job's")


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{field}: {error}") from None
