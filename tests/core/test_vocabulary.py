import pytest

from reground_core.errors import InputError, LimitError
from reground_core.vocabulary import built_in, load_vocabulary, parse_classes

NAMES = ["Dog_Bowl", "café", "고양이", 'the "big" one', "nuts, salted", "no", "007"]


def names(vocabulary):
    return [category.name for category in vocabulary.categories]


def test_the_built_in_lists():
    assert [len(load_vocabulary(name)) for name in ("coco", "coco-things", "ade20k")] == [133, 80, 150]
    for name in ("coco", "ade20k"):
        texts = built_in(name).wordings.texts
        assert len(set(texts)) == len(texts)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.txt", "\n".join(NAMES)),
        ("a.txt", "\ufeff" + "".join(f"  {name}\t\r\n\r\n" for name in NAMES)),
        ("a.json", '["Dog_Bowl", "café", "고양이", "the \\"big\\" one", "nuts, salted", "no", "007"]'),
        ("a.yaml", "".join(f"- {name}\n" for name in NAMES)),
        ("a.yml", "names:\r\n" + "".join(f"  {index}: {name}\r\n" for index, name in enumerate(NAMES))),
    ],
)
def test_names_come_back_exactly_from_any_file(tmp_path, file, text):
    (tmp_path / file).write_bytes(text.encode())
    assert names(load_vocabulary(str(tmp_path / file))) == NAMES


def test_a_list_on_the_command_line_may_quote_commas():
    assert names(load_vocabulary('cat, "nuts, salted" ,dog,')) == ["cat", "nuts, salted", "dog"]


def test_records_have_ids_synonyms_and_descriptions(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(
        "- {id: 7, name: TrafficLight, synonyms: [Signal], description: on a pole}\n"
        "- {id: a, name: B_c, description: null, thing: }"
    )
    first, second = load_vocabulary(path).categories
    assert (first.id, first.wordings, first.described) == (7, ("traffic light", "signal"), "traffic light (on a pole)")
    assert (second.id, second.wordings) == ("a", ("b c",))


def test_two_classes_with_one_name_need_descriptions():
    with pytest.raises(InputError, match="two classes are named 'bat'"):
        load_vocabulary(["bat", "Bat"])
    bats = load_vocabulary([{"name": "bat", "description": text} for text in ("animal", "for baseball")])
    assert bats.wordings.texts == ("bat (animal)", "animal", "bat (for baseball)", "for baseball")


def test_a_code_or_another_script_yields_to_its_first_synonym():
    classes = [{"name": name, "synonyms": ["cat"]} for name in ("C17", "고양이", "kitty")]
    assert [category.wordings[0] for category in load_vocabulary(classes).categories] == ["cat", "cat", "kitty"]


def test_only_a_mostly_built_in_list_borrows_wordings():
    coco = load_vocabulary([name for name in names(built_in("coco")) if name != "cat"] + ["woman"])
    by_name = {category.name: category for category in coco.categories}
    assert by_name["wall-brick"].wordings[0] == "brick wall" and by_name["wall-brick"].thing is False
    assert "man" in by_name["person"].wordings and "woman" not in by_name["person"].wordings
    assert load_vocabulary("mouse,rat")[0].wordings == ("mouse",)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("a.txt", "cat\ndog".encode("utf-16"), "not UTF-8"),
        ("a.txt", b"\n \n", "empty"),
        ("a.txt", b"cat, dog", "one class on each line"),
        ("a.txt", b"cat\nd\x1bog", "control character"),
        ("a.json", b'["cat",', "does not parse"),
        ("a.json", b'[{"label": "cat"}]', "class 1: name"),
        ("a.yaml", b"just words", "a list of classes"),
        ("a.csv", b"id,name\n1,cat", "not a table"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, file, content, cause):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_vocabulary(str(tmp_path / file))


@pytest.mark.parametrize("typed", ["missing/classes.txt", "./classes", "cocoo", "COCO_things"])
def test_a_mistyped_file_or_list_is_not_taken_for_one_class(typed):
    with pytest.raises(InputError, match=r"cannot read|did you mean"):
        load_vocabulary(typed)


def test_a_request_opens_no_file(tmp_path):
    (tmp_path / "a.txt").write_text("secret")
    assert names(parse_classes(str(tmp_path / "a.txt"))) == [str(tmp_path / "a.txt")]


def test_the_limit():
    with pytest.raises(LimitError, match="10,000"):
        load_vocabulary([f"class {number}" for number in range(10_001)])
