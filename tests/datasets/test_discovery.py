import shutil

import pytest

from reground_core.datasets import open_dataset
from reground_core.errors import InputError
from tests.datasets.samples import SCENES, WRITERS, coco_document, found, make, photos, put

CAT = [("cat", (10, 5, 30, 25))]
DOG = [("dog", (40, 10, 70, 40))]


def test_two_datasets_of_one_split_are_refused_with_a_list(tmp_path):
    for split in ("train2017", "val2017"):
        put(tmp_path / f"annotations/instances_{split}.json", coco_document())
        put(tmp_path / f"annotations/captions_{split}.json", {"images": [], "annotations": []})
        photos(tmp_path / split, *SCENES)
    assert list(found(open_dataset(tmp_path))) == [
        f"{split}2017/{name}" for split in ("train", "val") for name in SCENES
    ]
    put(tmp_path / "annotations/keypoints_val2017.json", coco_document())
    with pytest.raises(InputError, match=r"instances_val2017.json \(coco\), \S+keypoints_val2017.json \(coco\)$"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path / "annotations/instances_val2017.json").images == tmp_path / "val2017"


def test_a_data_yaml_from_another_computer(tmp_path):
    make("yolo", tmp_path / "train", {"a.jpg": CAT})
    make("yolo", tmp_path / "valid", {"a.jpg": DOG})
    for file in list(tmp_path.glob("*/data.yaml")):
        file.unlink()
    settings = put(tmp_path / "pets.yaml", "train: D:\\x\\train\\images\nval: ../valid/images\nnames: {0: cat, 1: dog}")
    assert found(open_dataset(settings)) == {"train/images/a.jpg": CAT, "valid/images/a.jpg": DOG}
    assert found(open_dataset(settings, tmp_path / "valid/images")) == {"a.jpg": DOG}
    assert found(open_dataset(tmp_path / "train")) == {"a.jpg": CAT}


def test_two_formats_in_one_folder_are_told_apart_by_format(tmp_path):
    make("yolo", make("labelme", tmp_path))
    with pytest.raises(InputError, match="several datasets"):
        open_dataset(tmp_path / "labels")
    assert open_dataset(tmp_path / "labels", format="yolo").format == "yolo"


@pytest.mark.parametrize("format", WRITERS)
def test_one_name_in_two_folders_is_kept_apart(tmp_path, format):
    scenes = {"north/a.JPG": CAT, "south/a.JPG": DOG}
    assert found(open_dataset(make(format, tmp_path, scenes))) == scenes


@pytest.mark.parametrize("written", ["sub\\a.jpg", "C:\\photos\\sub\\a.jpg", "/home/kim/a.jpg", "a.jpg", "sub/A.JPG"])
def test_file_names_from_other_computers(tmp_path, written):
    images = photos(tmp_path / "images", "sub/a.jpg", "sub/a.png")
    [entry] = open_dataset(put(tmp_path / "set.json", coco_document({written: CAT}))).entries
    assert (entry.name, entry.path) == ("sub/a.jpg", images / "sub/a.jpg")


def test_a_missing_image_is_not_taken_from_a_sister_folder(tmp_path):
    file = put(tmp_path / "set.json", coco_document({"north/a.jpg": CAT}))
    assert open_dataset(file, photos(tmp_path / "images", "south/a.jpg")).entries[0].path is None


@pytest.mark.parametrize("format", ["sam", "yolo", "voc", "labelme"])
def test_missing_and_unreadable_files_are_named(tmp_path, format):
    dataset = open_dataset(make(format, tmp_path, SCENES | {"c.jpg": CAT}))
    (tmp_path / "images/b.jpg").unlink()
    dataset.entries[2].file.write_bytes(b"\xff\xfe?")
    dataset = open_dataset(tmp_path)
    assert [entry.path for entry in dataset.entries] == [tmp_path / "images/a.jpg", None]
    missing, unreadable, unlabelled = (problem.message for problem in dataset.problems)
    assert "missing" in missing and "not UTF-8" in unreadable and "no readable label file" in unlabelled


def test_images_never_come_from_outside_their_folder(tmp_path):
    photos(tmp_path, "private.jpg")
    scenes = {"../private.jpg": CAT, str(tmp_path / "private.jpg"): CAT}
    dataset = open_dataset(put(tmp_path / "set.json", coco_document(scenes)), photos(tmp_path / "images", "a.jpg"))
    assert [entry.path for entry in dataset.entries] == [None, None]


@pytest.mark.parametrize("format", WRITERS)
def test_links_work_but_never_lead_out_of_the_root(tmp_path, format):
    top = make(format, tmp_path / "data/set")
    (top / "images/b.jpg").unlink()
    (top / "images/b.jpg").symlink_to(photos(tmp_path, "b.jpg") / "b.jpg")
    assert [entry.path is None for entry in open_dataset(top, root=tmp_path / "data").entries] == [False, True]

    (top / "images").rename(tmp_path / "elsewhere")
    (top / "images").symlink_to(tmp_path / "elsewhere")
    assert found(open_dataset(top)) == SCENES
    with pytest.raises(InputError, match="cannot find the images"):
        open_dataset(top, root=tmp_path / "data")
    with pytest.raises(InputError, match="outside the data folder"):
        open_dataset(top, top / "images", root=tmp_path / "data")


def test_label_files_and_data_yaml_never_lead_out_of_the_root(tmp_path):
    outside, top = make("yolo", tmp_path / "outside"), make("yolo", tmp_path / "data")
    (top / "labels/b.txt").unlink()
    (top / "labels/b.txt").symlink_to(outside / "labels/b.txt")
    assert open_dataset(top, root=top).files == [top / "data.yaml", top / "labels/a.txt"]

    settings = put(tmp_path / "other/data.yaml", f"path: {outside}\ntrain: images\nnames: [cat, dog, bird]")
    assert found(open_dataset(settings)) == SCENES
    with pytest.raises(InputError, match="no labels that can be found"):
        open_dataset(settings, root=settings.parent)


@pytest.mark.parametrize("format", WRITERS)
def test_the_digest_follows_content_and_not_place(tmp_path, format):
    dataset = open_dataset(make(format, tmp_path / "here"))
    moved = open_dataset(shutil.copytree(tmp_path / "here", tmp_path / "there"))
    assert moved.digest() == dataset.digest()
    moved.files[-1].write_bytes(moved.files[-1].read_bytes() + b"\n")
    assert moved.digest() != dataset.digest()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"images": [', "not valid JSON"),
        ('{"images": [{}], "annotations": [], "categories": []}', "'id' is missing"),
        ('{"images": 3, "annotations": [], "categories": []}', "wrong type"),
        ("{}", "known format"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(put(tmp_path / "set.json", text))


@pytest.mark.parametrize("format", ["sam", "voc", "labelme"])
def test_a_label_file_chooses_between_a_jpg_and_a_png(tmp_path, format):
    photos(make(format, tmp_path, {"a.png": CAT}) / "images", "a.jpg")
    dataset = open_dataset(tmp_path)
    assert (found(dataset), [problem.image for problem in dataset.problems]) == ({"a.png": CAT}, ["a.jpg"])


def test_a_yolo_label_that_fits_two_images_names_both(tmp_path):
    photos(make("yolo", tmp_path, {"a.jpg": CAT}) / "images", "a.png")
    assert open_dataset(tmp_path).problems[0].message == "a.txt fits a.jpg and a.png; the first is used"
