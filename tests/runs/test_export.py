"""What an export writes, and what it leaves alone."""

import json
from pathlib import Path

import pytest

from reground.calibration import Calibration
from reground.runs import Run
from reground.runs.reviews import Choice
from reground_core.datasets import open_dataset
from reground_core.errors import InputError
from tests.runs.scenes import CLASSES, DATASET, coco, labels, read, sam, sheet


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
    assert "--uncalibrated to apply 3 of them" in reground("export", "run", "--out", "careful")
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


def named(folder):
    dataset = open_dataset(folder)
    return {
        Path(entry.name).name: [dataset.vocabulary[item.category].name for item in entry.annotations]
        for entry in dataset.entries
    }


def test_a_class_that_a_decision_added_protects_given_labels_too(reground):
    coco(images=2, names=["red", "crimson", "blue", "yellow"], changes={0: {"category_id": 2}, 10: {"category_id": 2}})
    reground("label", DATASET, "--classes", "red,blue,yellow", "--threshold", 0.5, "--out", "run")
    run = Run.open("run")
    run.decide("0.png", 1, "Crimson")
    run.export("fixed.json")
    assert labels("fixed.json") == labels(DATASET)


def test_not_an_object_is_removed_and_listed(reground):
    coco(images=1)
    reground("label", DATASET, "--classes", ",".join(CLASSES), "--threshold", 0.1, "--out", "run")
    Run.open("run").remove("0.png", 1)
    assert "1 removed as not an object" in reground("export", "run", "--out", "fixed.json")
    assert labels("fixed.json") == ["red", "blue", "yellow"]
    [row] = sheet("fixed.json.changes.csv")
    assert (row["region_id"], row["before"], row["after"], row["change"]) == ("1", "green", "", "removed")


@pytest.mark.parametrize("source", ["masks", "detector"])
def test_the_user_chooses_for_unnamed_regions(reground, source):
    """A detector's one class names nothing, as no label does."""
    sam()
    coco("detector", 2, ["object"], {10 * image + place: {"category_id": 1} for image in (0, 1) for place in range(4)})
    images = ("--images", "photos") if source == "masks" else ()
    reground("label", source, *images, "--classes", ",".join(CLASSES), "--out", "run")
    run = Run.open("run")
    for line, name in zip(list(run.lines())[:7], CLASSES * 2, strict=False):
        run.decide(line["image"], line["region_id"], name)
    with pytest.raises(InputError, match=r"still unnamed: 1 region\..*--unnamed"):
        reground("export", "run", "--format", "yolo", "--out", "refused")
    assert not list(Path().glob("*refused*"))

    stand_in = "unlabelled" if source == "masks" else "object"
    expected = {"class": {"1.png": [*CLASSES[:3], stand_in]}, "drop": {"1.png": CLASSES[:3]}, "skip-images": {}}
    for fate, second in expected.items():
        assert "Still unnamed: 1 region" in reground(
            "export", "run", "--format", "yolo", "--unnamed", fate, "--out", fate
        )
        assert named(fate) == {"0.png": CLASSES} | second
    assert [row["change"] for row in sheet("skip-images.changes.csv")] == ["renamed"] * 4 + ["image left out"]
    assert sheet("drop.changes.csv")[-1]["change"] == "removed"


def test_regions_outside_the_run_are_unnamed_only_in_a_conversion(reground):
    sam()
    reground("label", "masks", "--images", "photos", "--classes", ",".join(CLASSES), "--limit", 1, "--out", "run")
    run = Run.open("run")
    assert run.export("own", unnamed="drop").unnamed == 4 and read("own/1.json") == read("masks/1.json")
    assert run.export("all.json", format="coco", unnamed="class").unnamed == 8


def test_proved_answers_are_exported_with_no_other_step(reground):
    coco(
        images=100,
        names=["thing"],
        changes={10 * n + place: {"category_id": 1} for n in range(100) for place in range(4)},
    )
    reground("label", DATASET, "--classes", ",".join(CLASSES), "--precision", 0.8, "--out", "run")
    run = Run.open("run")
    while run.summary["proof"]["state"] != "proved":
        for line in run.to_review(12):
            run.decide(line["image"], line["region_id"], CLASSES[line["region_id"] % 10])
    done = run.export("named.json")
    assert done.proved == run.summary["proof"]["exportable"] > 200 and "of proved precision" in done.account()[0]
    written = labels("named.json")
    assert written.count("thing") == done.unnamed
    assert all(name in ("thing", truth) for name, truth in zip(written, CLASSES * 100, strict=True))
    assert "can be exported at 80% or better" in reground("report", "run")
    assert "can be exported at 80% or better" in Path("run/report.html").read_text()


def test_answers_that_no_verifier_saw_take_the_users_word(reground):
    coco(), sam()
    reground("label", "masks", "--images", "photos", "--examples", DATASET, "--fast", "--out", "run")
    assert "Not applied: 8 answers" in reground("export", "run", "--out", "careful")
    assert "8 confident but unchecked" in reground("export", "run", "--out", "bold", "--uncalibrated")
    assert [mask["label"] for mask in read("bold/1.json")] == CLASSES


def test_doubt_and_suggestion_go_along_as_attributes(reground):
    coco(images=8, changes={0: {"category_id": 2}})
    reground("audit", DATASET, "--out", "run")
    Run.open("run").decide("0.png", 1, "green")
    reground("export", "run", "--attributes", "--out", "marked.json")
    wrong, decided, right = (item.get("attributes") for item in read("marked.json")["annotations"][:3])
    assert wrong["suggestion"] == "red" and wrong["doubt"] > 0.5 > right["doubt"] and decided is None
    assert labels("marked.json") == labels(DATASET)


def test_a_users_list_of_changes_and_a_wrong_option_stop_an_export(reground):
    coco(images=1)
    reground("audit", DATASET, "--out", "run")
    Path("fixed.json.changes.csv").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        reground("export", "run", "--out", "fixed.json")
    with pytest.raises(InputError, match="format: Input should be 'coco'"):
        reground("export", "run", "--out", "voc", "--format", "voc")
    assert Path("fixed.json.changes.csv").read_text() == "mine" and not Path("fixed.json").exists()


def test_a_run_as_a_table(reground):
    coco(images=8, changes={0: {"category_id": 2}})
    reground("audit", DATASET, "--out", "run")
    run = Run.open("run")
    run.decide("0.png", 1, "lime"), run.remove("0.png", 2)
    table = run.table()
    assert {len(column) for column in table.values()} == {32}
    first = {name: column[0] for name, column in table.items()}
    assert first.items() >= {"image": "0.png", "x2": 50, "y2": 80, "given": "green", "suggested": "red"}.items()
    assert table["decided"][:3] == [None, "lime", None] and table["decision"][:3] == [None, "named", "removed"]
