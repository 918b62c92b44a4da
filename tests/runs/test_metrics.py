from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as reference

from reground.evaluation.bootstrap import Bootstrap
from reground.evaluation.metrics import compare, measure, precision_curve
from reground.evaluation.pointing import agreements, is_hit
from reground.evaluation.table import Table
from reground.results import Check, Round
from reground.runs.records import ImageResult, RegionRecord
from reground.runs.settings import RunSettings
from reground_core.datasets import Annotation
from reground_core.methods import Options
from reground_core.usage import Usage
from reground_core.vocabulary import Vocabulary
from tests.datasets.samples import put
from tests.fakes import BOXES, stripes
from tests.runs.scenes import DATASET, coco, read

STORED = RunSettings(**read(Path(__file__).parent / "format1/run/run.json") | {"format": 2})


def region(id, truth, answers, yeses=(), confidence=0.5, area=2000, status="unsure"):
    rounds = [
        Round(round=number, label=str(answer), category=answer, usage=Usage(calls=2, input_tokens=10, output_tokens=1))
        for number, answer in enumerate(answers)
    ]
    for turn, yes in zip(rounds, yeses, strict=False):
        turn.checks = [Check(label=turn.label, category=turn.category, yes=yes)]
    final = {"label": str(answers[-1]), "category": answers[-1], "status": status} if answers else {"status": "failed"}
    return RegionRecord(
        region_id=id, area=area, given=str(truth), given_category=truth, rounds=rounds, confidence=confidence, **final
    )


def table(images, feedback="verifier"):
    method = Options(method="paper", feedback=feedback, rounds=2).resolve()
    vocabulary = Vocabulary.of({"name": str(number), "thing": number < 2} for number in range(5))
    changes = {"kind": "evaluate", "setup": STORED.setup.model_copy(update={"method": method})}
    settings = STORED.model_copy(update=changes | {"vocabulary": vocabulary})
    results = [ImageResult(index=index, image=str(index), regions=regions) for index, regions in enumerate(images)]
    return Table.of(settings, results)


def summary_of(*arguments, **options):
    made = table(*arguments, **options)
    return {"regions": len(made), "failed": made.statuses["failed"], **made.counts} | measure(made)


def test_values_worked_out_by_hand():
    images = [
        [region(1, 0, [0], [0.9], 0.95, 100, "verified"), region(2, 0, [1, 0], [0.2, 0.8], 0.85, status="verified")],
        [region(1, 1, [1, 2], [0.1, 0.7], 0.82, status="verified"), region(2, 0, [], confidence=0)],
        [region(1, 2, [1, 1, 2], [0.3, None, 0.4], 0.4, 10_000)],
    ]
    summary = summary_of(images)
    expected = {
        "regions": 5,
        "failed": 1,
        "accuracy": 3 / 5,
        "macro_accuracy": (2 / 3 + 0 + 1) / 3,
        "gain": 1 / 5,
        "wrong_to_right": 2,
        "right_to_wrong": 1,
        "verified_share": 3 / 5,
        "verified_precision": 2 / 3,
        "calibration_error": (0.05 + abs(1 - 0.85 - 0.82) + 0 + 0.6) / 5,
        "calls": 16,
        "input_tokens": 80,
        "output_tokens": 8,
        "unparsed_verdicts": 1,
    }
    assert {name: summary[name] for name in expected} == approx(expected)
    assert summary["accuracy_by_round"] == approx([2 / 5, 2 / 5, 3 / 5])
    assert summary["calls_per_region_by_round"] == approx([8 / 5, 14 / 5, 16 / 5])
    # Of 8 verdicts: 2 true yeses, 1 false yes, 2 false noes, 3 true noes.
    assert [summary["feedback"][name] for name in ("f1", "precision", "recall", "accuracy")] == approx(
        [4 / 7, 2 / 3, 2 / 4, 5 / 8]
    )
    assert summary["feedback_round_0"]["f1"] == approx(2 / 3)
    assert [part["accuracy"] for part in summary["by_size"].values()] == approx([1, 1 / 3, 1])
    assert [part["accuracy"] for part in summary["by_thing"].values()] == approx([1 / 2, 1])
    assert [point["precision"] for point in summary["precision_by_coverage"]] == approx([1, 1, 2 / 3, 3 / 4, 3 / 5])
    assert summary["confusions"] == [{"given": "1", "answer": "2", "regions": 1}]


def test_intrinsic_feedback_says_yes_by_leaving_the_answer():
    answers = [[0, 0, 0], [0, 1, 1], [1, 1, 1], [1, 0, 0], [0, 0, 1]]
    scores = summary_of([[region(id, 0, own) for id, own in enumerate(answers)]], "intrinsic")["feedback_round_0"]
    assert [scores[name] for name in ("verdicts", "precision", "recall", "accuracy")] == approx(
        [5, 2 / 3, 2 / 3, 3 / 5]
    )


