"""A few regions of a run, with pictures of what each model saw."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from reground.reports.study import Study
from reground.runs import ImageResult, PhraseRecord, RegionRecord, Source
from reground.runs.table import Table
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.regions import Shape, resolve
from reground_core.views import View, ViewKind

SIDE = 288
OF_EACH_KIND = 2
IN_A_LIST = 6


@dataclass(frozen=True)
class Example:
    why: str
    image: str
    record: RegionRecord | PhraseRecord
    overview: str
    """A data URL, as are the `views`."""
    views: dict[ViewKind, str]


def examples(study: Study) -> Iterator[Example]:
    table, source = study.table, study.source
    if source is None or not len(table):
        return
    # Of pooled seeds, the first one's rows are those of `study.run`.
    free = table["image"] < study.run.progress().images_done
    # A region that failed after a model had replied has a dialogue worth seeing.
    free &= (table["failed"] == 0) | (table["calls 0"] > 0 if study.run.settings.setup else False)
    for why, rows, count in _kinds(table):
        for row in rows[free[rows]][:count]:
            free[row] = False
            if result := study.run.result(int(table["index"][row])):
                yield _example(why, study, source, result, table.region_ids[row])


def _kinds(table: Table) -> Iterator[tuple[str, np.ndarray, int]]:
    """Rows in a fixed random order, so that the examples are not picked for their looks."""
    shuffled, right = np.random.default_rng(0).permutation(len(table)), table["right"] > 0
    if table.settings.locator:
        yield from ((why, shuffled[fits[shuffled]], IN_A_LIST) for why, fits in (("hit", right), ("miss", ~right)))
        return
    first, verified = table["right 0"] > 0, table["verified"] > 0
    kinds = {"verified": verified, "not verified": ~verified}
    if table.settings.kind == "audit":
        yield "among the likeliest errors", np.argsort(-table["doubt"], kind="stable"), IN_A_LIST
        kinds = {"label confirmed": verified & right}
    elif table.settings.kind == "evaluate":
        kinds = {
            "wrong to right": ~first & right,
            "right to wrong": first & ~right,
            "right at once": first & right,
            "verified but wrong": verified & ~right,
            "stayed wrong": ~first & ~right & ~verified,
        }
    yield from ((why, shuffled[fits[shuffled]], OF_EACH_KIND) for why, fits in kinds.items())


def _example(why: str, study: Study, source: Source, result: ImageResult, region_id: int | str) -> Example:
    photo = source.photo(result)
    place, record = next(pair for pair in enumerate(result.records) if pair[1].region_id == region_id)
    if isinstance(record, PhraseRecord):
        return Example(why, result.image, record, _url(_pointed(photo, record)), {})
    shapes: dict[int, Shape] = {}
    for index, region in enumerate(source.regions(result.index, photo.size_wh)):
        try:
            shapes[index] = resolve(region, photo.size_wh)
        except InputError:
            continue
    marks = tuple(Mark(text=str(index + 1), shape=shape) for index, shape in shapes.items())
    alpha = study.run.settings.setup.method.som_alpha if study.run.settings.setup else 0
    kinds = {
        kind for turn in record.rounds for kind in (turn.agent_view, *(check.view for check in turn.checks)) if kind
    }
    views = {kind: _url(View(photo, kind, shapes[place], marks, alpha).render(SIDE)) for kind in kinds}
    overview = View(photo, "som", marks=(Mark(text=str(place + 1), shape=shapes[place]),), alpha=0.3).render(SIDE)
    return Example(why, result.image, record, _url(overview), views)


def _pointed(photo: Photo, record: PhraseRecord) -> Image.Image:
    picture = View(photo, "photo").render(SIDE)
    draw, scale = ImageDraw.Draw(picture), np.divide(picture.size, photo.size_wh)
    for box_xyxy in record.boxes_xyxy:
        draw.rectangle((np.sort(np.reshape(box_xyxy, (2, 2)), 0) * scale).ravel().tolist(), outline="lime", width=2)
    if record.point_xy:
        draw.circle(np.multiply(record.point_xy, scale).tolist(), 6, "red", "white", 2)
    return picture


def _url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
