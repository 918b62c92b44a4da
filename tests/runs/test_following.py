"""A run follows its dataset, and decisions stay with their regions."""

import json
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image

from reground.runs import Run, rereading, source
from reground.runs.reviews import Choice, ConflictError
from reground_core.errors import InputError
from tests.runs.scenes import CLASSES, DATASET, coco, editing, labels, read, sam, striped

LABEL = ("label", DATASET, "--classes", ",".join(CLASSES), "--out", "run")
AUDIT = ("audit", DATASET, "--out", "run")


def computed():
    return read("run/summary.json")["computed"]


def decided(folder="run"):
    lines = Run.open(folder).lines()
    return {(line["image"], line["region_id"]): line["review"]["label"] for line in lines if "review" in line}


def annotation(document, id):
    return next(item for item in document["annotations"] if item["id"] == id)


@pytest.mark.parametrize("command", [LABEL, AUDIT])
def test_only_what_is_new_is_computed(reground, fake_vlm, command):
    coco()
    reground(*command)
    assert computed() == 12
    fake_vlm.prompts = []
    assert "12 regions kept, 0 added, 0 dropped" in reground(*command)
    assert computed() == 0

    Path("data/images/0.png").rename("data/images/first.png")
    with editing() as document:
        document["images"][0]["file_name"] = "first.png"
        document["images"].reverse(), document["annotations"].reverse(), document["categories"].reverse()
        for item in document["annotations"]:
            item["id"] += 1000
    reground(*command, "--threshold", 0.999999)
    assert computed() == 0 and not fake_vlm.prompts
    lines = list(Run.open("run").lines())
    assert [(line["region_id"], line["label"]) for line in lines[:2]] == [(1023, "yellow"), (1022, "blue")]

    coco(images=4)
    with editing() as document:
        annotation(document, 10)["bbox"][0] += 2
        document["annotations"].remove(annotation(document, 20))
    assert "10 regions kept, 5 added, 2 dropped" in reground(*command)
    assert computed() == 5 and read("run/summary.json")["regions"] == 15


def test_an_image_may_go_and_come_back(reground):
    coco()
    Path("data/images/2.png").rename("late.png")
    reground(*AUDIT)
    Run.open("run").decide("1.png", 10, "pink")
    Path("data/images/1.png").rename("aside.png")
    assert "the image file is missing" in reground(*AUDIT)
    reground("report", "run"), reground("export", "run", "--out", "new.json")
    assert labels("new.json")[4] == "pink"
    Path("aside.png").rename("data/images/1.png"), Path("late.png").rename("data/images/2.png")
    reground(*AUDIT)
    assert (computed(), read("run/summary.json")["failed"]) == (4, 0)


def test_other_classes_and_methods_keep_the_decisions(reground):
    coco(images=1)
    reground(*LABEL)
    Run.open("run").decide("0.png", 1, "Blue")
    reground(*LABEL, "--classes", "yellow,red,violet,green")
    reground(*LABEL, "--method", "paper")
    assert computed() == 4 and decided() == {("0.png", 1): "blue"}
    reground(*LABEL)
    assert computed() == 0


def resave(size=(200, 80), name="0.png"):
    Path("data/images/0.png").unlink()
    striped(0).resize(size).save(f"data/images/{name}", quality=95, compress_level=9, dpi=(300, 300))


def test_a_decision_outlives_a_picture_that_was_saved_anew_and_a_small_move(reground):
    coco(images=1)
    reground(*AUDIT)
    Run.open("run").decide("0.png", 1, "lime")
    resave((400, 160), "0.jpg")
    with editing() as document:
        document["images"][0] |= {"file_name": "0.jpg", "width": 400, "height": 160}
        for item in document["annotations"]:
            x, y, width, height = item["bbox"]
            item |= {"id": item["id"] + 1, "bbox": [2 * x + 3, y, 2 * width, 2 * height], "area": 16000}
    assert decided() == {("0.jpg", 2): "lime"}
    reground(*AUDIT)
    assert decided() == {("0.jpg", 2): "lime"}


