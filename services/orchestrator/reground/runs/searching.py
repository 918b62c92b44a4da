"""Teaching a run's finder, and searching one picture with it."""

import asyncio
from functools import partial
from pathlib import Path

from reground import finding
from reground.examples import Examples
from reground.pipeline import Pipeline
from reground.runs.found import FoundRegion, Search, fold_of, found_store
from reground.runs.settings import Finding, RunSettings, short_hash
from reground.runs.snapshot import Snapshot
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.images import Photo
from reground_core.regions import Shape

FOLDS = 4


async def choose_finder(
    settings: RunSettings, labelled_images: int, examples: Examples | None, pipeline: Pipeline
) -> Finding:
    """An audit learns from its own dataset, out of fold, and anew only when that has grown fourfold."""
    folds = FOLDS if settings.kind == "audit" else 1 if examples and finding.labelled_photos(examples) else 0
    if settings.kind == "audit" and labelled_images < FOLDS:
        raise InputError(f"missing objects are learnt from the dataset, which needs {FOLDS} labelled images or more")
    identity = await finding.identify(pipeline, settings.vocabulary, taught=folds > 0, masks=_wants_masks(settings))
    teacher = labelled_images.bit_length() // 2 if settings.kind == "audit" else folds and settings.examples_key
    return Finding(key=short_hash(identity, teacher), model=identity, folds=folds)


async def teach_finder(snapshot: Snapshot, examples: Examples | None, pipeline: Pipeline) -> None:
    settings, store = snapshot.settings, found_store(snapshot.folder, snapshot.settings)
    folds = settings.finding.folds if settings.finding else 0
    if all(store.lesson_file(fold).exists() for fold in range(folds)):
        return
    if settings.kind == "audit":
        contents = snapshot.contents
        labelled = sorted({int(image) for image in contents.image_of[~contents.is_found]})
        photos = [
            finding.LabelledPhoto(partial(_labelled, snapshot, image), fold_of(contents.images[image].picture, folds))
            for image in labelled
            if not contents.images[image].missing
        ]
    else:
        photos = finding.labelled_photos(examples) if examples else []
    store.folder.mkdir(parents=True, exist_ok=True)
    for fold, lesson in enumerate(await finding.teach(pipeline, photos, folds)):
        write_atomically(store.lesson_file(fold), lesson)


async def search(folder: Path, settings: RunSettings, pipeline: Pipeline, photo: Photo, picture: str) -> None:
    assert settings.finding
    store = found_store(folder, settings)
    lesson = await asyncio.to_thread(store.lesson, picture, settings.finding.folds)
    found = await finding.find(pipeline, photo, settings.vocabulary, lesson, masks=_wants_masks(settings))
    regions = [
        FoundRegion(
            region=item.region(photo.size_wh),
            area=item.shape.area,
            score=round(item.score, 4),
            said=finding.evidence(item).said,
        )
        for item in found
    ]
    await asyncio.to_thread(store.add, picture, Search(regions=regions))


def _wants_masks(settings: RunSettings) -> bool:
    return settings.kind == "label" and not settings.selection.boxes_only


def _labelled(snapshot: Snapshot, image: int) -> tuple[Photo, list[Shape]]:
    photo, shapes = snapshot.photo(image), []
    for row, region in snapshot.regions(image).items():
        try:
            shapes += [] if snapshot.contents.is_found[row] else [snapshot.shape(region, photo)]
        except InputError:
            continue
    return photo, shapes
