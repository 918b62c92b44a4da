"""Finding regions in a photo, and teaching the finder from labelled photos. The dialogue names them afterwards."""

import asyncio
import base64
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence

from reground.dialogue.detector import evidence
from reground.examples import Examples
from reground.examples.photos import LabelledPhoto, usable_shapes
from reground.pipeline import Pipeline
from reground_core.errors import InputError, ModelError
from reground_core.finding import (
    LONGEST_SIDE,
    MOST_PHOTOS,
    FinderService,
    FindRequest,
    Found,
    Search,
    TeachingPhoto,
    TeachRequest,
)
from reground_core.images import Photo
from reground_core.regions import BoxXYXY, Shape
from reground_core.vocabulary import Vocabulary

__all__ = ["Found", "LabelledPhoto", "evidence", "find", "identify", "labelled_photos", "teach"]

MOST_PIXELS = 60_000_000


def labelled_photos(examples: Examples) -> list[LabelledPhoto]:
    """Empty unless a photo is labelled in full, since nothing else shows what is background."""
    return list(examples.photos) if any(photo.complete for photo in examples.photos) else []


async def identify(pipeline: Pipeline, vocabulary: Vocabulary | None, taught: bool, masks: bool = False) -> str:
    return await _finder(pipeline).identify_finder(Search(vocabulary=vocabulary, taught=taught, masks=masks))


async def teach(pipeline: Pipeline, photos: Sequence[LabelledPhoto], folds: int = 1) -> list[bytes]:
    """One lesson from all photos, or one for each fold that never sees that fold. Of many photos, a sample teaches."""
    sample = await asyncio.to_thread(lambda: list(itertools.islice(_sample(photos), MOST_PHOTOS)))
    for fold in range(folds):
        if not any(one.complete and one.objects and (folds == 1 or one.fold != fold) for one in sample):
            raise InputError(
                f"finding needs {'a readable photo' if folds == 1 else 'two different, readable photos'} "
                "with every object labelled"
            )
    return list(map(base64.b64decode, await _finder(pipeline).teach(TeachRequest(photos=sample, folds=folds))))


async def find(
    pipeline: Pipeline,
    photo: Photo,
    vocabulary: Vocabulary | None,
    lesson: bytes | None,
    masks: bool,
    min_score: float = 0,
) -> list[Found]:
    """Best first, down to scores that are still worth a person's look."""
    packed = base64.b64encode(lesson).decode() if lesson else None
    request = FindRequest(photo=photo, vocabulary=vocabulary, lesson=packed, masks=masks, min_score=min_score)
    return await _finder(pipeline).find(request)


def _finder(pipeline: Pipeline) -> FinderService:
    if pipeline.finder is None:
        raise ModelError("this pipeline has no finder")
    return pipeline.finder


def _sample(photos: Sequence[LabelledPhoto]) -> Iterator[TeachingPhoto]:
    """In a fixed random order. Every fold, and the complete and the partly labelled photos, take turns."""
    kinds: dict[tuple[bool, int], list[LabelledPhoto]] = {}
    for labelled in random.Random(0).sample(photos, len(photos)):
        kinds.setdefault((not labelled.complete, labelled.fold), []).append(labelled)
    pixels = 0
    for labelled in filter(None, itertools.chain(*itertools.zip_longest(*(kinds[kind] for kind in sorted(kinds))))):
        try:
            one = _shrunk(labelled)
        except InputError:
            continue
        yield one
        if (pixels := pixels + math.prod(one.photo.size_wh)) >= MOST_PIXELS:
            return


def _shrunk(labelled: LabelledPhoto) -> TeachingPhoto:
    photo, objects = labelled.load()
    rejected = usable_shapes(labelled.rejected(), photo)
    scale = min(1, LONGEST_SIDE / max(photo.size_wh))
    if scale < 1:
        width, height = (max(1, round(side * scale)) for side in photo.size_wh)
        photo = Photo(photo.pixels.resize((width, height), reducing_gap=3))

    def boxes(shapes: Iterable[Shape]) -> list[BoxXYXY]:
        return [
            (int(x1 * scale), int(y1 * scale), math.ceil(x2 * scale), math.ceil(y2 * scale))
            for x1, y1, x2, y2 in (shape.box_xyxy for shape in shapes)
        ]

    return TeachingPhoto(
        photo=photo, objects=boxes(objects), rejected=boxes(rejected), complete=labelled.complete, fold=labelled.fold
    )
