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
        ("a.csv", b"id,name", "empty"),
        ("a.txt", b"cat, dog, cow\nfox, owl", "one class or several"),
        ("a.txt", b"cat,a pet\ndog,barks", "one class or several"),
        ("a.txt", b"cat; dog\ncow", "one class or several"),
        ("a.txt", b"#pets\ncat\ndog", "a comment or a class"),
        ("a.txt", b"pets:\ncat\nfarm:\ncow", "a heading or a class"),
        ("a.txt", b"1 person\n3 car\n7 train", "an id or part of the name"),
        ("a.txt", b"0,cat,red\n1,dog,blue", "needs a header"),
        ("a.pbtxt", b"item {\n  id: 1\n  name: 'cat'\n}", "label map"),
        ("a.yaml", b"pets: [cat, dog]", "a heading, or a class with synonyms"),
        ("a.yaml", b"labels: [tag]\nbottle: [flask]", "may be the class list"),
        ("a.yaml", b"version: 2\nitems: [cat, dog]", "no list of classes"),
        ("a.yaml", b"train: a\nval: b", "no `names`"),
        ("a.yaml", b"0: cat\n0: dog", "listed twice"),
        ("a.json", b'{"0": "cat", "0": "dog"}', "listed twice"),
        ("a.csv", b"id,name\n1,nuts, salted", "more cells than the header"),
        ("a.txt", b"cat\nd\x1bog", "control character"),
        ("a.json", b'["cat",', "does not parse"),
        ("a.json", b'[{"label": "cat"}]', "class 1: name"),
        ("a.yaml", b"just words", "a list of classes"),
        ("a.csv", b"cat,pet\ncow,farm", "needs a header"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, file, content, cause):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_vocabulary(str(tmp_path / file))


@pytest.mark.parametrize(
    "typed", ["missing/classes.txt", "./classes", "cocoo", "COCO_things", "pets.txtt", "a\\pets", "my_classes", "pets"]
)
def test_a_mistyped_file_or_list_is_not_taken_for_one_class(tmp_path, typed):
    (tmp_path / "pets.txt").write_text("cat")
    with pytest.raises(InputError, match=r"cannot read|did you mean"):
        load_vocabulary(typed, tmp_path)
    assert names(load_vocabulary(typed.removesuffix(".txt") + ",", tmp_path)) == [typed.removesuffix(".txt")]


def test_a_request_opens_no_file(tmp_path):
    (tmp_path / "a.txt").write_text("secret")
    with pytest.raises(InputError, match="looks like a file"):
        parse_classes(str(tmp_path / "a.txt"))


PETS = ["cat", "dog", "pet bed"]


@pytest.mark.parametrize(
    "text",
    [
        "cat, dog,\npet bed",
        "cat;dog;pet bed;",
        "cat\tdog\tpet bed",
        "cat | dog | pet bed",
        "cat . dog . pet bed .",
        "cat\uff0cdog\uff0cpet bed",
        "'cat', 'dog', 'pet bed'",
        "# Pets\ncat  # the small one\n\ndog\n// and\npet bed\n",
        "Our classes:\n- cat\n- dog\n- pet bed",
        "labels: [cat, dog, pet bed]",
        "labels: cat, dog, pet bed",
        "nc: 3\nnames:\n  - cat\n  - dog\n  - pet bed",
        "CLASSES = ['cat', 'dog', 'pet bed']",
        '["cat", "dog", "pet bed"]',
    ],
)
def test_a_list_reads_the_same_typed_and_in_a_file(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert names(parse_classes(text)) == names(load_vocabulary(tmp_path / "a.txt")) == PETS


@pytest.mark.parametrize(
    "source",
    [
        {0: "cat", 1: "dog", 2: "pet bed"},
        {"pet bed": 2, "cat": 0, "dog": 1},
        {"model_type": "detr", "id2label": {0: "cat", 2: "pet bed", 1: "dog"}},
        list(enumerate(PETS)),
        "{0: 'cat', 1: 'dog', 2: 'pet bed'}",
        "id,name\n0,cat\n1,dog\n2,pet bed",
        "Pets\nClass Name;Colour;ID\ncat;red;0\n;;\ndog;blue;1\npet bed;;2",
        "| id | name |\n|---|---|\n| 0 | cat |\n| 1 | dog |\n| 2 | pet bed |",
        'id,name,description\n0.0,cat,"small,\nand soft"\n1.0,dog,\n2.0,pet bed,',
        "0,cat\n1,dog\n2,pet bed",
        "0 cat\n1 dog\n2 pet bed",
        "cat\t0\ndog\t1\npet bed\t2",
        "0: cat, 1: dog,\n2: pet bed",
    ],
)
def test_ids_are_no_classes(source):
    assert [(category.id, category.name) for category in load_vocabulary(source).categories] == list(enumerate(PETS))


@pytest.mark.parametrize(
    "given",
    [["1 euro", "2 euro"], ["name", "id", "date"], ["#8 screw", "C#", "nut # 4"], ["0", "1", "2"], ["n/a", "1,5 l"]],
)
def test_names_that_look_like_syntax_stay(tmp_path, given):
    (tmp_path / "a.txt").write_text("\n".join(given))
    assert names(load_vocabulary(tmp_path / "a.txt")) == given


@pytest.mark.parametrize("given", [['12" pizza', '6" sub'], ["speed: 20", "speed: 30"], ["1 cat", "2 cats"]])
def test_typed_names_keep_their_inches_and_numbers(given):
    assert names(parse_classes(", ".join(given))) == given


def test_a_spreadsheet_of_one_column_has_a_header(tmp_path):
    (tmp_path / "a.csv").write_text('Label\ncat\n"nuts, salted"\n')
    assert load_vocabulary(tmp_path / "a.csv").summary == '2 classes: cat, "nuts, salted"'


def test_an_unused_parent_in_a_coco_file_is_no_class():
    categories = [{"id": 0, "name": "pets", "supercategory": "none"}, {"id": 1, "name": "cat", "supercategory": "pets"}]
    assert names(load_vocabulary({"categories": categories, "annotations": [{"category_id": 1}]})) == ["cat"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("nuts, salted; cat", "both"),
        ('cat, "dog, cow', "not closed"),
        (["a.txt"], "like a file"),
        (80, "not int"),
        ("[&a cat, *a]", "aliases"),
    ],
)
def test_what_is_unclear_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        load_vocabulary(source)


def test_a_long_list_is_summed_up_in_one_line():
    assert built_in("coco").summary.startswith("133 classes: person, bicycle, ")
    assert built_in("coco").summary.endswith(", and 121 more")


def test_the_limit():
    with pytest.raises(LimitError, match="10,000"):
        load_vocabulary([f"class {number}" for number in range(10_001)])
    with pytest.raises(LimitError, match="characters"):
        parse_classes("a," * 2_000_000)
