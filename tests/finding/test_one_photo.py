"""`find` in Python, over HTTP and on the command line, and what examples teach the finder."""

import asyncio
import json
import sys
from dataclasses import replace

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image

import reground
from reground import finding
from reground.api.server import build_app
from reground.cli import main
from reground.examples import ExampleLibrary
from reground.runs import Run
from reground_core.errors import InputError
from reground_core.finding import LONGEST_SIDE, MOST_PHOTOS, Found
from reground_core.http.client import FinderClient
from reground_core.images import Photo, to_png
from reground_core.methods import Options
from reground_core.regions import Region, Shape, resolve
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary
from tests.fakes import COLOURS, fake_stack
from tests.front.swatches import write_swatches

BOXES = {"red": (10, 20, 40, 60), "green": (60, 20, 90, 60), "blue": (110, 20, 114, 24)}


def scene(grey=128):
    picture = Image.new("RGB", (200, 80), (grey,) * 3)
    for colour, box in BOXES.items():
        picture.paste(COLOURS[colour], box)
    return picture


def write_dataset(folder, crowd=False):
    """Only the green patch is labelled, as a leaf. The second photo has no labels yet."""
    folder.mkdir(parents=True)
    for number in range(2):
        scene(140 + 20 * number).save(folder / f"{number}.png")
    leaf = {"id": 1, "image_id": 0, "category_id": 1, "bbox": [60, 20, 30, 40]}
    document = {
        "images": [{"id": id, "file_name": f"{id}.png", "width": 200, "height": 80} for id in range(2)],
        "annotations": [leaf, *[leaf | {"id": 2, "iscrowd": 1, "bbox": [0, 0, 50, 80]}] * crowd],
        "categories": [{"id": 1, "name": "leaf"}],
    }
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


