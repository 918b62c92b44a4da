"""Boxes that people move, draw and remove, from the decision to the adopted export."""

import asyncio
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from reground.runs import Run, events
from reground.runs.contents import Contents, ImageFile
from reground.runs.duplicates import DUPLICATE, duplicates
from reground.runs.geometry import overlaps
from reground.runs.reviews import Choice
from reground_core.errors import InputError
from tests.runs.scenes import DATASET, coco, editing, finished, labels, read, sheet

FAR, FURTHER, DRAWN = (120, 10, 140, 30), (5, 50, 25, 70), (160, 20, 180, 50)


def audit(dataset=DATASET):
    return asyncio.run(finished("run", dataset, "audit"))


def adopt(run):
    """It returns what the export changed."""
    shutil.rmtree("out", ignore_errors=True)
    run.export("out/fixed.json")
    shutil.copy("out/fixed.json", DATASET)
    return [(row["image"], row["change"], row["after"], row["box"]) for row in sheet("out/fixed.json.changes.csv")]


def decided(run):
    return {line["region_id"]: line["review"]["label"] for line in run.lines() if "review" in line}


@pytest.fixture(params=["read from the log", "read from the index"])
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(events, "WORTH_SAVING", 1 if "index" in request.param else 500)
    coco()
    return audit()


def test_a_label_goes_with_its_box_however_far_and_often_that_moves(run):
    run.decide("0.png", 0, "blue")
    run.move("0.png", 0, (0, 0, 10, 10)), run.move("0.png", 0, FAR)
    assert next(run.lines())["moved_xyxy"] == list(FAR)
    assert adopt(run) == [("0.png", "renamed", "blue", ""), ("0.png", "moved", "blue", "120 10 140 30")]
    assert read(DATASET)["annotations"][0]["bbox"] == [120, 10, 20, 20]
    audit().move("0.png", 0, FURTHER)
    assert adopt(Run.open("run")) == [("0.png", "moved", "blue", "5 50 25 70")]
    for again in (audit(), Run.open("run")):
        assert (decided(again), again.problems(), adopt(again)) == ({0: "blue"}, [], [])


def test_a_move_yields_to_the_dataset_and_never_reaches_a_neighbour(run):
    run.move("0.png", 0, FAR)
    run.decide("1.png", 10, "yellow"), run.move("1.png", 10, (50, 0, 100, 80))
    with editing() as document:
        document["annotations"][0]["bbox"][2] -= 4
        del document["annotations"][4]
    assert [line.partition(" since ")[2] for line in run.problems()] == [
        "it fits no region",
        "the dataset's box has changed since",
        "it fits no region",
    ]
    assert (decided(run), adopt(run)) == ({}, [])


def test_a_drawn_box_is_added_once_even_if_the_dataset_drops_it_later(run):
    run.add("1.png", DRAWN, "teapot")
    assert adopt(run) == [("1.png", "added", "teapot", "160 20 180 50")]
    assert (labels(DATASET).count("teapot"), adopt(audit()), run.problems()) == (1, [], [])
    with editing() as document:
        document["annotations"] = [item for item in document["annotations"] if item["bbox"] != [160, 20, 20, 30]]
    assert (adopt(run), labels(DATASET).count("teapot")) == ([], 0)


def test_boxes_follow_a_picture_that_is_saved_at_another_size(run):
    run.add("1.png", DRAWN, "red"), run.move("1.png", 10, FAR), run.add("2.png", DRAWN, "red")
    Image.open("data/images/1.png").resize((400, 160), Image.Resampling.NEAREST).save("data/images/1.png")
    Image.new("RGB", (200, 80)).save("data/images/2.png")
    with editing() as document:
        document["images"][1] |= {"width": 400, "height": 160}
        for item in document["annotations"][4:8]:
            item |= {"bbox": [2 * value for value in item["bbox"]], "area": 16000}
    assert run.problems() == ["2.png: a new box for 'red' is not applied, since it fits no image"]
    assert [change[3] for change in adopt(run)] == ["240 20 280 60", "320 40 360 100"]


def test_a_box_is_drawn_on_an_image_that_has_none(run):
    with editing() as document:
        del document["annotations"][8:]
    (run := audit()).add("2.png", DRAWN, "red")
    assert [adopt(Run.open("run")) for _ in range(2)] == [[("2.png", "added", "red", "160 20 180 50")], []]
    assert run.problems() == []


def test_undo_and_erase(run):
    reviews = run.state.reviews
    run.move("0.png", 0, FAR, "ann"), run.move("0.png", 0, FURTHER, "bob"), run.add("0.png", DRAWN, "red", "ann")
    reviews.decide([Choice(reviews.seen_image(0), "erase", based_on=reviews.drawn[0].decision.id)], "bob")
    assert (reviews.moves, reviews.drawn, decided(run)) == ({0: FURTHER}, [], {})
    reviews.undo("bob"), reviews.undo("bob")
    assert (reviews.moves, [box[:3] for box in reviews.drawn]) == ({0: FAR}, [(0, DRAWN, 0)])


def test_a_removed_twin_does_not_take_the_other_with_it_when_ids_shift(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coco(changes={1: {"bbox": [0, 0, 50, 80], "category_id": 1}})
    audit().export("yolo", format="yolo")
    shutil.rmtree("run")
    run = audit("yolo")
    first, _, third, *_ = run.lines()
    run.remove(first["image"], first["region_id"]), run.move(third["image"], third["region_id"], FAR)
    run.decide(third["image"], third["region_id"], "yellow"), run.add(first["image"], DRAWN, "red")
    assert run.export("fixed").changed == 4
    run = Run.open("run", "fixed")
    assert (list(decided(run).values()), run.problems(), run.export("again").changed) == (["yellow"], [], 0)


@pytest.mark.parametrize("box", [(10, 10, 5, 20), (300, 0, 400, 50), (0, 0, np.nan, 5), (1, 2, 3), "box", None])
def test_a_bad_box_is_refused(tmp_path, monkeypatch, box):
    monkeypatch.chdir(tmp_path)
    coco(images=1)
    with pytest.raises(InputError, match="a box is"):
        audit().move("0.png", 0, box)
    assert not Path("run/reviews.jsonl").exists()


def test_duplicates_are_those_that_comparing_all_pairs_finds():
    random = np.random.default_rng(0)
    starts = random.integers(0, 12, (300, 2))
    boxes = np.hstack([starts, starts + random.integers(20, 30, (300, 2))]).astype(float)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) * random.choice([1, 0.5], 300)
    images = [ImageFile(str(image), 100) for image in range(3)]
    contents = Contents(images=images, ids=[*range(300)], areas=areas.tolist(), corners=boxes.ravel().tolist())
    expected = {}
    for row in range(300):
        alike = np.minimum(areas, areas[row]) >= DUPLICATE * np.maximum(areas, areas[row])
        same = np.flatnonzero(
            alike & (overlaps(boxes, boxes[row]) >= DUPLICATE) & (np.arange(300) // 100 == row // 100)
        )
        expected |= {row: same[0]} if same[0] < row else {}
    assert duplicates(contents) == expected and len(expected) > 20
