"""Reviews, export, calibration and reports."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from reground.calibration import Calibration
from reground.evaluation.calibrate import calibrate
from reground.results import Check, Grounding, RegionResult, Round
from reground.runs import Run
from reground.runs.reviews import Choice
from reground_core.errors import InputError
from tests.fakes import fake_stack
from tests.runs.scenes import CLASSES, DATASET, coco, finished, labels, read, sam, sheet

HERE = Path(__file__).parent


def test_an_audit_changes_only_what_a_person_decided(reground):
    coco(images=1, changes={0: {"category_id": 2}, 1: {"category_id": 3}})
    reground("audit", DATASET, "--out", "run", "--threshold", 0.5)
    reground("export", "run", "--out", "same.json")
    assert read("same.json") == read(DATASET) and not sheet("same.json.changes.csv")

    run = Run.open(Path("run"))
    run.decide("0.png", 0, "red"), run.decide("0.png", 2, "@navy"), run.decide("0.png", 3, "yellow")
    run.state.reviews.decide([Choice(1, "skip")], "ann")
    reground("audit", DATASET, "--out", "run", "--threshold", 0.5)
    reground("export", "run", "--out", "fixed.json")
    assert labels("fixed.json") == ["red", "blue", "@navy", "yellow"]
    changes = [(row["region_id"], row["before"], row["after"], row["by"]) for row in sheet("fixed.json.changes.csv")]
    assert changes == [("0", "green", "red", "person"), ("2", "blue", "'@navy", "person")]

    reground("export", "run", "--out", "lines.jsonl")
    lines = [json.loads(line) for line in Path("lines.jsonl").read_text().splitlines()]
    assert [line["review"]["action"] for line in lines] == ["accept", "skip", "change", "accept"]
    assert lines == list(run.lines())
    for taken in (DATASET, "fixed.json", "lines.jsonl"):
        with pytest.raises(InputError, match="exists already"):
            reground("export", "run", "--out", taken)


def test_verified_answers_are_exported_only_under_a_calibrated_threshold(reground):
    sam()
    reground("label", "masks", "--images", "photos", "--classes", "red,green,blue", "--limit", 1, "--out", "run")
    assert "3 verified answers were not applied" in reground("export", "run", "--out", "careful")
    assert {mask["label"] for mask in read("careful/0.json")} == {"unlabelled"}
    reground("export", "run", "--out", "bold", "--uncalibrated")
    assert [mask["label"] for mask in read("bold/0.json")] == ["red", "green", "blue", "unlabelled"]
    assert read("bold/1.json") == read("masks/1.json")
    assert read("bold/0.json")[0]["label_confidence"] > 0.5

    setup = Run.open(Path("run")).settings.setup
    for threshold, verified in ((0.1, 3), (1, 0)):
        made = Calibration(setup=setup, threshold=threshold, precision=1, coverage=1, regions=99)
        Path("own.json").write_text(made.model_dump_json())
        assert f" {verified} verified" in reground("export", "run", "--out", threshold, "--calibration", "own.json")


def test_a_given_label_among_the_classes_is_replaced_only_on_request(reground):
    coco(images=1, names=[*CLASSES, "thing"], changes={0: {"category_id": 2}, 2: {"category_id": 5}})
    reground("label", DATASET, "--classes", "Red,green,blue", "--threshold", 0.5, "--out", "run")
    assert "1 given labels differ" in reground("export", "run", "--out", "kept.json")
    assert labels("kept.json") == ["green", "green", "blue", "yellow"]
    reground("export", "run", "--out", "named.json", "--replace")
    assert labels("named.json") == CLASSES
    assert [(row["after"], row["by"]) for row in sheet("named.json.changes.csv")] == [
        ("red", "model"),
        ("blue", "model"),
    ]


async def scored(folder, rights, rejected=0):
    """A run whose confidences fall from 1 in steps of 0.001, and then `rejected` answers that the verifier refused."""
    answers = [(right, 1 - place / 1000, 0.9) for place, right in enumerate(rights)] + [(False, 1, 0.1)] * rejected
    first_only = {10 * image + place: {"iscrowd": 1} for image in range(len(answers)) for place in (1, 2, 3)}
    pipeline = fake_stack()

    async def ground(photo, *_, **__):
        right, confidence, yes = answers[photo.pixels.getpixel((0, 0))[0]]
        named = {"label": CLASSES[not right], "category": int(not right)}
        rounds = [Round(round=0, **named, checks=[Check(**named, yes=yes)])]
        region = RegionResult(status="unsure", confidence=confidence, rounds=rounds, **named)
        return Grounding(regions=[region], calibrated=False)

    pipeline.ground = ground
    return await finished(folder / "run", coco(folder / "data", len(answers), changes=first_only), stack=pipeline)


async def test_calibration_by_hand(tmp_path):
    run = await scored(tmp_path, [True] * 45 + [False] * 15, rejected=40)
    found = calibrate([run, run], 0.9)
    assert (found.known, found.verified) == (100, 50)
    assert (found.calibration.threshold, found.calibration.precision) == pytest.approx((0.951, 0.9))
    assert found.calibration.coverage == 0.5
    # Clopper and Pearson give 0.7819 for 45 of 50, 0.9213 for 45 of 45, and 0.8847 for 45 of 46.
    assert found.interval[0] == pytest.approx(0.7819, abs=1e-4)
    assert calibrate([run], 0.9, cautious=True).verified == 45
    for arguments, cause in (((0.95, True), "best lower bound is 92.1%"), ((0.99,), "takes 100"), ((95,), "fraction")):
        with pytest.raises(InputError, match=cause):
            calibrate([run], *arguments)


def test_a_calibration_serves_later_runs_of_its_own_method(reground):
    coco(images=13)
    reground("label", DATASET, "--classes", ",".join(CLASSES), "--out", "unreviewed")
    with pytest.raises(InputError, match="there are 0"):
        reground("calibrate", "unreviewed")
    reground("evaluate", DATASET, "--out", "known")
    assert "cannot rule out" in reground("calibrate", "known")
    with pytest.raises(InputError, match="is not a calibration"):
        reground("calibrate", "known", "--out", DATASET)
    later = ("label", DATASET, "--classes", ",".join(CLASSES), "--limit", 1, "--calibration", "known/calibration.json")
    reground(*later, "--out", "later")
    settings = Run.open(Path("later")).settings
    assert settings.calibrated and settings.threshold == read("known/calibration.json")["threshold"]
    with pytest.raises(InputError, match="another fast"):
        reground(*later, "--fast", "--out", "fast")


def test_a_report_stands_alone_needs_no_model_and_keeps_text_as_text(reground, fake_vlm):
    coco(names=[*CLASSES[:3], "<b>yellow"], changes={0: {"category_id": 4}})
    fake_vlm.mistakes = {"green": "blue"}
    reground("evaluate", DATASET, "--out", "<i>")
    reground("evaluate", DATASET, "--out", "som", "--method", "paper-som")
    reground("audit", DATASET, "--out", "audit")
    reground("label", DATASET, "--out", "free")
    fake_vlm.prompts = []
    assert "difference: accuracy" in reground("report", "<i>", "som", "audit", "free", "--out", "all.html")
    page = Path("all.html").read_text()
    assert not fake_vlm.prompts
    assert page.count("<svg") == 3 and "Wrong to right" in page and "agent: som" in page
    assert "&lt;b&gt;yellow" in page and "<b>yellow<" not in page and "<i>" not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}

    Path("data").rename("moved")
    assert "No pictures for som" in reground("report", "som")
    reground("report", "som", "--dataset", "moved/annotations.json")
    assert "<img" in Path("som/report.html").read_text()
    shutil.rmtree("som/results")
    assert "is not finished" in reground("report", "som", "--dataset", "moved/annotations.json")


@pytest.mark.parametrize("guide", ["name-your-sam-masks", "find-wrong-labels"])
def test_the_commands_of_a_guide(reground, guide):
    """In place of `review`, which serves a page, every suggestion is accepted."""
    sam(images=21)
    coco("pets", changes={0: {"category_id": 2}})
    Path("classes.txt").write_text("\n".join(CLASSES))
    for line in re.findall(r"^reground (.*)", (HERE.parents[1] / f"docs/guides/{guide}.md").read_text(), re.MULTILINE):
        command = shlex.split(line, comments=True)
        if command[0] == "review":
            assert "Usage" in reground(*command, "--help")
            run = Run.open(command[1])
            for line in run.lines():
                run.decide(line["image"], line["region_id"], line["label"])
        else:
            reground(*command)
    if guide == "find-wrong-labels":
        assert labels("fixed.json") == CLASSES * 3
    else:
        assert [mask["label"] for mask in read("named/20.json")] == CLASSES