def other_picture(document):
    Image.new("RGB", (200, 80), "pink").save("data/images/0.png")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (other_picture, "fits no region"),
        (lambda document: document["annotations"].remove(annotation(document, 1)), "fits no region"),
        (lambda document: annotation(document, 1).update(bbox=[20, 0, 50, 80]), "fits no region"),
        (lambda document: annotation(document, 1).update(category_id=4), "the dataset now says 'yellow'"),
    ],
)
def test_a_decision_that_no_longer_fits_is_listed_and_not_applied(reground, change, reason):
    coco(images=1, changes={2: {"bbox": [53, 0, 50, 80]}})
    reground(*AUDIT)
    Run.open("run").decide("0.png", 1, "lime")
    with editing() as document:
        change(document)
    assert reason in reground("export", "run", "--out", "new.json")
    assert "lime" not in labels("new.json") and not decided()
    assert reason in reground(*AUDIT) and reason in Path("run/problems.txt").read_text()
    coco(images=1, changes={2: {"bbox": [53, 0, 50, 80]}})
    assert decided() == {("0.png", 1): "lime"}


def test_twin_annotations_and_copies_of_a_picture_stay_apart(reground):
    coco(images=2, changes={1: {"bbox": [0, 0, 50, 80]}})
    shutil.copyfile("data/images/0.png", "data/images/1.png")
    reground(*AUDIT)
    run = Run.open("run")
    run.decide("0.png", 1, "twin"), run.decide("1.png", 12, "copy")
    assert decided() == {("0.png", 1): "twin", ("1.png", 12): "copy"}
    with editing() as document:
        document["annotations"].reverse()
        for item in document["annotations"]:
            item["id"] += 100
    assert decided() == {("0.png", 101): "twin", ("1.png", 112): "copy"}
    with editing() as document:
        document["images"].pop()
        document["annotations"] = [item for item in document["annotations"] if item["id"] in (100, 102, 103)]
    assert not decided() and len(Run.open("run").problems()) == 2


def test_an_adopted_export_asks_nothing_twice(reground):
    coco(changes={0: {"category_id": 2}})
    reground(*AUDIT)
    run = Run.open("run")
    [first] = run.to_review(1)
    run.decide(first["image"], first["region_id"], first["label"]), run.decide("1.png", 11, "lime")
    run.export("fixed.json")
    shutil.copyfile("fixed.json", DATASET)
    reground("report", "run"), reground(*AUDIT)
    assert len(run.to_review(99)) == 10 and not run.problems()
    assert run.export("again.json").changed == 0


@pytest.mark.parametrize("format", ["yolo", "label-studio"])
def test_decisions_on_duplicate_boxes_outlive_a_conversion(reground, format):
    coco(images=1, changes={1: {"bbox": [2, 0, 50, 80]}, 3: {"bbox": [100, 0, 50, 80]}})
    reground(*AUDIT)
    run = Run.open("run")
    run.decide("0.png", 0, "lime"), run.remove("0.png", 1), run.decide("0.png", 3, "navy")
    run.export("fixed", format=format)
    adopted = Run.open("run", dataset="fixed")
    assert adopted.table()["decided"] == ["lime", None, "navy"] and not adopted.problems()


def test_copies_of_a_picture_keep_their_decisions_as_another_type_of_file(reground):
    coco(images=2)
    shutil.copyfile("data/images/0.png", "data/images/1.png")
    reground(*AUDIT)
    Run.open("run").decide("0.png", 1, "lime")
    resave(name="0.jpg")
    with editing() as document:
        document["images"][0]["file_name"] = "0.jpg"
    assert decided() == {("0.jpg", 1): "lime"}


