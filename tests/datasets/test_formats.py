import base64
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from reground_core.datasets import NewLabel, open_dataset, write_dataset
from reground_core.errors import InputError
from reground_core.images import to_png
from reground_core.regions import Region, resolve
from reground_core.vocabulary import built_in
from tests.datasets import samples
from tests.datasets.samples import HEIGHT, SCENES, WIDTH, WRITERS, found, make, photos, put, shapes

TEN_PHOTOS = Path(__file__).parents[3] / "shared/data/formats/same-ten-photos"


def open_coco(tmp_path, document):
    return open_dataset(put(photos(tmp_path, "a.jpg", "b.jpg") / "set.json", document))


def block(x1, y1, x2, y2):
    inside = np.zeros((HEIGHT, WIDTH), bool)
    inside[y1:y2, x1:x2] = True
    return inside


@pytest.mark.parametrize("format", samples.EVERY_WRITER)
def test_each_format_is_found_and_read(tmp_path, format):
    dataset = open_dataset(make(format, tmp_path))
    assert (dataset.format, found(dataset), dataset.problems) == (format, SCENES, [])
    assert [item.area for item in dataset.entries[0].annotations] == [400, 900]


@pytest.mark.parametrize("format", WRITERS)
def test_files_as_windows_saves_them(tmp_path, format):
    for file in open_dataset(make(format, tmp_path)).files:
        file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert found(open_dataset(tmp_path)) == SCENES


@pytest.mark.parametrize("format", WRITERS)
def test_utf16_is_refused_by_name(tmp_path, format):
    for file in open_dataset(make(format, tmp_path)).files:
        file.write_text(file.read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        open_dataset(tmp_path)


@pytest.mark.skipif(not TEN_PHOTOS.is_dir(), reason="the sample photographs are not part of the repository")
def test_five_copies_of_ten_photos_agree():
    first, *others = (found(open_dataset(TEN_PHOTOS / name)) for name in ("coco", "voc", "yolo", "cvat", "labelme"))
    assert sum(map(len, first.values())) == 19
    for other in others:
        assert {name: sorted(marks) for name, marks in other.items()} == {name: sorted(first[name]) for name in first}


def test_coco_masks_in_every_form(tmp_path):
    document = samples.coco_document({"a.jpg": [("cat", (1, 1, 9, 9))] * 4})
    forms = [
        [[2, 2, 10, 2, 10, 10], [20, 20, 30, 20, 30, 30]],
        [2, 2, 10, 2, 10, 10],
        Region.from_mask(block(4, 6, 14, 16)).rle.model_dump(),
        {"size": [HEIGHT, WIDTH], "counts": [HEIGHT, 5, HEIGHT * (WIDTH - 1) - 5]},
    ]
    for annotation, form in zip(document["annotations"], forms, strict=True):
        annotation.update(segmentation=form, iscrowd=int(isinstance(form, dict)))
    [entry] = open_coco(tmp_path, document).entries
    assert [shape.box_xyxy for shape in shapes(entry)] == [(2, 2, 30, 30), (2, 2, 10, 10), (4, 6, 14, 16), (1, 0, 2, 5)]
    assert [(item.area, item.crowd) for item in entry.annotations] == [(82, False), (32, False), (100, True), (5, True)]
    assert all(list(region.box_xyxy) == [1, 1, 9, 9] for region in entry.regions())


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ([[1, 1, 5, 5]], "fewer than three points"),
        ([[1, 1, 5, 5, None, 9]], "neither a polygon nor RLE"),
        ({"size": [HEIGHT, WIDTH], "counts": [1, 2]}, "do not add up"),
        ({"size": [2, 2], "counts": [1, 3]}, "2x2 pixels"),
        ({"counts": 3}, "neither a polygon nor RLE"),
    ],
)
def test_a_broken_mask_is_named_and_its_box_used(tmp_path, broken, cause):
    document = samples.coco_document()
    document["annotations"][1]["segmentation"] = broken
    dataset = open_coco(tmp_path, document)
    [problem] = dataset.problems
    assert (problem.image, problem.region_id, found(dataset)) == ("a.jpg", 1, SCENES)
    assert cause in problem.message


def test_a_broken_box_fails_alone(tmp_path):
    document = samples.coco_document()
    document["annotations"][0]["bbox"] = "none"
    dataset = open_coco(tmp_path, document)
    bad, good = dataset.entries[0].regions()
    with pytest.raises(InputError):
        resolve(bad, (WIDTH, HEIGHT))
    assert resolve(good, (WIDTH, HEIGHT)).area == 900
    assert [problem.region_id for problem in dataset.problems] == [0]


