"""A few regions of a run, with pictures of what each model saw."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from reground.evaluation.answer_table import table_rows
from reground.evaluation.reports.study import Study
from reground.evaluation.table import NONE, Table
from reground.runs.records import PhraseRecord, RegionRecord
from reground.runs.suspicion import SUSPECT
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.regions import Shape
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
    suggested: str | None = None
    decision: str | None = None


def examples(study: Study) -> Iterator[Example]:
    table, snapshot = study.table, study.state.snapshot
    if not study.pictures or not len(table):
        return
    # Of pooled seeds, the first one's rows are those of `study.run`.
    rows_in_run = table_rows(snapshot)
    free = np.arange(len(table)) < len(rows_in_run)
    # A region that failed after a model had replied has a dialogue worth seeing.
    free &= (table["failed"] == 0) | (table["calls 0"] > 0 if study.run.settings.setup else False)
    for why, rows, count in _kinds(table):
        for row in rows[free[rows]][:count]:
            free[row] = False
            # A picture that has gone takes nothing from the figures.
            with suppress(InputError):
                suggested = table.names[at] if len(table["answer"]) and (at := table["answer"][row]) != NONE else None
                yield _example(why, study, int(rows_in_run[row]), suggested)


def _kinds(table: Table) -> Iterator[tuple[str, np.ndarray, int]]:
    """Rows in a fixed random order, so that the examples are not picked for their looks."""
    shuffled, right = np.random.default_rng(0).permutation(len(table)), table["right"] > 0
    if table.settings.kind == "pointing":
        yield from ((why, shuffled[fits[shuffled]], IN_A_LIST) for why, fits in (("hit", right), ("miss", ~right)))
        return
    verified = table["verified"] > 0
    kinds = {"verified": verified, "not verified": ~verified}
    if table.settings.kind == "audit":
        likeliest = np.argsort(-table["doubt"], kind="stable")
        suspect = (table["doubt"] > SUSPECT) & ~table["decided"]
        yield "among the likeliest errors", likeliest[suspect[likeliest]], IN_A_LIST
        kinds = {"label confirmed": right & ~table["decided"]}
    elif table.settings.kind == "evaluate":
        first = table["right 0"] > 0
        kinds = {
            "wrong to right": ~first & right,
            "right to wrong": first & ~right,
            "right at once": first & right,
            "verified but wrong": verified & ~right,
            "stayed wrong": ~first & ~right & ~verified,
        }
    yield from ((why, shuffled[fits[shuffled]], OF_EACH_KIND) for why, fits in kinds.items())


def _example(why: str, study: Study, row: int, suggested: str | None) -> Example:
    snapshot = study.state.snapshot
    image, record = int(snapshot.contents.image_of[row]), study.state.answers.record(row)
    photo, name, first = snapshot.photo(image), snapshot.contents.images[image].name, snapshot.contents.starts[image]
    if isinstance(record, PhraseRecord):
        return Example(why, name, record, _url(_pointed(photo, record)), {})
    shapes: dict[int, Shape] = {}
    for other, region in snapshot.regions(image).items():
        with suppress(InputError):
            shapes[other - first] = snapshot.shape(region, photo)
    if (place := row - first) not in shapes:
        raise InputError("the region has left the dataset")
    marks = tuple(Mark(text=str(index + 1), shape=shape) for index, shape in shapes.items())
    alpha = study.run.settings.setup.method.som_alpha if study.run.settings.setup else 0
    kinds = {
        kind for turn in record.rounds for kind in (turn.agent_view, *(check.view for check in turn.checks)) if kind
    }
    views = {kind: _url(View(photo, kind, shapes[place], marks, alpha).render(SIDE)) for kind in kinds}
    overview = View(photo, "som", marks=(Mark(text=str(place + 1), shape=shapes[place]),), alpha=0).render(SIDE)
    review = study.state.reviews.describe(row) or {}
    decision = "not an object" if review.get("action") == "remove" else review.get("label")
    return Example(why, name, record, _url(overview), views, suggested, decision)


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
