import json
import tempfile
from pathlib import Path
from xml.etree.ElementTree import canonicalize

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from reground_core.datasets import NewLabel, open_dataset, write_dataset
from reground_core.errors import InputError
from tests.datasets.samples import CLASSES, SCENES, WRITERS, coco_document, found, make, photos, put

NAMES = ["cat", "no", "007", "고양이", "Café_Chair", 'a, "b"', "<b> & =1+1", "x: #y"]
boxes = st.tuples(st.integers(0, 30), st.integers(0, 15), st.integers(32, 80), st.integers(17, 40))
marks = st.lists(st.tuples(st.sampled_from(NAMES), boxes), min_size=1, max_size=3)
scenes = st.dictionaries(st.sampled_from(["a.jpg", "b.png", "c.d.jpg"]), marks, min_size=1)
quick = settings(max_examples=6, deadline=None, derandomize=True, database=None)


def content(dataset) -> dict:
    parsers = {".json": json.loads, ".xml": lambda text: canonicalize(text, with_comments=True)}
    parsers[".yaml"] = lambda text: yaml.safe_load(text)["names"]
    return {file.name: parsers.get(file.suffix, str)(file.read_text(encoding="utf-8")) for file in dataset.files}


def exported(dataset, labels, out):
    write_dataset(dataset, labels, out)
    return open_dataset(out, dataset.images)


@pytest.mark.parametrize("format", WRITERS)
@quick
@given(scenes=scenes)
def test_export_with_no_change_gives_equal_data(format, scenes):
    with tempfile.TemporaryDirectory() as top:
        dataset = open_dataset(make(format, Path(top, "set"), scenes, NAMES))
        same = {
            (entry.name, item.id): NewLabel(dataset.vocabulary[item.category].name)
            for entry in dataset.entries
            for item in entry.annotations
        }
        result = exported(dataset, same, Path(top, "out"))
        assert (content(result), found(result)) == (content(dataset), scenes)


@pytest.mark.parametrize("format", WRITERS)
@quick
@given(scenes=scenes, name=st.sampled_from(NAMES), data=st.data())
def test_a_changed_label_changes_nothing_else(format, scenes, name, data):
    with tempfile.TemporaryDirectory() as top:
        dataset = open_dataset(make(format, Path(top, "set"), scenes, NAMES))
        entry = data.draw(st.sampled_from(dataset.entries))
        place = data.draw(st.integers(0, len(entry.annotations) - 1))
        result = exported(dataset, {(entry.name, entry.annotations[place].id): NewLabel(name)}, Path(top, "out"))
        scenes[entry.name][place] = name, scenes[entry.name][place][1]
        assert content(result) == content(open_dataset(make(format, Path(top, "expected"), scenes, NAMES)))


@pytest.mark.parametrize("format", WRITERS)
def test_a_new_class_and_a_confidence(tmp_path, format):
    dataset = open_dataset(make(format, tmp_path / "set"))
    before, key = dataset.digest(), ("b.jpg", dataset.entries[1].annotations[0].id)
    result = exported(dataset, {key: NewLabel("unlabelled", 0.875)}, tmp_path / "out")
    assert found(result) == SCENES | {"b.jpg": [("unlabelled", (0, 0, 20, 10))]}
    assert ("0.875" in str(content(result))) == (format != "yolo")
    assert (result.problems, dataset.digest()) == ([], before)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("names: [cat, dog, bird]", [*CLASSES, "no"]),
        ("names:\n- cat\n- dog\n- bird", [*CLASSES, "no"]),
        ("names:\n  0: cat\n  1: dog\n  2: bird", dict(enumerate([*CLASSES, "no"]))),
    ],
)
def test_data_yaml_keeps_its_form_and_comments(tmp_path, names, expected):
    put(make("yolo", tmp_path / "set") / "data.yaml", f"nc: 3  # count\n{names}\n# kept\nlicense: MIT\n")
    write_dataset(open_dataset(tmp_path / "set"), {("a.jpg", 1): NewLabel("no")}, tmp_path / "out")
    text = (tmp_path / "out/data.yaml").read_text()
    assert yaml.safe_load(text) == {"train": "images", "val": "images", "nc": 4, "names": expected, "license": "MIT"}
    assert "# count" in text and "# kept" in text


def test_repeated_names_are_told_apart_by_category(tmp_path):
    document = coco_document()
    document["categories"][1:] = [{"id": id, "name": "bat", "description": f"kind {id}"} for id in (10, 20)]
    dataset = open_dataset(put(photos(tmp_path / "set", *SCENES) / "set.json", document))
    result = exported(dataset, {("a.jpg", 0): NewLabel("bat", category=2)}, tmp_path / "out.json")
    assert result.entries[0].annotations[0].category == 2
    with pytest.raises(InputError, match="several classes named 'bat'"):
        write_dataset(dataset, {("a.jpg", 0): NewLabel("bat")}, tmp_path / "other.json")


def test_another_spelling_of_a_class_is_that_class(tmp_path):
    result = exported(open_dataset(make("coco", tmp_path / "set")), {("a.jpg", 0): NewLabel("Dog")}, tmp_path / "out")
    assert (len(result.vocabulary), found(result)["a.jpg"][0][0]) == (3, "dog")


@pytest.mark.parametrize(
    ("out", "key", "name", "cause"),
    [
        ("set/Annotations", 1, "dog", "exists already"),
        ("set/Annotations/new", 1, "dog", "inside the dataset's label folder"),
        ("out", 9, "dog", "no region 9"),
        ("out", 1, "bell\a", "character"),
        ("out", 1, "x" * 300, "200 characters"),
    ],
)
def test_a_refused_export_leaves_nothing(tmp_path, out, key, name, cause):
    dataset = open_dataset(make("voc", tmp_path / "set"))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=cause):
        write_dataset(dataset, {("a.jpg", key): NewLabel(name)}, tmp_path / out)
    assert sorted(tmp_path.rglob("*")) == before