def test_copies_in_two_splits_keep_their_decisions_in_another_format(reground):
    coco("data/train", images=1), coco("data/valid", images=1)
    reground("audit", "data", "--out", "run")
    Run.open("run").decide("valid/images/0.png", 1, "lime")
    reground("export", "run", "--format", "yolo", "--out", "fixed")
    assert Run.open("run", dataset="fixed").table()["decided"] == [*[None] * 5, "lime", None, None]


def test_a_decision_outside_the_limit_says_so(reground):
    coco()
    reground(*AUDIT)
    Run.open("run").decide("2.png", 21, "lime")
    assert "fits no region of this run, which leaves out 8" in reground(*AUDIT, "--limit", 1)


@pytest.mark.parametrize("run", ["runs/audit", "data/audit"])
def test_a_run_that_is_copied_with_its_dataset_reads_the_copy(reground, run):
    coco("first/data", images=1)
    reground("audit", "first/data", "--out", f"first/{run}")
    shutil.copytree("first", "second"), shutil.copytree(f"first/{run}", f"alone/{run}")
    with editing(f"second/{DATASET}") as document:
        document["annotations"].pop()
    assert [len(list(Run.open(f"{top}/{run}").lines())) for top in ("second", "alone")] == [3, 4]
    shutil.rmtree("first")
    assert Run.open(f"second/{run}").export("fixed").regions["given"] == 3


def test_a_run_in_its_datasets_folder_is_no_part_of_it(reground):
    sam("data", "data", images=1)
    for _ in range(2):
        reground("label", "data", "--classes", "red,green", "--out", "data/runs/first")
    run = Run.open("data/runs/first")
    run.export("named")
    assert not run.problems() and not Path("named/runs").exists()


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_an_export_in_its_datasets_folder_is_no_part_of_it(reground, format):
    coco(images=1)
    reground(*AUDIT), reground("export", "run", "--format", format, "--out", "project")
    reground("audit", "project", "--out", "run"), reground("export", "run", "--out", "project/new/fixed")
    assert "4 regions kept, 0 added" in reground("audit", "project", "--out", "run")
    assert "4 regions kept, 0 added" in reground("audit", "project/new", "--out", "run")


def test_an_edit_made_while_the_dataset_is_read_is_not_missed(reground, monkeypatch):
    coco(images=1)
    opened = source.open_dataset

    def overtaken(*arguments, **options):
        dataset = opened(*arguments, **options)
        time.sleep(0.05)
        with editing() as document:
            document["annotations"].pop()
        return dataset

    with monkeypatch.context() as patch:
        patch.setattr(source, "open_dataset", overtaken)
        reground(*AUDIT)
    assert len(list(Run.open("run").lines())) == 3


def test_an_open_run_takes_a_decision_on_a_region_that_is_new(reground):
    coco(images=1)
    reground(*AUDIT)
    (run := Run.open("run")).to_review()
    coco(images=2)
    run.decide("1.png", 11, "lime")
    assert decided() == {("1.png", 11): "lime"}


@pytest.fixture
def reviews(reground):
    coco(images=1)
    reground(*AUDIT)
    return lambda: Run.open("run").state.reviews


def test_nobody_erases_the_decision_of_another(reviews):
    mine, theirs = reviews(), reviews()
    [made] = mine.decide([Choice(0, "change", "blue", based_on=None, id="once")], "ann")
    assert mine.decide([Choice(0, "change", "blue", based_on=None, id="once")], "ann") == [made]
    theirs.decide([Choice(0, "skip", based_on=None)], "bob")
    with pytest.raises(ConflictError, match="ann has decided"):
        theirs.decide([Choice(1, "change", "red", based_on=None), Choice(0, "change", "red", based_on=None)], "bob")
    assert [made.action for made in theirs.undo("bob")] == ["skip"] and not theirs.undo("bob", ["once"])
    assert decided() == {("0.png", 0): "blue"}
    theirs.decide([Choice(0, "change", "red", based_on="once")], "bob")
    assert decided() == {("0.png", 0): "red"}
    theirs.undo("bob")
    assert decided() == {("0.png", 0): "blue"}
    for wrong in (9, -1, " ", None):
        with pytest.raises(InputError):
            mine.decide([Choice(0, "change", wrong)], "ann")


