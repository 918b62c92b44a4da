"""YOLO's lines and settings, as Ultralytics, Darknet, Roboflow and CVAT write them."""

import numpy as np
import pytest
import yaml

from reground_core.datasets import NewLabel, open_dataset, write_dataset
from reground_core.errors import InputError
from tests.datasets.samples import found, make, photos, put

CAT, DOG = [("cat", (10, 5, 30, 25))], [("dog", (40, 10, 70, 40))]
BOX = "0.25 0.375 0.25 0.5"


def lines_of(top, text, names="cat\ndog\n"):
    photos(top / "images", "a.jpg")
    put(top / "labels/a.txt", text)
    if names:
        put(top / "classes.txt", names)
    return open_dataset(top / "labels")


def split(top, name, marks):
    """`images/NAME` and `labels/NAME`, with no data.yaml."""
    make("yolo", top, {f"{name}/1.jpg": marks})
    (top / "data.yaml").unlink()


@pytest.mark.parametrize(
    ("rest", "kept"),
    [
        ("0.87", ""),
        ("12", ""),
        ("0.87 1", ""),
        ("0.87 40", ""),
        ("0.2 0.3 2 0 0 0", " 0.2 0.3 2 0 0 0"),
        ("0.2 0.3 2 0.3 0.4 1 0.2 0.5 2 0.91", " 0.2 0.3 2 0.3 0.4 1 0.2 0.5 2"),
    ],
)
def test_what_follows_a_box_is_no_polygon_and_only_keypoints_are_exported(tmp_path, rest, kept):
    dataset = lines_of(tmp_path / "set", f"0 {BOX} {rest}\n")
    assert (found(dataset), dataset.problems, dataset.entries[0].regions()[0].polygon) == ({"a.jpg": CAT}, [], None)
    write_dataset(dataset, {}, tmp_path / "out")
    assert (tmp_path / "out/labels/a.txt").read_text() == f"0 {BOX}{kept}\n"
    assert ("kpt_shape" in (tmp_path / "out/data.yaml").read_text()) == bool(kept)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_predicted_keypoints_are_known_by_lying_in_their_box(tmp_path, dimensions):
    points = np.random.default_rng(0).uniform((0.13, 0.13, 0), (0.37, 0.62, 1), (6, 17, 3))[..., :dimensions]
    text = "".join(f"0 {BOX} {' '.join(f'{value:.4f}' for value in row.flat)}\n" for row in points)
    assert found(lines_of(tmp_path, text)) == {"a.jpg": CAT * 6}


@pytest.mark.parametrize("rest", ["", " 0.9", " 0.9 7"])
@pytest.mark.parametrize("outline", [".25 .25 .35 .25 .35 .35 .25 .35", ".25 .25 .35 .25 .35 .35"])
def test_a_small_polygon_stays_one(tmp_path, outline, rest):
    dataset = lines_of(tmp_path, f"1 {outline}{rest}")
    assert (found(dataset), dataset.problems) == ({"a.jpg": [("dog", (20, 10, 28, 14))]}, [])


def test_kpt_shape_counts_in_a_yaml_beside_the_names_file(tmp_path):
    put(tmp_path / "pose.yml", "kpt_shape: [1, 2]\n")
    dataset = lines_of(tmp_path, f"0 {BOX} 0.9 0.9")
    assert found(dataset) == {"a.jpg": CAT} and tmp_path / "pose.yml" in dataset.files


def test_a_box_drawn_upwards_is_read_and_exported_with_its_size(tmp_path):
    dataset = lines_of(tmp_path / "set", "0 0.25 0.375 -0.25 -0.5  # kept")
    assert (found(dataset), dataset.problems) == ({"a.jpg": CAT}, [])
    write_dataset(dataset, {}, tmp_path / "out")
    assert (tmp_path / "out/labels/a.txt").read_text() == f"0 {BOX} # kept"


@pytest.mark.parametrize(
    ("names", "ids", "expected"),
    [
        ("cat\n\ndog\nfox\n", (0, 2), ["cat", "dog"]),
        ("cat\n\ndog\n", (0, 1), ["cat", "dog"]),
        ("\ncat\ndog\n", (1, 2), ["cat", "dog"]),
        ("cat\r\r\ndog\r\r\nfox\r\r\n", (0, 2), ["cat", "fox"]),
    ],
)
def test_a_blank_line_never_shifts_the_ids(tmp_path, names, ids, expected):
    dataset = lines_of(tmp_path / "set", "".join(f"{id} {BOX}\n" for id in (*ids, ids[0])), names)
    assert [name for name, _ in found(dataset)["a.jpg"]] == [*expected, expected[0]]
    write_dataset(dataset, {("a.jpg", 3): NewLabel("owl")}, tmp_path / "out")
    for class_file in ("classes.txt", "data.yaml"):
        assert [name for name, _ in found(open_dataset(tmp_path / "out" / class_file))["a.jpg"]] == [*expected, "owl"]


@pytest.mark.parametrize(
    ("renamed", "expected"), [((1, 2), ["owl", "fox"]), ((2,), ["class 0", "class 1", "owl", "fox"])]
)
def test_labels_need_no_names_file(tmp_path, renamed, expected):
    dataset = lines_of(tmp_path / "set", f"1 {BOX}\n0 {BOX}\n", names=None)
    assert (dataset.vocabulary, dataset.problems) == (None, [])
    write_dataset(dataset, {("a.jpg", id): NewLabel("fox") for id in renamed}, tmp_path / "out", classes=["owl", "fox"])
    result = open_dataset(tmp_path / "out")
    assert [category.name for category in result.vocabulary.categories] == expected
    assert found(result)["a.jpg"][1] == ("fox", (10, 5, 30, 25))


