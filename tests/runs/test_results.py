"""Calibration, summaries and reports."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from reground.evaluation.calibrate import calibrate
from reground.evaluation.reports.page import render_page
from reground.evaluation.reports.study import study
from reground.evaluation.summary import summarise
from reground.results import Alternative, Check, Grounding, RegionResult, Round
from reground.runs import Run
from reground.runs.index import Index
from reground_core.errors import InputError
from tests.fakes import fake_stack
from tests.runs.scenes import CLASSES, DATASET, coco, editing, finished, labels, read, sam, sheet

HERE = Path(__file__).parent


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


def test_only_a_run_that_was_reviewed_whole_is_a_fair_sample(reground):
    coco(images=30)
    reground("label", DATASET, "--classes", ",".join(CLASSES), "--out", "run")
    run = Run.open("run")
    lines = list(run.lines())
    for line in lines[:80]:
        run.decide(line["image"], line["region_id"], line["label"])
    with pytest.raises(InputError, match="80 decisions in a partly reviewed run are no fair sample"):
        calibrate([run], 0.9)
    for line in lines[80:-2]:
        run.decide(line["image"], line["region_id"], line["label"])
    run.remove(lines[-2]["image"], lines[-2]["region_id"])
    # The answer that is no object, and the one that is still open, count as wrong.
    assert calibrate([run], 0.9).calibration.precision == pytest.approx(118 / 120)


async def test_a_rejected_label_neither_agrees_nor_is_suggested(tmp_path, monkeypatch):
    monkeypatch.setattr("reground.runs.answers.can_learn", lambda _: False)
    pipeline = fake_stack()

    async def ground(photo, regions, *_, **__):
        kept = [{"label": name, "category": place} for place, name in enumerate(CLASSES)]
        other = [Alternative(**kept[3], confidence=0.05)]
        return Grounding(
            regions=[
                RegionResult(**kept[0], status="no_match", confidence=0.1, doubt=0.9, alternatives=other),
                RegionResult(**kept[1], status="no_match", confidence=0.2, doubt=0.8),
                *(RegionResult(**own, status="unsure", confidence=0.9, doubt=0.1) for own in kept[2:]),
            ],
            calibrated=False,
        )

    pipeline.ground = ground
    run = await finished(tmp_path / "run", coco(tmp_path / "data", 1), "audit", pipeline)
    assert (run.summary["agreement"], run.summary["suspects"]) == (0.5, 2)
    assert [row["suggested"] for row in sheet(tmp_path / "run/suspects.csv")] == ["yellow", "", "blue", "yellow"]
    assert render_page(study([run.folder])).count("Among the likeliest errors") == 2


def test_what_a_run_leaves_out_is_in_its_summary_and_report(reground, monkeypatch):
    coco(images=10, changes={1: {"bbox": "none"}, 12: {"image_id": 99}})
    audit = ("audit", DATASET, "--classes", "red,green,blue", "--limit", 8, "--out", "run")
    reground(*audit)
    Run.open("run").decide("7.png", 70, "blue")
    with editing() as document:
        document["annotations"] = [item for item in document["annotations"] if item["id"] != 70]
    said = reground(*audit)
    reground("report", "run", "--no-pictures")
    for text in (said, Path("run/report.html").read_text()):
        assert "Limited to the first 8 images. Left out: 8 regions in other images." in text
        assert "Not checked: 8 regions with a label outside the class list: yellow (8)." in text
        assert "could not be read is dropped" in text and "Kept but not applied: 1 decision." in text
    state = Run.open("run").state
    monkeypatch.setattr(Index, "load", lambda *_: pytest.fail("a summary read a result file"))
    assert summarise(state)["unlisted_labels"] == {"yellow": 8}


def test_an_out_replaces_only_what_reground_wrote(reground):
    coco(images=13)
    reground("evaluate", DATASET, "--out", "run")
    for command, name in (("report", "index.html"), ("calibrate", "settings.json")):
        Path(name).write_text('{"threshold": "<title>Reground: my own notes</title>"}')
        with pytest.raises(InputError, match="choose another --out"):
            reground(command, "run", "--out", name)
        assert "my own notes" in Path(name).read_text()
        for _ in range(2):
            reground(command, "run", "--out", f"new-{name}")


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