def test_coco_ids_are_opaque_and_made_unique(tmp_path):
    document = samples.coco_document({"a.jpg": [("dog", (1, 1, 9, 9))] * 5})
    _, twin, nameless, unknown, stray = document["annotations"]
    twin.update(id=0, category_id="10", image_id=0.0)
    del nameless["id"]
    unknown.update(id="x", category_id=99)
    stray["image_id"] = 5
    dataset = open_coco(tmp_path, document)
    pairs = [(item.id, item.category) for item in dataset.entries[0].annotations]
    assert pairs == [(0, 1), ("0#2", 1), (3, 1), ("x", None)]
    assert [problem.region_id for problem in dataset.problems] == ["0#2", "x", 4]


def test_roboflows_parent_is_no_class_even_with_a_childs_name(tmp_path):
    document = samples.coco_document()
    for category in document["categories"]:
        category["supercategory"] = "cat"
    document["categories"].insert(0, {"id": 99, "name": "cat", "supercategory": "none"})
    assert [category.id for category in open_coco(tmp_path, document).vocabulary.categories] == [0, 10, 20]


def panoptic(top, names):
    colours = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    colours[block(10, 5, 30, 25)] = 1, 2, 3
    colours[block(0, 30, 80, 40)] = 9, 0, 0
    put(top / "annotations/panoptic_val2017/a.png", Image.fromarray(colours))
    segments = [
        {"id": 1 + 2 * 256 + 3 * 65536, "category_id": 0, "area": 400, "bbox": [10, 5, 20, 20]},
        {"id": 9, "category_id": 1, "area": 800, "bbox": [0, 30, 80, 10], "iscrowd": 1},
    ]
    document = {
        "images": [{"id": 5, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}],
        "annotations": [{"image_id": 5, "file_name": "a.png", "segments_info": segments}],
        "categories": [{"id": id, "name": name, "isthing": int(id == 0)} for id, name in enumerate(names)],
    }
    photos(top / "val2017", "a.jpg")
    return put(top / "annotations/panoptic_val2017.json", document)


def test_panoptic_is_read_and_exported(tmp_path):
    dataset = open_dataset(panoptic(tmp_path / "set", ["cat", "road, wet"]))
    assert found(dataset) == {"a.jpg": [("cat", (10, 5, 30, 25)), ("road, wet", (0, 30, 80, 40))]}
    assert [(item.id, item.crowd) for item in dataset.entries[0].annotations] == [(197121, False), (9, True)]
    assert [category.thing for category in dataset.vocabulary.categories] == [True, False]
    write_dataset(dataset, {("a.jpg", 9): NewLabel("snow")}, tmp_path / "out")
    assert found(open_dataset(tmp_path / "out", dataset.images))["a.jpg"][1] == ("snow", (0, 30, 80, 40))


def test_ade20ks_panoptic_conversion_gets_first_names(tmp_path):
    categories = built_in("ade20k").categories
    dataset = open_dataset(panoptic(tmp_path, [f"{category.name}, other" for category in categories]))
    assert [category.wordings for category in dataset.vocabulary.categories] == [item.wordings for item in categories]


def ade20k(top):
    rows = [f"{item.id}\t0.1\t10\t1\t{item.name}, other\r\n" for item in built_in("ade20k").categories]
    put(top / "objectInfo150.txt", "Idx\tRatio\tTrain\tVal\tName\r\n" + "".join(rows))
    photos(top / "images/validation", "a.jpg")
    values = 9 * block(0, 0, 10, 10) + 9 * block(20, 20, 30, 30) + 150 * block(40, 0, 50, 5)
    return put(top / "annotations/validation/a.png", samples.label_map(values))


def test_a_label_maps_region_is_all_of_one_class(tmp_path):
    ade20k(tmp_path)
    dataset = open_dataset(tmp_path)
    assert found(dataset) == {"a.jpg": [("windowpane", (0, 0, 30, 30)), ("flag", (40, 0, 50, 5))]}
    assert [(item.id, item.area) for item in dataset.entries[0].annotations] == [(9, 200), (150, 50)]
    assert dataset.vocabulary[8].wordings[0] == "window"
    with pytest.raises(InputError, match="no label for each region"):
        write_dataset(dataset, {}, tmp_path / "out")


def test_a_label_map_that_is_cut_short_fails_its_image_only_on_loading(tmp_path):
    file = ade20k(tmp_path)
    file.write_bytes(file.read_bytes()[:-40])
    [entry] = open_dataset(tmp_path).entries
    assert len(entry.annotations) == 1
    with pytest.raises(InputError, match="damaged"):
        entry.regions()


