import json
import pickle
from fractions import Fraction

import pytest

from reground_core.datasets import open_dataset
from reground_core.datasets.phrases import class_phrases, is_phrase_dataset, open_phrases
from reground_core.errors import InputError
from tests.datasets.samples import coco_document, make, photos, put, shapes


def phrases(dataset) -> dict:
    return {
        entry.name: [(item.phrase, item.entity, item.boxes_xyxy) for item in entry.annotations]
        for entry in dataset.entries
    }


def test_jsonl(tmp_path):
    lines = [
        {"image": "images/a.jpg", "phrase": "two cats", "boxes_xyxy": [[2, 2, 9, 9], [20, 2, 30, 9]], "entity": 4},
        {"image": "images/a.jpg", "phrase": "a dog", "boxes_xyxy": [[9, 9, 2, 2]]},
    ]
    photos(tmp_path / "images", "a.jpg")
    put(tmp_path / "phrases.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
    dataset = open_phrases(tmp_path)
    assert is_phrase_dataset(tmp_path) and dataset.vocabulary is None
    assert phrases(dataset) == {"a.jpg": [("two cats", "4", ((2, 2, 9, 9), (20, 2, 30, 9)))]}
    assert shapes(dataset.entries[0])[0].box_xyxy == (2, 2, 30, 9)
    assert [problem.message[:6] for problem in dataset.problems] == ["line 3"]


def test_flickr30k_entities(tmp_path):
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>41</xmax><ymax>21</ymax></bndbox>".format
    objects = [f"<name>1</name><name>2</name>{box(11)}", f"<name>2</name>{box(31)}", "<name>3</name><scene>1</scene>"]
    put(tmp_path / "Annotations/7.xml", f"<annotation>{''.join(f'<object>{o}</object>' for o in objects)}</annotation>")
    text = "[/EN#1/people A man] in [/EN#3/scene a park] [/EN#0/notvisual today] .\n[/EN#2/people/other Two men] ."
    put(tmp_path / "Sentences/7.txt", text)
    put(tmp_path / "test.txt", "7\r\n")
    put(tmp_path / "val.txt", "8\n")
    photos(tmp_path / "flickr30k-images", "7.jpg")
    with pytest.raises(InputError, match="--split: test, val"):
        open_phrases(tmp_path)
    assert phrases(open_phrases(tmp_path, split="test")) == {
        "7.jpg": [("A man", "1", ((10, 0, 40, 20),)), ("Two men", "2", ((10, 0, 40, 20), (30, 0, 40, 20)))]
    }


def refer(top, references):
    photos(top / "images/mscoco/images/train2014", "a.jpg", "b.jpg")
    folder = put(top / "refcoco+/instances.json", coco_document()).parent
    (folder / "refs(unc).p").write_bytes(pickle.dumps(references, protocol=0))
    return folder


def test_refcoco(tmp_path):
    folder = refer(
        tmp_path,
        [
            {"image_id": 0, "ann_id": 1, "split": "testA", "sentences": [{"sent": "big dog"}, {"sent": "the pup"}]},
            {"image_id": 1, "ann_id": 100, "split": "train", "sentences": [{"sent": "bird"}]},
        ],
    )
    boxes = ((40, 10, 70, 40),)
    assert phrases(open_phrases(folder, split="testA")) == {"a.jpg": [("big dog", "1", boxes), ("the pup", "1", boxes)]}
    with pytest.raises(InputError, match="no split 'val'; it has testA, train"):
        open_phrases(folder, split="val")
    with pytest.raises(InputError, match="outside the data folder"):
        open_phrases(folder, split="testA", root=tmp_path / "images")


def test_referit_has_two_sources_nested_images_and_ids_of_text(tmp_path):
    photos(tmp_path / "images/saiapr_tc-12/19/images", "19579.jpg")
    document = coco_document({"19/images/19579.jpg": [("sky", (0, 0, 60, 20))]}, ["sky"])
    document["annotations"][0]["id"] = "19579_1"
    folder = put(tmp_path / "refclef/instances.json", document).parent
    reference = {"image_id": 0, "ann_id": "19579_1", "split": "test", "sentences": [{"sent": "sky", "sent_id": 4}]}
    for source in ("berkeley", "unc"):
        (folder / f"refs({source}).p").write_bytes(pickle.dumps([reference], protocol=0))
    with pytest.raises(InputError, match=r"several datasets.*berkeley.*unc"):
        open_phrases(folder, split="test")
    dataset = open_phrases(folder / "refs(berkeley).p", split="test")
    assert phrases(dataset) == {"19/images/19579.jpg": [("sky", "19579_1", ((0, 0, 60, 20),))]}
    assert dataset.entries[0].path.is_file()


def test_a_pickle_with_a_class_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"fractions\.Fraction"):
        open_phrases(refer(tmp_path, [Fraction(1, 2)]))


def test_class_names_as_phrases(tmp_path):
    big, other, small = (0, 0, 20, 20), (30, 0, 50, 20), (60, 0, 65, 5)
    scenes = {"a.jpg": [("Tabby_Cat", big), ("dog", small), ("Tabby_Cat", other), ("Tabby_Cat", small), ("dog", big)]}
    document = coco_document(scenes, ["Tabby_Cat", "dog"])
    document["annotations"][-1]["iscrowd"] = 1
    put(make("coco", tmp_path) / "annotations/instances.json", document)
    assert not is_phrase_dataset(tmp_path)
    assert phrases(class_phrases(open_dataset(tmp_path), 400)) == {"a.jpg": [("tabby cat", "0", (big, other))]}
