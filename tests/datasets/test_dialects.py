"""What labelling tools add to the formats, and the ways in which they name and turn images."""

import base64
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from reground_core.datasets import NewLabel, NoDatasetError, open_dataset, write_dataset
from reground_core.datasets.formats import brush
from reground_core.errors import InputError
from reground_core.images import read_bytes, to_png
from reground_core.regions import Region
from tests.datasets import samples
from tests.datasets.samples import HEIGHT, SCENES, WIDTH, coco_document, found, make, photos, put, shapes, studio_result

CAT, DOG = [("cat", (10, 5, 30, 25))], [("dog", (40, 10, 70, 40))]
BNDBOX = "<bndbox><xmin>30</xmin><ymin>15</ymin><xmax>50</xmax><ymax>25</ymax></bndbox>"
TRIANGLE = [(2, 2), (10, 2), (10, 12)]


def turned(file, orientation=6):
    """Stored as 80x40."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (WIDTH, HEIGHT)).save(file, exif=exif)


def block(x1, y1, x2, y2):
    inside = np.zeros((HEIGHT, WIDTH), bool)
    inside[y1:y2, x1:x2] = True
    return inside


@pytest.mark.parametrize(
    ("geometry", "box_xyxy"),
    [
        (
            f"{BNDBOX}<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
            (35, 10, 45, 30),
        ),
        ("<robndbox><cx>40</cx><cy>20</cy><w>20</w><h>10</h><angle>1.5708</angle></robndbox>", (35, 10, 45, 30)),
        (
            BNDBOX
            + "<polygon>"
            + "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(TRIANGLE))
            + "</polygon>",
            (2, 2, 10, 12),
        ),
        (
            "<polygon><username>a</username>"
            + "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in TRIANGLE)
            + "</polygon>",
            (2, 2, 10, 12),
        ),
    ],
)
def test_vocs_outlines_and_rotations(tmp_path, geometry, box_xyxy):
    others = f"<object><name>old</name><deleted>1</deleted>{BNDBOX}</object><object><name>dot</name></object>"
    put(
        photos(tmp_path, "a.jpg") / "a.xml",
        f"<annotation>{others}<object><name>cat</name>{geometry}</object></annotation>",
    )
    dataset = open_dataset(tmp_path)
    [entry], [problem] = dataset.entries, dataset.problems
    assert (found(dataset), entry.annotations[0].id) == ({"a.jpg": [("cat", box_xyxy)]}, 3)
    assert shapes(entry)[0].counts and "object 2 has no box" in problem.message


def test_cvats_rotation_and_masks_in_coco(tmp_path):
    document = coco_document({"a.jpg": [("cat", (30, 15, 50, 25))] * 3})
    box, mask, crowd = document["annotations"]
    box["attributes"] = {"occluded": False, "rotation": 90}
    crowd.update(iscrowd=1, segmentation=Region.from_mask(block(4, 6, 14, 16)).rle.model_dump())
    mask.update(crowd, id=7, attributes={"occluded": False})
    [entry] = open_dataset(put(photos(tmp_path, "a.jpg") / "set.json", document)).entries
    assert shapes(entry)[0].box_xyxy == (35, 10, 45, 30)
    assert [item.crowd for item in entry.annotations] == [False, False, True]


def test_upright_boxes_overrule_a_stored_size_and_settle_the_other_photos(tmp_path):
    scenes = {"a.jpg": [("cat", (5, 50, 30, 75))], "b.jpg": CAT}
    for name in scenes:
        turned(tmp_path / name)
    dataset = open_dataset(put(tmp_path / "set.json", coco_document(scenes)))
    assert (found(dataset), [entry.declared_wh for entry in dataset.entries]) == (scenes, [(HEIGHT, WIDTH)] * 2)
    assert [problem.image for problem in dataset.problems] == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize(("orientation", "problems"), [(8, 0), (3, 1)])
def test_masks_of_stored_pixels_keep_them_and_a_half_turn_is_listed(tmp_path, orientation, problems):
    turned(tmp_path / "set/a.jpg", orientation)
    rle = Region.from_mask(block(4, 6, 14, 16)).rle.model_dump()
    put(tmp_path / "set/a.json", [{"segmentation": rle, "bbox": [4, 6, 10, 10], "label": "cat"}])
    dataset = open_dataset(tmp_path / "set")
    assert (shapes(dataset.entries[0])[0].note, len(dataset.problems)) == (None, problems)
    write_dataset(dataset, {}, tmp_path / "out", format="yolo")
    assert list(found(open_dataset(tmp_path / "out")).values()) == [[("cat", (4, 6, 14, 16))]]


@pytest.mark.parametrize(
    ("field", "name"),
    [
        ("file_name", "https://example.invalid/x/my%20cat.jpg?sig=1"),
        ("file_name", "/data/local-files/?d=pets/my%20cat.jpg"),
        ("file_name", "/data/upload/2/0a1b2c3d-my cat.jpg"),
        ("file_name", "my cat"),
        ("coco_url", "s3://bucket/my cat.jpg"),
    ],
)
def test_names_that_are_urls_or_have_no_suffix(tmp_path, field, name):
    document = coco_document({"": CAT})
    document["images"] = [{"id": 0, field: name}]
    assert found(open_dataset(put(photos(tmp_path / "images", "my cat.jpg").parent / "a.json", document))) == {
        "my cat.jpg": CAT
    }


@pytest.mark.parametrize("name", ["train/1.jpg", "/home/kim/train/1.jpg", "1.jpg"])
@pytest.mark.parametrize("images", ["images", "images/val"])
def test_a_missing_image_is_never_another_splits(tmp_path, name, images):
    photos(tmp_path / "images", "val/1.jpg", "train/2.jpg")
    file = put(tmp_path / "train.json", coco_document({name: CAT}))
    path = open_dataset(file, tmp_path / images).entries[0].path
    assert path is None or (name, images) == ("1.jpg", "images/val")


def test_label_files_keep_to_their_splits_images(tmp_path):
    make("yolo", tmp_path, {"train/1.jpg": CAT, "train/2.jpg": CAT, "val/1.jpg": DOG, "val/2.jpg": DOG})
    (tmp_path / "images/train/1.jpg").unlink()
    dataset = open_dataset(tmp_path / "labels/train", tmp_path / "images")
    assert [entry.path for entry in dataset.entries] == [None, tmp_path / "images/train/2.jpg"]


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_a_split_with_no_images_at_all_takes_no_others(tmp_path, format):
    make("yolo", tmp_path, {"train/1.jpg": CAT, "val/1.jpg": DOG})
    shutil.rmtree(tmp_path / "images/train")
    labels = (
        tmp_path / "labels/train" if format == "yolo" else put(tmp_path / "train.json", coco_document({"1.jpg": CAT}))
    )
    assert open_dataset(labels, tmp_path / "images").entries[0].path is None
    with pytest.raises(InputError, match="cannot find the images"):
        open_dataset(labels)


def test_validation_labels_may_be_of_images_in_train(tmp_path):
    file = put(photos(tmp_path, "train2017/1.jpg") / "val.json", coco_document({"1.jpg": CAT}))
    assert found(open_dataset(file)) == {"train2017/1.jpg": CAT}


def test_two_names_never_share_one_flattened_image(tmp_path):
    file = put(photos(tmp_path, "1.jpg") / "set.json", coco_document({"north/1.jpg": CAT, "south/1.jpg": DOG}))
    assert [entry.path for entry in open_dataset(file).entries] == [None, None]


def test_cvats_subsets_are_folders_and_splits(tmp_path):
    box = '<box label="cat" xtl="10" ytl="5" xbr="30" ybr="25"/>'
    text = samples.cvat_text({'f1" subset="Train': box, 'f1" subset="Validation': box})
    file = put(photos(tmp_path / "set/images", "Train/f1.PNG", "Validation/f1.PNG").parent / "annotations.xml", text)
    assert open_dataset(file).splits == ["train", "val"]
    write_dataset(open_dataset(file, split="valid"), {("Validation/f1.PNG", 1): NewLabel("dog")}, tmp_path / "out.xml")
    result = open_dataset(tmp_path / "out.xml", tmp_path / "set/images")
    assert found(result) == {"Train/f1.PNG": CAT, "Validation/f1.PNG": [("dog", CAT[0][1])]}


def test_labelmes_way_to_its_image_and_its_embedded_picture(tmp_path):
    box = [{"label": "cat", "shape_type": "rectangle", "points": [[10, 5], [30, 25]]}]
    photos(tmp_path / "images", "a.jpg")
    put(tmp_path / "notes/a.json", {"shapes": box, "imagePath": "..\\shots\\a.jpg"})
    assert open_dataset(tmp_path / "notes").entries[0].path == tmp_path / "images/a.jpg"
    photos(tmp_path / "shots", "a.jpg")
    assert open_dataset(tmp_path / "notes").entries[0].path == tmp_path / "shots/a.jpg"

    picture = to_png(Image.new("RGB", (WIDTH, HEIGHT), "red"))
    document = {"shapes": box, "imagePath": "b.png", "imageData": base64.b64encode(picture).decode()}
    dataset = open_dataset(put(tmp_path / "alone/b.json", document))
    assert (found(dataset), read_bytes(dataset.entries[0].path)) == ({"b.png": CAT}, picture)
    write_dataset(dataset, {}, tmp_path / "out", format="coco")
    assert (tmp_path / "out/images/train/b.png").read_bytes() == picture


def test_two_objects_of_one_labelme_group_stay_two_under_one_name(tmp_path):
    marks = [
        {"label": name, "points": [[x + left, y] for x, y in TRIANGLE], "group_id": 1}
        for name, left in (("cat", 0), ("dog", 20), ("dog", 40))
    ]
    dataset = open_dataset(put(photos(tmp_path / "set", "a.jpg") / "a.json", samples.labelme_document("a.jpg", marks)))
    write_dataset(dataset, {("a.jpg", 2): NewLabel("cat")}, tmp_path / "out")
    assert found(open_dataset(tmp_path / "out")) == {"a.jpg": [("cat", (2, 2, 10, 12)), ("cat", (22, 2, 50, 12))]}


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "cvat"])
def test_a_class_spelt_two_ways_is_one_and_keeps_both_on_export(tmp_path, format):
    scenes = {"a.jpg": [(name, CAT[0][1]) for name in ("big_cat", "Big Cat", "dog")]}
    dataset = open_dataset(make(format, tmp_path / "set", scenes, ["big_cat", "Big Cat", "dog"]))
    assert [item.category for item in dataset.entries[0].annotations] == [0, 0, 1]
    assert "'Big Cat'" in dataset.problems[0].message
    write_dataset(
        dataset, {("a.jpg", item.id): NewLabel("big cat") for item in dataset.entries[0].annotations}, tmp_path / "out"
    )
    scenes["a.jpg"][2] = "big_cat", CAT[0][1]
    [result], [expected] = (
        open_dataset(top).files[-1:]
        for top in (tmp_path / "out", make(format, tmp_path / "meant", scenes, ["big_cat", "Big Cat", "dog"]))
    )
    assert "".join(expected.read_text().split()) in "".join(result.read_text().split())


def test_label_studios_shapes(tmp_path):
    mask = {"format": "rle", "rle": brush.encode(block(4, 6, 14, 16)), "brushlabels": ["fox"]}
    results = [
        studio_result("rectangle", {"x": 50, "y": 25, "width": 25, "height": 25, "rotation": 90}, "a"),
        studio_result("labels", {"labels": ["cat"]}, "a"),
        studio_result("polygonlabels", {"points": [[10, 10], [50, 10], [50, 50]], "polygonlabels": ["dog"]}, "b"),
        studio_result("ellipselabels", {"x": 50, "y": 50, "radiusX": 25, "radiusY": 25, "ellipselabels": []}, "c"),
        studio_result("brushlabels", mask, "d"),
        {"type": "relation", "from_id": "a", "to_id": "b"},
    ]
    task = {"data": {"image": "a.jpg"}, "annotations": [{"result": results}, {"result": [], "was_cancelled": True}]}
    dataset = open_dataset(put(photos(tmp_path, "a.jpg") / "tasks.json", [task]))
    boxes = [(30, 10, 40, 30), (8, 4, 40, 20), (20, 10, 60, 30), (4, 6, 14, 16)]
    assert found(dataset) == {"a.jpg": list(zip(["cat", "dog", None, "fox"], boxes, strict=True))}
    labels = {("a.jpg", id): NewLabel("owl") for id in "ac"}
    write_dataset(dataset, labels, tmp_path / "out.json", remove=[("a.jpg", "b")])
    written = json.loads((tmp_path / "out.json").read_text())[0]["annotations"][0]["result"]
    assert [result["type"] for result in written] == ["rectangle", "labels", "ellipselabels", "brushlabels"]
    assert [name for name, _ in found(open_dataset(tmp_path / "out.json"))["a.jpg"]] == ["owl", "owl", "fox"]


def test_a_brush_mask_with_literal_runs():
    """Two pixels: a run of four zeros, and then four bytes one by one."""
    bits = f"{8:032b}{7:05b}0010001101111111" + "100011" + "0" * 8 + "000011" + "00000001" * 3 + "11111111"
    packed = np.packbits([int(bit) for bit in bits]).tolist()
    assert brush.decode(packed, (2, 1)).tolist() == [[False, True]]
    with pytest.raises(InputError, match="another size"):
        brush.decode(packed, (3, 1))


def test_coco_results_take_images_and_classes_from_the_dataset_beside_them(tmp_path):
    top = make("coco", tmp_path / "set")
    records = [{"image_id": 1, "category_id": 10, "bbox": [40, 10, 30, 30], "score": 0.5}]
    dataset = open_dataset(put(top / "annotations/detections.json", records))
    assert (dataset.format, found(dataset)) == ("coco-results", {"a.jpg": [], "b.jpg": DOG})
    assert open_dataset(top).format == "coco"
    write_dataset(dataset, {("b.jpg", 1): NewLabel("cat")}, tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [records[0] | {"category_id": 0}]
    with pytest.raises(InputError, match=r"reach instances\.json too"):
        write_dataset(dataset, {("b.jpg", 1): NewLabel("fox")}, tmp_path / "new.json")
    write_dataset(dataset, {("b.jpg", 1): NewLabel("fox")}, tmp_path / "new")
    assert found(open_dataset(tmp_path / "new/detections.json"))["b.jpg"][0][0] == "fox"
    with pytest.raises(InputError, match="put it beside the COCO file"):
        open_dataset(put(top / "annotations/other.json", [records[0] | {"image_id": 9}]))


def test_a_folder_for_each_class(tmp_path):
    top, whole = photos(tmp_path / "set", "train/cat/1.jpg", "train/dog/1.jpg", "val/dog/2.jpg"), (0, 0, WIDTH, HEIGHT)
    dataset = open_dataset(top)
    assert (dataset.format, dataset.splits, found(dataset)["val/dog/2.jpg"]) == (
        "folders",
        ["train", "val"],
        [("dog", whole)],
    )
    write_dataset(dataset, {("train/cat/1.jpg", 1): NewLabel("dog")}, tmp_path / "out", remove=[("val/dog/2.jpg", 1)])
    assert sorted(file.relative_to(tmp_path / "out").as_posix() for file in (tmp_path / "out").rglob("*.jpg")) == [
        "train/dog/1.jpg",
        "train/dog/1_.jpg",
    ]
    with pytest.raises(InputError, match="a folder cannot be named"):
        write_dataset(dataset, {("train/cat/1.jpg", 1): NewLabel("../cat")}, tmp_path / "other")


def test_only_a_folder_with_nothing_like_labels_has_no_dataset(tmp_path):
    put(photos(tmp_path, *SCENES) / "notes.txt", "from the north field")
    with pytest.raises(NoDatasetError):
        open_dataset(tmp_path)
    dataset = open_dataset(tmp_path, format="photos")
    assert (found(dataset), dataset.vocabulary) == ({"a.jpg": [], "b.jpg": []}, None)
    put(tmp_path / "a.txt", "Car 0.0 0 1.5 10 5 30 25")
    with pytest.raises(InputError, match=r"a\.txt is in none of them") as error:
        open_dataset(tmp_path)
    assert not isinstance(error.value, NoDatasetError)
