import json

import pytest

from reground_core.datasets import NewLabel, open_dataset, write_dataset
from reground_core.errors import InputError
from tests.datasets.samples import EVERY_WRITER, coco_document, found, make, photos, put

CAT, DOG = [("cat", (10, 5, 30, 25))], [("dog", (40, 10, 70, 40))]


@pytest.mark.parametrize("format", EVERY_WRITER)
def test_all_splits_are_one_dataset_and_one_export(tmp_path, format):
    make(format, tmp_path / "set/train", {"a.jpg": CAT})
    make(format, tmp_path / "set/valid", {"a.jpg": DOG})
    dataset = open_dataset(tmp_path / "set")
    both = {"train/images/a.jpg": CAT, "valid/images/a.jpg": DOG}
    assert (found(dataset), dataset.splits, dataset.problems) == (both, ["train", "val"], [])
    assert found(open_dataset(dataset.path, dataset.images)) == both
    assert found(open_dataset(tmp_path / "set", split="valid")) == {"a.jpg": DOG}
    with pytest.raises(InputError, match="no split 'test'; its splits are: train, val"):
        open_dataset(tmp_path / "set", split="test")

    key = "valid/images/a.jpg", dataset.entries[1].annotations[0].id
    write_dataset(dataset, {key: NewLabel("cat")}, tmp_path / "out")
    assert found(open_dataset(tmp_path / "out")) == both | {key[0]: [("cat", DOG[0][1])]}


def test_each_coco_split_keeps_its_ids_and_gains_the_classes_that_it_needs(tmp_path):
    put(
        photos(tmp_path / "set/train", "a.jpg") / "_annotations.coco.json",
        coco_document({"a.jpg": CAT}, ["owl", "cat"]),
    )
    put(photos(tmp_path / "set/test", "a.jpg") / "_annotations.coco.json", coco_document({"a.jpg": DOG * 3}, ["dog"]))
    labels = {("test/a.jpg", id): NewLabel(name) for id, name in enumerate(["cat", "fox"])}
    write_dataset(open_dataset(tmp_path / "set"), labels, tmp_path / "out")
    train, test = (
        json.loads((tmp_path / f"out/{name}/_annotations.coco.json").read_text()) for name in ("train", "test")
    )
    assert [record["category_id"] for record in test["annotations"]] == [10, 11, 0]
    assert train["categories"][-1] == {"id": 11, "name": "fox"}


@pytest.mark.parametrize(
    "added", ["labels/train/b.txt", "images/val/b.jpg", "labels/test/b.txt", "labels/val/new/b.txt"]
)
def test_a_file_that_is_added_changes_one_of_the_folders(tmp_path, added):
    make("yolo", tmp_path, {"train/a.jpg": CAT, "val/a.jpg": DOG})
    put(tmp_path / "data.yaml", "names: [cat, dog]")
    folders = open_dataset(tmp_path).folders
    before = [sorted(folder.iterdir()) for folder in folders]
    put(tmp_path / added, "")
    assert [sorted(folder.iterdir()) for folder in folders] != before