@pytest.mark.parametrize("seed", range(3))
def test_against_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truths, yeses = random.integers(0, 4, 300), random.random(300).round(2)
    answers = np.where(random.random(300) < 0.5, truths, random.integers(0, 4, 300))
    regions = [region(id, int(truths[id]), [int(answers[id])], [yeses[id]], yeses[id]) for id in range(300)]
    summary, right = summary_of([regions[start::37] for start in range(37)]), truths == answers
    assert summary["accuracy"] == approx(reference.accuracy_score(truths, answers))
    assert summary["macro_accuracy"] == approx(reference.balanced_accuracy_score(truths, answers))
    by_class = [row["accuracy"] for row in sorted(summary["by_class"], key=lambda row: row["name"])]
    assert by_class == approx(reference.recall_score(truths, answers, average=None))
    for name in ("f1", "precision", "recall", "accuracy"):
        assert summary["feedback"][name] == approx(getattr(reference, f"{name}_score")(right, yeses > 0.5))
    precisions, _, thresholds = reference.precision_recall_curve(right, yeses)
    own, kept, hits = precision_curve(yeses, right)
    assert own[::-1] == approx(thresholds) and (hits / kept)[::-1] == approx(precisions[:-1])


@pytest.mark.parametrize("images", [400, 10_000])
def test_intervals_go_by_images(images):
    """Ten copies of each image's region are no more evidence than one."""
    right = np.arange(images) % 2
    low, high = Bootstrap(np.arange(images).repeat(10)).share(right.repeat(10)).interval
    assert (high - low) / 2 == approx(1.96 * 0.5 / images**0.5, rel=0.12)


def test_one_image_and_none_have_no_interval():
    assert summary_of([[region(1, 0, [0]), region(2, 0, [1])]])["accuracy_interval"] is None
    assert summary_of([])["accuracy"] is None


def test_no_error_in_a_few_images_is_no_certainty():
    summary = summary_of([[region(1, 0, [0]), region(2, 1, [0])], [region(1, 0, [0]), region(2, 1, [0])]])
    low, high = (row["accuracy_interval"] for row in summary["by_class"])
    assert (*low, *high) == approx((0.025**0.5, 1, 0, 1 - 0.025**0.5))


def test_a_paired_interval_sees_a_small_steady_gain():
    before = table([[region(id, 0, [int(id >= image % 9)]) for id in range(10)] for image in range(20)])
    after = table([[region(id, 0, [int(id > image % 9)]) for id in range(10)] for image in range(15)])
    paired = compare(before, after)
    assert paired["regions"] == 150
    assert paired["accuracy"] == approx(0.1) and paired["accuracy_interval"] == approx([0.1, 0.1])


def test_a_hit_is_strictly_inside_any_box():
    boxes = [(0, 0, 10, 10), (20, 20, 30, 30)]
    assert [is_hit(point, boxes) for point in ((5, 5), (25, 25), (10, 5), (15, 15))] == [True, True, False, False]


def test_self_consistency_rewards_neither_flat_maps_nor_repeated_words():
    items = [Annotation(id, 1, phrase=text, entity=text[0]) for id, text in enumerate(("a1", "a2", "A2", "b1"))]
    items[2] = replace(items[2], entity="a")
    left, right, flat = [[1, 0]], [[0, 1]], [[0.3, 0.3]]
    same, other = agreements([left, left, left, right], items)
    assert (same.total, same.pairs, other.total, other.pairs) == approx((1, 1, -2, 2))
    assert [part.total for part in agreements([flat] * 4, items)] == [0, 0]


def test_the_pointing_game_on_phrases(reground):
    put(Path("data/a.png"), stripes())
    turns = [("red", "red"), ("a red bar", "red"), ("green", "blue"), ("x" * 600, "yellow")]
    lines = (
        f'{{"image": "a.png", "phrase": "{text}", "boxes_xyxy": [{BOXES[colour]}], "entity": "{colour}"}}\n'
        for text, colour in turns
    )
    put(Path("data/phrases.jsonl"), "".join(lines))
    reground("evaluate", "data", "--out", "run")
    summary = read("run/summary.json")
    assert [summary[name] for name in ("regions", "failed", "accuracy", "centre_accuracy")] == [4, 1, 0.5, 0]
    assert summary["equivalent_correlation"] == approx(1) and summary["self_consistency"] > 1
    reground("report", "run", "run")
    page = Path("run/report.html").read_text()
    assert "difference: self-consistency" in page and "difference: correlation of equivalent phrases" in page
    with pytest.raises(Exception, match=r"locate_layers \(was None, now 3"):
        reground("evaluate", "data", "--out", "run", "--locate-layers", "3")


def test_the_pointing_game_on_class_names(reground):
    coco(changes={1: {"bbox": [50, 0, 60, 80]}, 2: {"area": 3}})
    reground("evaluate", DATASET, "--phrases", "--min-area", 10, "--out", "run")
    summary = read("run/summary.json")
    assert (summary["regions"], summary["accuracy"], summary["centre_accuracy"]) == (11, 1, 1 / 11)
