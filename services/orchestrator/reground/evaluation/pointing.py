"""The pointing game on one image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from reground.pipeline import Pipeline
from reground.runs.records import Agreement, PhraseRecord
from reground_core import limits
from reground_core.datasets import Annotation
from reground_core.datasets.base import Corners
from reground_core.images import Photo
from reground_core.protocols import Location

MAP_SIDE = 32
FLAT = 1e-6


def is_hit(point_xy: tuple[float, float], boxes_xyxy: Sequence[Corners]) -> bool:
    x, y = point_xy
    return any(x1 < x < x2 and y1 < y < y2 for x1, y1, x2, y2 in boxes_xyxy)


def agreements(maps: Sequence[Sequence[Sequence[float]]], items: Sequence[Annotation]) -> tuple[Agreement, Agreement]:
    """Of equivalent phrases, and of different things. A flat map correlates with nothing.

    A wording counts once for each thing, and is never paired with itself: that would measure nothing.
    """
    keys = [
        (f"#{item.id}" if item.entity is None else item.entity, " ".join((item.phrase or "").lower().split()))
        for item in items
    ]
    distinct = dict(zip(keys, maps, strict=True))
    if len(distinct) < 2:
        return Agreement(), Agreement()
    size, smooth = (MAP_SIDE, MAP_SIDE), Image.Resampling.BILINEAR
    rows = np.array(
        [Image.fromarray(np.nan_to_num(np.array(heat, np.float32))).resize(size, smooth) for heat in distinct.values()],
        float,
    )
    rows = rows.reshape(len(distinct), -1)
    rows -= rows.mean(1, keepdims=True)
    rows[rows.std(1) < FLAT] = 0
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(FLAT)
    first, second = np.triu_indices(len(rows), 1)
    things, texts = (np.array(column) for column in zip(*distinct, strict=True))
    correlations, same, worded = (
        (rows @ rows.T)[first, second],
        things[first] == things[second],
        texts[first] != texts[second],
    )
    equivalent, different = correlations[same], correlations[~same & worded]
    return (
        Agreement(total=equivalent.sum(), pairs=len(equivalent)),
        Agreement(total=different.sum(), pairs=len(different)),
    )


async def play(
    pipeline: Pipeline, photo: Photo, items: Sequence[Annotation]
) -> tuple[list[PhraseRecord], Agreement, Agreement]:
    """The model gets the phrases and never their boxes."""
    playable = [item for item in items if not _flaw(item)]
    texts = list(dict.fromkeys(str(item.phrase) for item in playable))
    found: dict[str | None, Location] = {}
    for start in range(0, len(texts), limits.REGIONS):
        batch = texts[start : start + limits.REGIONS]
        found.update(zip(batch, await pipeline.locate(photo, batch), strict=True))
    centre_xy = photo.size_wh[0] / 2, photo.size_wh[1] / 2
    records = [record(item, _flaw(item)) for item in items]
    for turn in records:
        turn.centre_hit = is_hit(centre_xy, turn.boxes_xyxy)
        if not turn.error:
            place = found[turn.label]
            turn.point_xy, turn.box_xyxy, turn.present = place.point_xy, place.box_xyxy, place.present
            turn.hit = is_hit(place.point_xy, turn.boxes_xyxy)
    return records, *agreements([found[item.phrase].heat_map for item in playable], playable)


def record(item: Annotation, error: str | None) -> PhraseRecord:
    return PhraseRecord(
        region_id=item.id,
        area=item.area,
        label=item.phrase or "",
        entity=item.entity,
        status="failed" if error else "located",
        boxes_xyxy=item.boxes_xyxy,
        error=error,
    )


def _flaw(item: Annotation) -> str | None:
    if not 0 < len(item.phrase or "") <= limits.PHRASE_CHARACTERS:
        return f"a phrase has 1 to {limits.PHRASE_CHARACTERS} characters"
    return None if item.boxes_xyxy else "the phrase has no usable box"
