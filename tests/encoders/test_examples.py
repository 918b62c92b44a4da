import asyncio
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from reground.examples import ExampleLibrary
from reground.examples.example import NOT_AN_OBJECT, UNLISTED
from reground_core.errors import InputError
from reground_core.vocabulary import Vocabulary
from tests.fake_mapper import COLOURS, FakeMapper
from tests.runs import scenes


def dataset(folder, names=("red", "green"), boxes=((0, 0, 20, 20), (20, 0, 20, 20)), image="a.png"):
    """One picture, red on the left and green on the right, with a box for each name."""
    folder.mkdir(exist_ok=True)
    picture = Image.new("RGB", (40, 20), COLOURS["red"])
    picture.paste(COLOURS["green"], (20, 0, 40, 20))
    picture.save(folder / image)
    classes = list(dict.fromkeys(names))
    document = {
        "images": [{"id": 1, "file_name": image, "width": 40, "height": 20}],
        "categories": [{"id": index + 1, "name": name} for index, name in enumerate(classes)],
        "annotations": [
            {"id": index + 1, "image_id": 1, "category_id": classes.index(name) + 1, "bbox": box}
            for index, (name, box) in enumerate(zip(names, boxes, strict=True))
        ],
    }
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


@pytest.fixture
def mapper():
    return FakeMapper()


@pytest.fixture
def library(mapper, tmp_path):
    return ExampleLibrary(mapper, tmp_path / "cache")


async def test_a_dataset_gives_names_vectors_and_pixels(library, tmp_path):
    examples = await library.load([dataset(tmp_path / "a")])
    assert [category.name for category in examples.vocabulary.categories] == ["red", "green"]
    assert examples.labels(Vocabulary.of(["blue", "Green", "red"])).tolist() == [2, 1]
    assert examples.vectors["contrastive"].argmax(1).tolist() == [0, 1]
    photo, shape = examples.items[1].pixels()
    assert (photo.size_wh, shape.box_xyxy) == ((40, 20), (20, 0, 40, 20))


async def test_only_new_regions_reach_the_model(library, mapper, tmp_path):
    path = dataset(tmp_path / "a")
    first, twin = await asyncio.gather(library.load([path]), library.load([path]))
    assert twin is first
    dataset(tmp_path / "a", ("green", "green", "red"), ((0, 0, 20, 20), (20, 0, 20, 20), (0, 0, 9, 9)))
    changed = await library.load([path])
    assert (len(changed), mapper.embedded) == (3, 3)
    assert changed.labels(first.vocabulary).tolist() == [1, 1, 0]
    restarted = await ExampleLibrary(mapper, tmp_path / "cache").load([path])
    assert mapper.embedded == 3
    assert restarted.key == changed.key != first.key


async def test_a_repainted_picture_is_noticed(library, tmp_path):
    path = dataset(tmp_path / "a")
    await library.load([path])
    Image.new("RGB", (40, 20), COLOURS["blue"]).save(tmp_path / "a/a.png")
    assert (await library.load([path])).vectors["contrastive"].argmax(1).tolist() == [2, 2]


async def test_sources_share_their_classes(library, tmp_path):
    paths = dataset(tmp_path / "a", ("red_thing", "green")), dataset(tmp_path / "b", ("Red-Thing", "lime"))
    examples = await library.load(paths)
    assert [category.name for category in examples.vocabulary.categories] == ["red_thing", "green", "lime"]
    assert examples.labels(examples.vocabulary).tolist() == [0, 1, 0, 2]
    assert (
        examples.labels(Vocabulary.of([{"name": "verde", "synonyms": ["green"]}])).tolist()
        == [UNLISTED, 0] + [UNLISTED] * 2
    )
    with pytest.raises(InputError, match="no class of the examples"):
        examples.labels(Vocabulary.of(["cat"]))


async def test_a_broken_region_is_listed_and_left_out(library, tmp_path):
    examples = await library.load([dataset(tmp_path / "a", boxes=((0, 0, 20, 20), (900, 0, 20, 20)))])
    assert len(examples) == 1
    assert "outside" in examples.problems[0]


async def test_a_missing_picture_is_named(library, tmp_path):
    paths = dataset(tmp_path / "a"), dataset(tmp_path / "b")
    document = json.loads(paths[0].read_text())
    document["images"].append({"id": 2, "file_name": "gone.png", "width": 40, "height": 20})
    document["annotations"][1]["image_id"] = 2
    paths[0].write_text(json.dumps(document))
    examples = await library.load(paths)
    assert len(examples) == 3
    assert [problem.partition(":")[0] for problem in examples.problems] == ["gone.png"]
    shutil.copy(tmp_path / "a/a.png", tmp_path / "a/gone.png")
    assert len(await library.load(paths)) == 4


async def test_examples_with_no_usable_region_are_refused(library, tmp_path):
    path = dataset(tmp_path / "a")
    (tmp_path / "a/a.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"no labelled region.*not an image"):
        await library.load([path])


async def test_a_server_reads_only_its_data_folder(library, mapper, tmp_path):
    root, outside = tmp_path / "data", dataset(tmp_path / "private")
    dataset(root)
    (root / "link").symlink_to(outside.parent)
    for path in ("../private/labels.json", outside, "link/labels.json"):
        with pytest.raises(InputError, match="outside the data folder"):
            await library.load([path], root=root)
    assert len(await library.load(["labels.json"], root=root)) == 2
    (root / "a.png").unlink()
    (root / "a.png").symlink_to(outside.parent / "a.png")
    with pytest.raises(InputError):
        await library.load(["labels.json"], root=root)


@pytest.mark.parametrize("damaged", ["cache", "cache/examples.sqlite"])
async def test_an_unusable_cache_changes_no_result(library, mapper, tmp_path, damaged):
    (tmp_path / damaged).parent.mkdir(exist_ok=True)
    (tmp_path / damaged).write_text("something else" * 100)
    path = dataset(tmp_path / "a")
    clean = await ExampleLibrary(mapper, tmp_path / "clean").load([path])
    assert np.array_equal((await library.load([path])).vectors["visual"], clean.vectors["visual"])


async def test_a_folder_for_each_class(library, tmp_path):
    def add(name, file):
        (tmp_path / "classes" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30, 30), COLOURS[name]).save(tmp_path / "classes" / name / file)

    add("green", "1.png"), add("red", "1.png")
    assert len(await library.load([tmp_path / "classes"])) == 2
    add("red", "2.png")
    examples = await library.load([tmp_path / "classes"])
    assert examples.labels(Vocabulary.of(COLOURS)).tolist() == [1, 0, 0]


async def test_a_run_gives_its_decisions_and_no_answer_of_a_model(library, mapper, tmp_path):
    run = await scenes.finished(tmp_path / "run", scenes.coco(tmp_path / "data"), "label", classes=scenes.CLASSES)
    with pytest.raises(InputError, match="no decisions"):
        await library.load([run.folder])
    run.decide("1.png", 11, "lime")
    assert len(await library.load([run.folder])) == 1
    run.remove("2.png", 20)
    examples = await library.load([run.folder])
    assert examples.labels(examples.vocabulary).tolist() == [4, NOT_AN_OBJECT]
    assert mapper.embedded == 0

    async def newer():
        return {"contrastive": "fake-contrastive@1", "visual": "fake-visual@2"}

    mapper.features = newer
    assert (await library.load([run.folder])).key == examples.key
    assert mapper.embedded == 2
