"""What finding came to: its precision and recall in an evaluation, and an audit's lists of missing and bad boxes."""

import io
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np

from reground.evaluation.bootstrap import Bootstrap
from reground.runs.duplicates import duplicates
from reground.runs.found import SURE
from reground.runs.geometry import bounds
from reground.runs.reviews import REMOVED
from reground.runs.run import RunState
from reground.runs.spreadsheets import to_csv
from reground_core.errors import InputError

RESAMPLES = 200


def finding_figures(state: RunState) -> dict[str, Any]:
    snapshot, contents = state.snapshot, state.snapshot.contents
    figures: dict[str, Any] = {"searched": sum(not file.missing for file in contents.images) - len(contents.unsearched)}
    figures["found"] = int((contents.found_scores > SURE).sum())
    if snapshot.settings.kind == "audit":
        figures |= {"loose": len(contents.better), "duplicates": len(duplicates(contents))}
    # A report has its other figures even without the dataset.
    with suppress(InputError):
        figures |= _measured(state) if snapshot.settings.kind == "finding" else {}
    return figures


def _measured(state: RunState) -> dict[str, Any]:
    """At an overlap of 0.5, with the right class. Precision and recall are of the regions that score over 0.5."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    snapshot, answers, contents = state.snapshot, state.answers, state.snapshot.contents
    source, classes = snapshot.source(), len(snapshot.settings.vocabulary or ())

    def record(image: int, category: int, box_xyxy: Any, **more: Any) -> dict[str, Any]:
        x1, y1, x2, y2 = map(float, box_xyxy)
        box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        return {"image_id": image, "category_id": category, **box, **more}

    def coco(records: list[dict[str, Any]]) -> Any:
        made = COCO()
        made.dataset = {
            "images": [{"id": image} for image in range(len(contents.images))],
            "categories": [{"id": place} for place in range(classes)],
            "annotations": [item | {"id": id} for id, item in enumerate(records, 1)],
        }
        made.createIndex()
        return made

    truths = [
        record(
            image, place, bounds(region), iscrowd=int(item.crowd or item.area < snapshot.settings.selection.min_area)
        )
        for image, entry in enumerate(source.entry(file.name) for file in contents.images)
        for item, region in zip(entry.annotations, entry.regions() if entry.annotations else (), strict=True)
        if item.category is not None and (place := snapshot.places[item.category]) is not None
    ]
    guesses = [
        record(int(contents.image_of[row]), int(label), contents.boxes_xyxy[row], score=score * answers.confidence[row])
        for row, score in contents.scores.items()
        if 0 <= (label := answers.label[row]) < classes
    ]
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(coco(truths), coco(guesses), "bbox")
        evaluation.params.iouThrs, evaluation.params.maxDets = np.array([0.5]), [100]
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, np.inf]], ["all"]
        evaluation.evaluate()
        return _figures(evaluation, len(contents.images), classes)


def _figures(evaluation: Any, images: int, classes: int) -> dict[str, Any]:
    matches = np.array(evaluation.evalImgs, object).reshape(classes, images)

    def average_precision(sample: np.ndarray) -> float:
        evaluation.evalImgs = matches[:, sample].ravel().tolist()
        evaluation.accumulate()
        precisions = evaluation.eval["precision"]
        return float(precisions[precisions >= 0].mean()) if (precisions >= 0).any() else 0.0

    truths, sure, hits = np.zeros((3, images))
    for match in filter(None, matches.flat):
        counted = (np.array(match["dtScores"]) > SURE) & ~match["dtIgnore"][0].astype(bool)
        truths[match["image_id"]] += (np.array(match["gtIgnore"]) == 0).sum()
        sure[match["image_id"]] += counted.sum()
        hits[match["image_id"]] += (counted & (match["dtMatches"][0] > 0)).sum()
    samples: Any = np.random.default_rng(0).integers(images, size=(RESAMPLES, images)) if images > 1 else []
    spread = list(map(average_precision, samples))
    figures: dict[str, Any] = {
        "objects": int(truths.sum()),
        "ap50": average_precision(np.arange(images)),
        "ap50_interval": np.percentile(spread, [2.5, 97.5]).tolist() if spread else None,
    }
    for name, among in (("precision", sure), ("recall", truths)):
        estimate = Bootstrap(np.arange(images)).ratio(hits, among)
        figures |= {name: estimate.value, f"{name}_interval": estimate.interval}
    return figures


def missing_csv(state: RunState) -> str:
    """Likeliest first. A region that a person has called no object is left out."""
    contents, answers, classes = state.snapshot.contents, state.answers, state.reviews.classes
    rows = [row for row in contents.scores if state.reviews.labels[row] != REMOVED]
    scores = np.where(np.isnan(answers.doubt), contents.found_scores, answers.doubt).round(4)
    return to_csv(
        ("image", "x1", "y1", "x2", "y2", "suggested", "score"),
        (
            (
                contents.images[contents.image_of[row]].name,
                *contents.boxes_xyxy[row].tolist(),
                classes[answers.label[row]].name if answers.label[row] >= 0 else "",
                scores[row],
            )
            for row in sorted(rows, key=lambda row: -scores[row])
        ),
    )


def boxes_csv(state: RunState) -> str:
    """A duplicate names the region that it repeats, and a loose box has a better one."""
    contents = state.snapshot.contents
    rows: list[tuple] = [
        (row, "duplicate", contents.ids[first], *[""] * 4) for row, first in duplicates(contents).items()
    ]
    rows += [(row, "loose", "", *box_xyxy) for row, box_xyxy in contents.better.items()]
    named = ((contents.images[contents.image_of[row]].name, contents.ids[row], *rest) for row, *rest in rows)
    return to_csv(("image", "region_id", "fault", "same_as", "x1", "y1", "x2", "y2"), named)
