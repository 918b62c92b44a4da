"""Runs that find their regions."""

from pathlib import Path

import pytest
from PIL import Image

from reground.runs import Run
from reground_core.errors import InputError
from tests.datasets.samples import put
from tests.fakes import COLOURS
from tests.runs.scenes import CLASSES, DATASET, editing, labels, read, sheet

BOXES = {colour: [10 + 50 * place, 20, 40 + 50 * place, 60] for place, colour in enumerate(COLOURS)}
NAMES = ("--classes", ",".join(CLASSES))


def photos(count, folder="data/images"):
    for number in range(count):
        picture = Image.new("RGB", (200, 80), (128 + 8 * number,) * 3)
        for colour, box in BOXES.items():
            picture.paste(COLOURS[colour], box)
        put(Path(folder, f"{number}.png"), picture)


def labelled(count):
    photos(count)
    annotations = [
        {"id": 10 * image + place, "image_id": image, "category_id": place, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for image in range(count)
        for place, (x1, y1, x2, y2) in enumerate(BOXES.values())
    ]
    images = [{"id": image, "file_name": f"{image}.png", "width": 200, "height": 80} for image in range(count)]
    categories = [{"id": id, "name": name} for id, name in enumerate(CLASSES)]
    put(Path(DATASET), {"images": images, "annotations": annotations, "categories": categories})


def test_bare_photos_become_a_dataset_of_what_was_checked(reground):
    photos(2, "photos")
    put(Path("photos/broken.png"), "no picture")
    assert "Found 8 likely objects in 2 images" in reground("label", "photos", *NAMES, "--out", "run")
    run = Run.open("run")
    assert sorted(line["label"] for line in run.lines()) == sorted(CLASSES * 2)
    assert "broken.png: it could not be searched" in run.problems()[0]
    Path("photos/broken.png").unlink()
    first, second, *_ = run.lines()
    run.decide(first["image"], first["region_id"], "cat"), run.remove(second["image"], second["region_id"])

    photos(3, "photos")
    reground("label", "photos", *NAMES, "--out", "run")
    assert read("run/summary.json")["computed"] == 4
    # The other two like the one that was removed are no longer taken for objects.
    assert "Still unnamed: 8 regions" in reground("export", "run", "--out", "careful.json")
    [annotation] = read("careful.json")["annotations"]
    assert labels("careful.json") == ["cat"] and annotation["segmentation"] and annotation["bbox"][1:] == [20, 30, 40]
    with pytest.raises(InputError, match="still unnamed: 8"):
        reground("export", "run", "--out", "yolo", "--format", "yolo")
    reground("export", "run", "--out", "kept.json", "--unnamed", "class")
    assert labels("kept.json").count("unlabelled") == 8


def test_an_audit_lists_missing_objects_and_bad_boxes_and_adds_only_what_is_decided(reground):
    labelled(5)
    with editing() as document:
        by_id = {item["id"]: item for item in document["annotations"]}
        document["annotations"].remove(by_id[12])
        document["annotations"].append(by_id[20] | {"id": 99})
        by_id[31]["bbox"] = [60, 20, 30, 16]
    reground("audit", DATASET, "--missing", "--out", "run")
    [row] = sheet("run/missing.csv")
    assert (row["image"], row["suggested"]) == ("1.png", "blue") and float(row["score"]) > 0.5
    assert [float(row[name]) for name in ("x1", "y1", "x2", "y2")] == BOXES["blue"]
    faults = [(row["region_id"], row["fault"], row["same_as"], row["y2"]) for row in sheet("run/boxes.csv")]
    assert faults == [("99", "duplicate", "20", ""), ("31", "loose", "", "60.0")]
    assert len(sheet("run/suspects.csv")) == 20
    reground("report", "run")

    run = Run.open("run")
    assert run.export("same.json").changed == 0
    [found] = [line for line in run.lines() if "found" in line]
    run.decide(found["image"], found["region_id"], "blue")
    run.export("fixed.json")
    assert [row["change"] for row in sheet("fixed.json.changes.csv")] == ["added"]
    Path("fixed.json").replace(DATASET)
    reground("audit", DATASET, "--missing", "--out", "run")
    assert not sheet("run/missing.csv") and not run.problems() and run.export("again.json").changed == 0


def test_finding_is_measured_against_the_dataset(reground):
    labelled(4)
    with editing() as document:
        # One object is taken for another class, and one has no box, so that each costs a false find.
        document["annotations"][0]["category_id"] = 1
        document["annotations"].pop()
    assert "AP50" in reground("evaluate", DATASET, "--find", "--out", "run")
    summary = read("run/summary.json")
    assert (summary["objects"], summary["precision"], summary["recall"]) == (15, 14 / 16, 14 / 15)
    assert 0.7 < summary["ap50"] < 1
    reground("report", "run")


def test_photos_in_which_nothing_is_found(reground):
    put(Path("photos/0.png"), Image.new("RGB", (200, 80), "white"))
    assert "Found 0 likely objects" in reground("label", "photos", *NAMES, "--out", "run")
    reground("report", "run")
    assert Run.open("run").to_review() == []


@pytest.mark.parametrize(("method", "asked"), [("ranked", [True, False]), ("one-shot", [True, True])])
def test_a_faint_proposal_is_named_without_the_vlm_where_it_can_be(reground, method, asked):
    picture = Image.new("RGB", (200, 80), (128,) * 3)
    picture.paste(COLOURS["blue"], (10, 20, 40, 60))
    picture.paste(COLOURS["blue"], (100, 20, 103, 60))
    put(Path("photos/0.png"), picture)
    reground("label", "photos", *NAMES, "--method", method, "--out", "run")
    lines = list(Run.open("run").lines())
    assert [(line["found"], line["label"]) for line in lines] == [(0.9, "blue"), (0.1, "blue")]
    assert [any(round["usage"]["calls"] for round in line["rounds"]) for line in lines] == asked
