"""Reviews, export, calibration and reports."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from reground.calibration import Calibration
from reground.results import Check, Round
from reground.runs import ImageResult, RegionRecord, Reviews, Run
from reground.runs.calibrate import calibrate
from reground.runs.reviews import key
from reground_core.errors import InputError
from tests.datasets.samples import put
from tests.runs.scenes import CLASSES, DATASET, coco, finished, read, sam, sheet

HERE = Path(__file__).parent


def labels(path):
    document = read(path)
    names = {category["id"]: category["name"] for category in document["categories"]}
    return [names[annotation["category_id"]] for annotation in document["annotations"]]


async def test_decisions_are_shared_undone_and_survive_a_torn_line(tmp_path):
    run = await finished(tmp_path / "run", coco(tmp_path / "data"), "audit")
    mine, theirs, (first, second, *_) = Reviews(run), Reviews(run), run.result(0).regions
    mine.accept("0.png", first)
    with (run.folder / "reviews.jsonl").open("a") as file:
        file.write('{"image": "0.p')
    assert len(theirs.decisions()) == 1
    theirs.skip("0.png", second)
    theirs.change("0.png", first, "blue")
    assert mine.decisions()[key("0.png", 0)].category == 2
    assert mine.undo().label == "blue"
    assert [(made.action, made.label) for _, made in sorted(Reviews(run).decisions().items())] == [
        ("accept", "red"),
        ("skip", None),
    ]
    assert [mine.undo().action, theirs.undo().action, mine.undo()] == ["skip", "accept", None]
    for wrong in (9, -1, " "):
        with pytest.raises(InputError):
            mine.change("0.png", first, wrong)


def test_an_audit_changes_only_what_a_person_decided(reground):
    coco(images=1, changes={0: {"category_id": 2}, 1: {"category_id": 3}})
    reground("audit", DATASET, "--out", "run", "--threshold", 0.5)
    reground("export", "run", "--out", "same.json")
    assert read("same.json") == read(DATASET) and not sheet("same.json.changes.csv")

    run = Run.open(Path("run"))
    red, green, blue, yellow = run.result(0).regions
    reviews = Reviews(run)
    reviews.accept("0.png", red), reviews.skip("0.png", green), reviews.change("0.png", blue, "@navy")
    reviews.accept("0.png", yellow)
    reground("audit", DATASET, "--out", "run", "--threshold", 0.5)
    reground("export", "run", "--out", "fixed.json")
    assert labels("fixed.json") == ["red", "blue", "@navy", "yellow"]
    changes = [(row["region_id"], row["before"], row["after"], row["by"]) for row in sheet("fixed.json.changes.csv")]
    assert changes == [("0", "green", "red", "person"), ("2", "blue", "'@navy", "person")]

    reground("export", "run", "--out", "lines.jsonl")
    lines = [json.loads(line) for line in Path("lines.jsonl").read_text().splitlines()]
    assert [line.pop("review")["action"] for line in lines] == ["accept", "skip", "change", "accept"]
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
    assert [mask["label"] for mask in read("bold/1.json")] == ["unlabelled"] * 4
    assert read("bold/0.json")[0]["label_confidence"] > 0.5

    setup = Run.open(Path("run")).settings.setup
    for threshold, verified in ((0.1, 3), (1, 0)):
        made = Calibration(setup=setup, threshold=threshold, precision=1, coverage=1, regions=99)
        Path("own.json").write_text(made.model_dump_json())
        assert f" {verified} verified" in reground("export", "run", "--out", threshold, "--calibration", "own.json")


def test_an_unsure_answer_leaves_the_given_label(reground):
    coco(images=1, changes={0: {"category_id": 2}})
    reground("label", DATASET, "--classes", "Red,green,blue", "--threshold", 0.5, "--out", "run")
    reground("export", "run", "--out", "named.json")
    assert labels("named.json") == CLASSES
    assert [(row["after"], row["by"]) for row in sheet("named.json.changes.csv")] == [("red", "model")]
    assert all(region.approved == (region.status == "verified") for region in Run.open(Path("run")).result(0).regions)


def scored(folder, rights, rejected=0):
    """A run whose confidences fall from 1 in steps of 0.001, and then `rejected` answers that the verifier refused."""
    settings = Run.open(HERE / "format1/run").settings
    run = Run.create_or_resume(
        folder, settings.model_copy(update={"kind": "evaluate", "images": len(rights) + rejected})
    )
    for index, right in enumerate([*rights, *[False] * rejected]):
        check = Check(label="red", category=0, yes=0.9 if index < len(rights) else 0.1)
        answer = {"label": "red", "category": 0, "rounds": [Round(round=0, label="red", category=0, checks=[check])]}
        confidence = 1 - index / 1000 if index < len(rights) else 1
        region = RegionRecord(
            region_id=1, area=1, status="unsure", confidence=confidence, given_category=int(not right), **answer
        )
        run.store(ImageResult(index=index, image=str(index), regions=[region]))
    return run


def test_calibration_by_hand(tmp_path):
    run = scored(tmp_path, [True] * 45 + [False] * 15, rejected=40)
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
    later = ("label", DATASET, "--limit", 1, "--calibration", "known/calibration.json")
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


def test_a_run_of_format_1_still_opens(reground):
    shutil.copytree(HERE / "format1", ".", dirs_exist_ok=True)
    reground("report", "run")
    reground("export", "run", "--out", "named.json", "--calibration", "calibration.json")
    assert labels("named.json") == ["red", "navy", "blue", "yellow"]
    put(Path("run/run.json"), read("run/run.json") | {"format": 2})
    with pytest.raises(InputError, match="format 2"):
        reground("report", "run")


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
            reviews = Reviews(run := Run.open(Path(command[1])))
            for result in run.results():
                for region in result.regions:
                    reviews.accept(result.image, region)
        else:
            reground(*command)
    if guide == "find-wrong-labels":
        assert labels("fixed.json") == CLASSES * 3
    else:
        assert [mask["label"] for mask in read("named/20.json")] == CLASSES