def test_a_log_that_was_edited_or_torn_loses_nothing_in_silence(reviews):
    reviews().decide([Choice(0, "change", "a"), Choice(1, "change", "b")], "ann")
    log = Path("run/reviews.jsonl")
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n").rstrip())
    held = reviews()
    assert len(decided()) == 2 and not held.problems()
    held.decide([Choice(2, "change", "c")], "ann")
    with log.open("a") as file:
        file.write('{"image": "0.p')
    held.decide([Choice(3, "change", "d")], "ann")
    assert len(decided()) == 4
    assert held.problems() == reviews().problems() == ["line 4 of reviews.jsonl is not a decision, and is left out"]
    assert json.loads(log.read_text("utf-8-sig").splitlines()[-1])["author"] == "ann"


def test_examples_give_the_classes_and_stay_with_the_run(reground):
    coco(), coco("known", images=1)
    reground("label", DATASET, "--examples", "known/annotations.json", "--out", "run")
    shutil.rmtree("known")
    run = Run.open("run")
    assert [line["label"] for line in run.lines()] == CLASSES * 3
    assert run.state.snapshot.examples.labels.tolist() == [0, 1, 2, 3]
    run.decide("1.png", 11, "lime"), run.remove("2.png", 20)
    assert [(item.category and item.category.name, len(item.vectors)) for item in run.examples()] == [
        ("lime", 2),
        (None, 2),
    ]


def test_a_changed_dataset_is_read_once_until_it_changes_again(reground, monkeypatch):
    coco(images=1)
    reground(*AUDIT)
    readings, read_contents = [], rereading.read_contents
    monkeypatch.setattr(rereading, "WORTH_KEEPING", 1)
    monkeypatch.setattr(rereading, "read_contents", lambda *given: readings.append(1) or read_contents(*given))
    for left in (3, 2):
        with editing() as document:
            document["annotations"].pop()
        assert [len(list(Run.open("run").lines())) for _ in range(2)] == [left, left]
    assert len(readings) == 2 and "2 regions kept, 0 added, 2 dropped" in reground(*AUDIT)


def test_a_detectors_one_class_is_still_no_name_in_an_adopted_export(reground):
    coco(images=1, names=["object"], changes={place: {"category_id": 1} for place in range(4)})
    reground(*LABEL)
    Run.open("run").decide("0.png", 0, "red")
    Run.open("run").export("fixed.json")
    shutil.copyfile("fixed.json", DATASET)
    reground(*LABEL)
    with pytest.raises(InputError, match="still unnamed: 3 regions"):
        Run.open("run").export("trainable", format="yolo")


def test_python_paths_may_start_at_home(reground, monkeypatch, tmp_path):
    coco(images=1)
    reground(*AUDIT)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    Run.open("~/run", dataset=f"~/{DATASET}").export("~/fixed.json")
    assert labels("fixed.json") == CLASSES


def test_evidence_that_was_damaged_and_deleted_is_made_again(reground):
    coco()
    reground(*LABEL)
    (file := min(Path("run/evidence").glob("*/*"))).write_bytes(b"")
    with pytest.raises(InputError, match="delete the files"):
        Run.open("run").table()
    file.unlink()
    assert len(list(Run.open("run").lines())) == 8
    reground(*LABEL)
    assert computed() == 4 and [line["label"] for line in Run.open("run").lines()] == CLASSES * 3


def test_an_audit_whose_classes_were_all_renamed_gives_no_all_clear(reground):
    coco(images=1)
    reground(*AUDIT)
    coco(images=1, names=[f"{name} thing" for name in CLASSES])
    assert "No label could be checked, of 4." in reground("report", "run")
