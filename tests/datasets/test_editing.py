"""Exports that remove, add and move regions, and that convert."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from reground_core.datasets import NewLabel, NewRegion, open_dataset, unnamed_regions, write_dataset
from reground_core.datasets.formats import voc
from reground_core.errors import InputError
from reground_core.regions import Region
from tests.datasets.samples import EVERY_WRITER, HEIGHT, SCENES, WIDTH, coco_document, found, make, photos, put, shapes
from tests.datasets.test_formats import panoptic

TARGETS = ["coco", "yolo", "label-studio"]
(CAT, DOG), (BIRD,) = SCENES.values()


def ring() -> np.ndarray:
    """With a hole, and an island beside it."""
    inside = np.zeros((HEIGHT, WIDTH), bool)
    inside[4:30, 10:40] = inside[10:20, 50:60] = True
    inside[10:24, 16:34] = False
    return inside


def overlap(shape, inside) -> float:
    x1, y1, x2, y2 = shape.box_xyxy
    mask = np.pad(shape.mask(), [(y1, HEIGHT - y2), (x1, WIDTH - x2)])
    return (mask & inside).sum() / (mask | inside).sum()


def with_masks(top):
    document = coco_document()
    document["annotations"][0]["segmentation"] = Region.from_mask(ring()).rle.model_dump()
    document["annotations"][1]["segmentation"] = [[40, 10, 70, 10, 70, 40]]
    return open_dataset(put(photos(top, *SCENES) / "set.json", document))


def keys(dataset):
    return [(entry.name, item.id) for entry in dataset.entries for item in entry.annotations]


def regions_of(out):
    return list(found(open_dataset(out)).values())


@pytest.mark.parametrize("target", [None, *TARGETS])
@pytest.mark.parametrize("format", EVERY_WRITER)
def test_regions_are_renamed_removed_moved_and_added(tmp_path, format, target):
    dataset = open_dataset(make(format, tmp_path / "set"))
    cat, dog, bird = keys(dataset)
    before, new = dataset.digest(), NewRegion("b.jpg", Region(box_xywh=(30, 20, 10, 8)), NewLabel("owl", 0.5))
    changes = {"remove": [cat], "move": {bird: (4, 4, 28, 16)}, "add": [new]}
    written = write_dataset(dataset, {dog: NewLabel("fox")}, tmp_path / "out", format=target, **changes)
    assert regions_of(tmp_path / "out") == [[("fox", DOG[1])], [("bird", (4, 4, 28, 16)), ("owl", (30, 20, 40, 28))]]
    assert (written.images, written.regions, written.removed, dataset.digest()) == (2, 3, [cat], before)


@pytest.mark.parametrize("target", TARGETS)
def test_a_conversion_keeps_masks(tmp_path, target):
    write_dataset(with_masks(tmp_path / "set"), {}, tmp_path / "tasks", format="label-studio")
    write_dataset(open_dataset(tmp_path / "tasks"), {}, tmp_path / "out", format=target)
    mask, triangle = shapes(open_dataset(tmp_path / "out").entries[0])
    assert overlap(mask, ring()) > (0.8 if target == "yolo" else 0.999)
    assert triangle.box_xyxy == DOG[1] and 400 < triangle.area < 520


@pytest.mark.parametrize("format", EVERY_WRITER)
def test_an_added_mask_is_a_box_among_boxes(tmp_path, format):
    new = NewRegion("a.jpg", Region.from_mask(ring()), NewLabel("cat"))
    write_dataset(open_dataset(make(format, tmp_path / "set")), {}, tmp_path / "out", add=[new])
    shape = shapes(open_dataset(tmp_path / "out").entries[0])[-1]
    assert shape.box_xyxy == (10, 4, 60, 30) and shape.area == (ring().sum() if format == "sam-png" else 50 * 26)


@pytest.mark.parametrize("format", ["coco", "yolo", "label-studio", "cvat", "voc", "labelme"])
def test_an_added_mask_stays_one_among_masks_and_is_scaled_when_moved(tmp_path, format):
    dataset = open_dataset(make(format, tmp_path / "set")) if format not in TARGETS else with_masks(tmp_path / "set")
    if format not in TARGETS:
        dataset = replace(dataset, parts=[replace(dataset.parts[0], shapes="masks")])
    new = NewRegion("b.jpg", Region.from_mask(ring()), NewLabel("cat"))
    write_dataset(dataset, {}, tmp_path / "added", add=[new], format=format if format in TARGETS else None)
    dataset = open_dataset(tmp_path / "added")
    assert overlap(shapes(dataset.entries[1])[-1], ring()) > 0.8
    write_dataset(dataset, {}, tmp_path / "moved", move={keys(dataset)[-1]: (20, 8, 70, 34)})
    assert overlap(shapes(open_dataset(tmp_path / "moved").entries[1])[-1], np.roll(ring(), (4, 10), (0, 1))) > 0.8


def test_ids_and_attributes_go_along(tmp_path):
    dataset = open_dataset(make("sam", tmp_path / "set", {"a.jpg": [CAT, DOG]}))
    attributes = {("a.jpg", 8): {"doubt": 0.75, "suggestion": "cat", "none": None}}
    write_dataset(dataset, {}, tmp_path / "out.json", format="coco", attributes=attributes)
    records = json.loads((tmp_path / "out.json").read_text())["annotations"]
    assert [(item["id"], item.get("attributes")) for item in records] == [
        (7, None),
        (8, {"doubt": 0.75, "suggestion": "cat"}),
    ]
    write_dataset(dataset, {}, tmp_path / "tasks.json", format="label-studio", attributes=attributes)
    result = json.loads((tmp_path / "tasks.json").read_text())[0]["annotations"][0]["result"][1]
    assert (result["id"], result["meta"]) == ("8", {"text": ["doubt: 0.75", "suggestion: cat"]})
    assert (
        "no place for attributes"
        in write_dataset(dataset, {}, tmp_path / "y", format="yolo", attributes=attributes).notes[-1]
    )


@pytest.mark.parametrize(
    ("format", "target"), [("sam", None), ("sam", "yolo"), ("cvat", None), ("voc", "coco"), ("label-studio", None)]
)
@pytest.mark.parametrize(
    ("unnamed", "expected"),
    [("class", [[CAT, ("unlabelled", DOG[1])], [BIRD]]), ("drop", [[CAT], [BIRD]]), ("skip-images", [[BIRD]])],
)
def test_the_caller_chooses_what_becomes_of_unnamed_regions(tmp_path, format, target, unnamed, expected):
    dataset = open_dataset(make(format, tmp_path / "set", SCENES | {"a.jpg": [CAT, ("", DOG[1])]}))
    assert unnamed_regions(dataset, {}) == keys(dataset)[1:2]
    assert write_dataset(dataset, {}, tmp_path / "out", format=target, unnamed=unnamed).unnamed == 1
    assert regions_of(tmp_path / "out") == expected
    if target:
        with pytest.raises(InputError, match="1 regions have no class"):
            write_dataset(dataset, {}, tmp_path / "other", format=target)


def test_an_unlisted_class_outside_the_run_is_left_alone(tmp_path):
    document = coco_document()
    for record in document["annotations"][1:]:
        record["category_id"] = 21
    dataset = open_dataset(put(photos(tmp_path, *SCENES) / "set.json", document))
    write_dataset(dataset, {}, tmp_path / "out.json", unnamed="class", within=keys(dataset)[:2])
    assert [record["category_id"] for record in json.loads((tmp_path / "out.json").read_text())["annotations"]] == [
        0,
        22,
        21,
    ]


def test_a_removed_segment_leaves_the_panoptic_png_too(tmp_path):
    dataset = open_dataset(panoptic(tmp_path / "set", ["cat", "road"]))
    write_dataset(dataset, {}, tmp_path / "out", remove=[("a.jpg", 9)])
    colours = {colour for _, colour in Image.open(tmp_path / "out/panoptic_val2017/a.png").getcolors()}
    assert (regions_of(tmp_path / "out"), colours) == ([[CAT]], {(0, 0, 0), (1, 2, 3)})
    with pytest.raises(InputError, match="cannot overlap"):
        write_dataset(dataset, {}, tmp_path / "other", move={("a.jpg", 9): (0, 0, 9, 9)})


def test_photos_become_coco_and_a_background_frame_gets_a_label_file(tmp_path):
    new = NewRegion("c.jpg", Region.from_mask(ring()), NewLabel("cat"))
    dataset = open_dataset(photos(tmp_path / "shots", "c.jpg", "c.png"), format="photos")
    assert write_dataset(dataset, {}, tmp_path / "found", add=[new]).format == "coco"
    assert [[shape.area for shape in shapes(entry)] for entry in open_dataset(tmp_path / "found").entries] == [
        [ring().sum()],
        [],
    ]
    photos(make("yolo", tmp_path / "set") / "images", "c.jpg")
    write_dataset(open_dataset(tmp_path / "set"), {}, tmp_path / "out", add=[new])
    assert found(open_dataset(tmp_path / "out"))["c.jpg"] == [("cat", (10, 4, 60, 30))]


@pytest.mark.parametrize(("images", "links"), [("link", [2, 2]), ("copy", [1, 1]), ("none", [])])
def test_images_are_linked_copied_or_left(tmp_path, images, links):
    write_dataset(open_dataset(make("voc", tmp_path / "set")), {}, tmp_path / "out", images=images)
    assert [file.stat().st_nlink for file in (tmp_path / "out").rglob("*.jpg")] == links
    assert [file.stat().st_nlink for file in (tmp_path / "out").rglob("*.xml")] == [1, 1]


@pytest.mark.parametrize(
    ("format", "target", "out"), [("cvat", None, "c1.json"), ("coco", "yolo", "c.json"), ("voc", None, "c.zip")]
)
def test_a_files_name_never_becomes_a_folder(tmp_path, format, target, out):
    with pytest.raises(InputError, match=f"{out} names a .* file"):
        write_dataset(open_dataset(make(format, tmp_path / "set")), {}, tmp_path / out, format=target)


@pytest.mark.parametrize(("old", "new"), [("<xmin>40", "<xmin>41"), ("<name>dog", "<name>cat")])
def test_an_export_that_would_change_more_than_it_should_does_not_appear(tmp_path, monkeypatch, old, new):
    write = voc.write
    monkeypatch.setattr(voc, "write", lambda *given: ((file, text.replace(old, new)) for file, text in write(*given)))
    with pytest.raises(InputError, match="would not read back as intended"):
        write_dataset(open_dataset(make("voc", tmp_path / "set")), {("a.jpg", 1): NewLabel("fox")}, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]