def test_what_is_no_label_is_no_region_and_stays_as_it_is(tmp_path):
    side = put(tmp_path / "set/labels/scores-a.txt", "0.91\n0.8\n")
    dataset = lines_of(tmp_path / "set", f"10 10 50 10 50 40 10 40\n9 {BOX}\n")
    assert [(entry.name, len(entry.annotations)) for entry in dataset.entries] == [("a.jpg", 1)]
    write_dataset(dataset, {}, tmp_path / "out", unnamed="class")
    assert (tmp_path / "out/labels/a.txt").read_text() == f"10 10 50 10 50 40 10 40\n2 {BOX}\n"
    assert side.read_text() == (tmp_path / "out/labels/scores-a.txt").read_text() == "0.91\n0.8\n"


def test_background_frames_hide_nothing_and_are_entries(tmp_path):
    make("yolo", tmp_path / "set", {f"{number:02}.jpg": [] for number in range(60)} | {"z.jpg": CAT})
    photos(tmp_path / "set/images", "bare.jpg")
    dataset = open_dataset(tmp_path / "set/labels")
    assert [entry.name for entry in dataset.entries[-2:]] == ["z.jpg", "bare.jpg"]
    write_dataset(dataset, {("z.jpg", 1): NewLabel("dog")}, tmp_path / "out")
    assert found(open_dataset(tmp_path / "out")) == found(dataset) | {"z.jpg": [("dog", CAT[0][1])]}


@pytest.mark.parametrize("path", ["../other", "{top}/other", "other"])
def test_path_leads_to_the_dataset_that_ultralytics_would_open(tmp_path, path):
    split(tmp_path / "project", "train", CAT)
    split(tmp_path / "other", "train", DOG)
    text = f"path: {path.format(top=tmp_path)}\ntrain: images/train\nnames: [cat, dog]"
    dataset = open_dataset(put(tmp_path / "project/data.yaml", text))
    assert found(dataset) == {"1.jpg": DOG} and "not to the labels that lie beside it" in dataset.problems[0].message
    write_dataset(dataset, {("1.jpg", 1): NewLabel("cat")}, tmp_path / "out")
    assert found(open_dataset(tmp_path / "out/data.yaml")) == {"1.jpg": [("cat", DOG[0][1])]}


def test_a_dataset_that_has_moved_and_the_key_validation(tmp_path):
    split(tmp_path, "train", CAT)
    split(tmp_path, "held", DOG)
    text = "path: ../datasets/pets\ntrain: images/train\nvalidation: images/held\ntest:\nnames: [cat, dog]"
    dataset = open_dataset(put(tmp_path / "data.yaml", text))
    assert (found(dataset), dataset.splits) == ({"train/1.jpg": CAT, "held/1.jpg": DOG}, ["train", "val"])
    assert found(open_dataset(tmp_path)) == found(dataset) and not dataset.problems


def test_a_missing_split_is_not_replaced_by_another(tmp_path):
    make("yolo", tmp_path, {"1.jpg": CAT})
    with pytest.raises(InputError, match="`val` split, /kaggle/valid/images, has no labels"):
        open_dataset(put(tmp_path / "data.yaml", "val: /kaggle/valid/images\nnames: [cat]"))


@pytest.mark.parametrize("start", ["./images", "data/images", "C:\\set\\images"])
def test_lists_of_images_are_read_and_exported_as_folders(tmp_path, start):
    top = make("yolo", tmp_path / "set", {"1.jpg": CAT, "2.jpg": DOG, "unlisted.jpg": DOG})
    photos(top / "images", "bare.jpg")
    put(top / "fit.txt", f"{start}/1.jpg\n{start}/bare.jpg\n")
    put(top / "check.txt", f"{start}/2.jpg\n")
    put(top / "data.yaml", "path: .\ntrain: fit.txt\nval: check.txt\ndownload: get.sh\nnames: [cat, dog]")
    dataset = open_dataset(top)
    assert [(entry.name, entry.split) for entry in dataset.entries] == [
        ("1.jpg", "train"),
        ("bare.jpg", "train"),
        ("2.jpg", "val"),
    ]
    assert top / "fit.txt" in dataset.files
    write_dataset(dataset, {}, tmp_path / "out")
    settings = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert settings == {"train": "images/train", "val": "images/val", "names": ["cat", "dog"]}
    assert found(open_dataset(tmp_path / "out")) == {"train/1.jpg": CAT, "train/bare.jpg": [], "val/2.jpg": DOG}


@pytest.mark.parametrize(
    "text",
    [
        "{path: /old, train: images, val: images, nc: 3, names: [cat, dog, bird]}",
        "---\ntrain: &all images\nval: *all\nnames: [cat, dog, bird]\n",
        "train:\n  - images  # all\nnames:\n  0: cat\n  1: dog\n  2: bird\npath: /old",
    ],
)
def test_no_form_of_data_yaml_leads_back_to_the_old_labels(tmp_path, text):
    write_dataset(open_dataset(put(make("yolo", tmp_path / "set") / "pets.yaml", text)), {}, tmp_path / "out")
    for name in ("pets.yaml", "data.yaml"):
        settings = yaml.safe_load((tmp_path / "out" / name).read_text())
        assert (settings["train"], settings["val"], "path" in settings) == ("images", "images", False)


def test_splits_that_number_their_classes_differently_get_one_numbering(tmp_path):
    make("yolo", tmp_path / "set/train", {"1.jpg": CAT}, ["cat", "dog"])
    make("yolo", tmp_path / "set/val", {"1.jpg": DOG}, ["dog", "cat"])
    write_dataset(open_dataset(tmp_path / "set"), {}, tmp_path / "out")
    assert found(open_dataset(tmp_path / "out")) == {"train/1.jpg": CAT, "val/1.jpg": DOG}