def test_the_mask_generators_list_gets_labels(tmp_path):
    inside = block(4, 6, 14, 16)
    records = [{"segmentation": form} for form in (Region.from_mask(inside).rle.model_dump(), inside.tolist())]
    put(photos(tmp_path / "set", "a.JPG") / "a.json", records)
    dataset = open_dataset(tmp_path / "set")
    assert (dataset.vocabulary, found(dataset)) == (None, {"a.JPG": [(None, (4, 6, 14, 16))] * 2})
    write_dataset(dataset, {("a.JPG", 2): NewLabel("cup", 0.5)}, tmp_path / "out")
    records[1].update(label="cup", label_confidence=0.5)
    assert json.loads((tmp_path / "out/a.json").read_text()) == json.loads(json.dumps(records))


def test_yolo_polygons_confidences_and_bad_lines(tmp_path):
    put(tmp_path / "obj.names", "\ufeffno\r\n\r\n 007 \r\n")
    put(tmp_path / "train.txt", "data/obj/a.jpg\n")
    lines = ["0 .25 .25 .5 .25 .5 .75", "", "1 .5 .5 .5 .5 .91", "7 .5 .5 .5 .5", "0 40 20 10 10", "0 .5"]
    put(photos(tmp_path, "a.png") / "a.txt", "\n".join(lines))
    dataset = open_dataset(tmp_path)
    [entry] = dataset.entries
    assert [category.name for category in dataset.vocabulary.categories] == ["no", "007"]
    assert [(item.id, item.category, item.area) for item in entry.annotations[:2]] == [(1, 0, 200), (3, 1, 800)]
    assert [list(region.box_xyxy) for region in entry.regions()[:2]] == [[20, 10, 40, 30], [20, 10, 60, 30]]
    assert [item.id for item in entry.annotations] == [1, 3, 4]
    causes = ["blank lines", "line 5, the coordinates are not 0-1", "line 6, the line is not", "class 7 is not"]
    assert all(cause in problem.message for cause, problem in zip(causes, dataset.problems, strict=True))


def test_yolo_fractions_are_of_the_upright_photo(tmp_path):
    make("yolo", tmp_path, {"a.jpg": [("cat", (0, 0, 40, 40))]})
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "images/a.jpg", exif=exif)
    assert found(open_dataset(tmp_path)) == {"a.jpg": [("cat", (0, 0, 20, 80))]}


def test_cvat_shapes(tmp_path):
    marks = """<box label="cat" xtl="30" ytl="15" xbr="50" ybr="25" rotation="90"/>
        <polygon label="dog" points="2,2;10,2;10,12"/> <polyline label="dog" points="1,1;5,5"/>
        <ellipse label="cat" cx="40" cy="20" rx="15" ry="5" rotation="45"/>
        <mask label="fox" rle="1, 2, 2, 1" left="7" top="3" width="3" height="2"/>"""
    dataset = open_dataset(put(photos(tmp_path, "a.jpg") / "annotations.xml", samples.cvat_text({"a.jpg": marks})))
    box, polygon, ellipse, mask = shapes(dataset.entries[0])
    assert (box.box_xyxy, polygon.box_xyxy, mask.box_xyxy) == ((35, 10, 45, 30), (2, 2, 10, 12), (8, 3, 10, 5))
    assert ellipse.mask()[4, 4] and not ellipse.mask()[4, -4], "the rotation is clockwise"
    assert mask.mask().tolist() == [[True, True], [False, True]]
    assert ["polyline" in problem.message for problem in dataset.problems] == [True]


def test_xml_entities_are_refused(tmp_path):
    file = put(tmp_path / "a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>')
    with pytest.raises(InputError, match="entities"):
        open_dataset(file)


def test_labelme_shapes(tmp_path):
    square = base64.b64encode(to_png(Image.new("L", (4, 3), 1))).decode()
    marks = [
        {"label": "cat", "points": [[2, 2], [10, 2], [10, 12]], "group_id": 0},
        {"label": "dot", "points": [[1, 1]], "shape_type": "point"},
        {"label": "cat", "points": [[20, 2], [30, 2], [30, 12]], "group_id": 0},
        {"label": "ball", "points": [[40, 20], [43, 24]], "shape_type": "circle"},
        {"label": "tile", "points": [[78, 5], [81, 7]], "shape_type": "mask", "mask": square},
        {"label": "__ignore__", "points": [[2, 2], [10, 2], [10, 12]]},
    ]
    file = put(photos(tmp_path / "set", "a.jpg") / "a.json", samples.labelme_document("a.jpg", marks))
    dataset = open_dataset(file)
    assert found(dataset) == {"a.jpg": [("cat", (2, 2, 30, 12)), ("ball", (35, 15, 45, 25)), ("tile", (78, 5, 80, 8))]}
    write_dataset(dataset, {("a.jpg", 1): NewLabel("dog")}, tmp_path / "out.json")
    labels = [shape["label"] for shape in json.loads((tmp_path / "out.json").read_text())["shapes"]]
    assert labels == ["dog", "dot", "dog", "ball", "tile", "__ignore__"]