@pytest.fixture(params=["Grounder", "Client"])
def interface(request, fake_vlm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with getattr(reground, request.param)() as interface:
        if request.param == "Grounder":
            yield interface
            return
        app = build_app(Settings(runs_dir=tmp_path / "runs", data_dir=tmp_path), fake_stack(), ["orchestrator"])
        with TestClient(app, base_url="http://localhost") as interface._http:
            yield interface


def test_objects_come_back_named_with_masks(interface):
    found = interface.find(scene(), list(COLOURS), min_score=0.5)
    assert [(one.label, one.box_xyxy, one.score) for one in found.regions] == [
        (colour, BOXES[colour], 0.9) for colour in ("red", "green")
    ]
    assert resolve(Region(rle=found.regions[0].rle), (200, 80)).area == 1200
    assert found.draw().size == (200, 80)
    boxes = interface.find(scene(), list(COLOURS), boxes_only=True, min_score=0).regions
    assert [(one.label, one.rle) for one in boxes] == [(colour, None) for colour in BOXES]
    assert interface.find(Image.new("RGB", (9, 9), "white"), "red").regions == []
    for options, cause in [({"min_score": 50}, "min_score"), ({"feedback": "oracle"}, "true labels")]:
        with pytest.raises(InputError, match=cause):
            interface.find(scene(), **options)


def test_examples_teach_what_is_an_object_and_its_name(interface, tmp_path):
    write_dataset(tmp_path / "leaves")
    [leaf] = interface.find(scene(), examples="leaves/labels.json").regions
    assert (leaf.label, leaf.box_xyxy) == ("leaf", BOXES["green"])
    assert interface.find(Image.new("RGB", (9, 9), "white"), examples="leaves/labels.json").regions == []
    write_swatches(tmp_path / "swatches")
    found = interface.find(scene(), examples="swatches", min_score=0.5).regions
    assert [one.label for one in found] == ["alpha", "beta"]


def test_the_command(fake_vlm, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scene().save("photo.png")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["reground", "find", "photo.png", "--classes", "red,green,blue", *arguments])
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr().out

    assert "60,20,90,60" in run("--out", "found.png")
    assert Image.open("found.png").tobytes() != scene().tobytes()
    assert [one["label"] for one in json.loads(run("--json", "--min-score", "0.5"))["regions"]] == ["red", "green"]
    assert "Nothing was found" in run("--min-score", "1")


def photos_of(path, tmp_path):
    examples = asyncio.run(ExampleLibrary(fake_stack().mapper, tmp_path / "cache").load([path]))
    return finding.labelled_photos(examples)


def test_only_a_photo_that_is_labelled_in_full_shows_background(tmp_path):
    [photo] = photos_of(write_dataset(tmp_path / "plain"), tmp_path)
    assert photo.complete and [shape.box_xyxy for shape in photo.load()[1]] == [BOXES["green"]]
    assert photos_of(write_dataset(tmp_path / "crowd", crowd=True), tmp_path) == []
    assert photos_of(write_swatches(tmp_path / "swatches"), tmp_path) == []


def test_a_run_teaches_once_a_photo_is_reviewed_in_full(fake_vlm, tmp_path):
    (tmp_path / "photos").mkdir()
    scene().save(tmp_path / "photos" / "a.png")
    reground.Grounder().label(tmp_path / "photos", tmp_path / "run", classes=list(COLOURS))
    run = Run.open(tmp_path / "run")
    first, *others = run.lines()
    run.decide(first["image"], first["region_id"], "red")
    assert photos_of(run.folder, tmp_path) == []
    for line in others:
        run.remove(line["image"], line["region_id"])
    pipeline = fake_stack()
    asyncio.run(finding.teach(pipeline, photos_of(run.folder, tmp_path)))
    [sent] = pipeline.finder.taught[0].photos
    assert (sent.objects, len(sent.rejected)) == ([BOXES["red"]], len(others)) and others


def labelled(colour, fold=0, scale=1):
    photo = Photo(scene().resize((200 * scale, 80 * scale), Image.Resampling.NEAREST))
    shape = resolve(Region(box_xyxy=[scale * value for value in BOXES[colour]]), photo.size_wh)
    return finding.LabelledPhoto(lambda: (photo, [shape]), fold)


def test_teaching_is_bounded_and_passes_over_what_cannot_be_read():
    def broken():
        raise InputError("gone")

    pipeline = fake_stack()
    photos = [labelled("red")] * 5000 + [finding.LabelledPhoto(broken, 1)] * 5 + [labelled("green", 1, scale=20)]
    asyncio.run(finding.teach(pipeline, photos, 2))
    sent = pipeline.finder.taught[0].photos
    [large] = [one for one in sent if one.fold]
    assert len(sent) == MOST_PHOTOS and large.photo.size_wh[0] == LONGEST_SIDE
    assert large.objects == [(604, 201, 908, 605)]
    with pytest.raises(InputError, match="two different"):
        asyncio.run(finding.teach(pipeline, photos[:-1], 2))


def test_the_finder_works_behind_http(tmp_path):
    async def work():
        client = FinderClient("http://localhost", None)
        app = build_app(Settings(runs_dir=tmp_path), fake_stack(), ["agent"])
        client._http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        pipeline, photo = replace(fake_stack(), finder=client), Photo(scene(), to_png(scene()))
        assert "taught=True" in await finding.identify(pipeline, Vocabulary.of(["red"]), taught=True)
        lessons = await finding.teach(pipeline, [labelled("red", 0), labelled("green", 1)], 2)
        return [(await finding.find(pipeline, photo, None, lesson, True))[0].shape.box_xyxy for lesson in lessons]

    assert asyncio.run(work()) == [BOXES["green"], BOXES["red"]]


def test_a_detector_has_a_say_in_the_name():
    shape = Shape(box_xyxy=(150, 0, 200, 80), area=4000)

    def name(names):
        evidence = [finding.evidence(Found(shape=shape, score=1, names=names))]
        method, classes = Options(fast=True).resolve(), Vocabulary.of(["Cat", "Dog"])
        return asyncio.run(fake_stack().ground(Photo(scene()), [shape], classes, method, evidence=evidence))

    assert [name({wording: 0.99}).regions[0].label for wording in ("cat", "dog")] == ["Cat", "Dog"]


@given(arrays(bool, (4, 5)).filter(np.any))
def test_a_mask_keeps_its_pixels_as_a_region(inside):
    shape = Shape.from_mask(inside)
    assert resolve(Found(shape=shape, score=1).region((5, 4)), (5, 4)) == shape
