"""Learning in whole runs, on squares whose colours have no name that the fake models know."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from reground.examples import ExampleLibrary
from reground.learning.second_opinion import PROBE
from reground.learning.teaching import Teacher
from reground.runs import Run, answers
from reground.runs.reviews import Choice
from reground_core.images import load_photo
from reground_core.methods import Options
from reground_core.regions import Region
from reground_core.settings import Settings
from tests.datasets.samples import put
from tests.fake_mapper import FakeMapper
from tests.fakes import FakeVLM, fake_stack
from tests.learning.worlds import unit
from tests.runs.scenes import editing, finished, labels

SHADES = {"ruby": (200, 20, 20), "coral": (250, 110, 90), "wine": (120, 20, 50)}
PLAIN = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220)}
SIDE, ACROSS = 32, 12


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def squares(folder, images, colours=SHADES, labelled=True, seed=0, noise=6, names=("object",)):
    """Annotation `id` has the colour `id % len(colours)`."""
    listed = list(colours) if labelled else names
    random, names, annotations = np.random.default_rng(seed), list(colours), []
    for image in range(images):
        picture = Image.fromarray(random.integers(255, size=(2, ACROSS, 3), dtype=np.uint8)).resize((SIDE * ACROSS, 64))
        for place in range(ACROSS):
            id = image * ACROSS + place
            colour = np.clip(colours[names[id % len(names)]] + random.normal(0, noise, 3), 0, 255).astype(int)
            picture.paste(tuple(colour), (place * SIDE, 0, (place + 1) * SIDE, SIDE))
            category = id % len(names) + 1 if labelled else 1
            annotations.append(
                {"id": id, "image_id": image, "category_id": category, "bbox": [place * SIDE, 0, SIDE, SIDE]}
            )
        put(Path(folder, f"images/{image}.png"), picture)
    document = {
        "images": [{"id": image, "file_name": f"{image}.png"} for image in range(images)],
        "annotations": annotations,
        "categories": [{"id": id, "name": name} for id, name in enumerate(listed, 1)],
    }
    return put(Path(folder, "annotations.json"), document)


def truth(line, colours=SHADES):
    return list(colours)[line["region_id"] % len(colours)]


def review(pages, folder="run", say=truth):
    """Each page as another process would, from the folder alone."""
    for _ in range(pages):
        run = Run.open(folder)
        for line in run.to_review(24):
            run.decide(line["image"], line["region_id"], say(line))
    return Run.open(folder)


def proof(folder="run"):
    return Run.open(folder).state.answers.figures()["proof"]


async def unlabelled(images=30, stack=None):
    return await finished("run", squares("data", images, labelled=False), "label", stack, classes=list(SHADES))


async def test_from_no_labels_to_an_export_that_is_proved():
    vlm = FakeVLM()
    run = await unlabelled(stack=fake_stack(vlm))
    assert "--examples" in run.summary["warning"]
    assert run.state.snapshot.stored["asked"].sum() == 60
    assert run.export("nothing.json").regions["model"] == 0

    run = review(2)
    assert (proof()["state"], run.summary["warning"]) == ("checking", None)
    run = review(4)
    assert proof()["text"].endswith("all right: 216 regions can be exported at 95% or better.")
    assert run.export("out.json").regions == {"model": 216, "person": 144}
    assert labels("out.json") == list(SHADES) * 120

    # The proof outlasts the loss of an image, and says nothing of new ones.
    await unlabelled(images=32)
    with editing() as document:
        document["annotations"] = document["annotations"][ACROSS:]
    assert 216 - ACROSS <= proof()["exportable"] <= 216


async def test_a_check_that_is_taken_back_or_skipped_holds_up_the_proof():
    await unlabelled()
    review(1)
    first = Run.open("run").to_review(1)[0]
    run = review(5)
    reviews, row = run.state.reviews, run.state.snapshot.contents.find(first["image"], first["region_id"])
    reviews.undo(reviews.standing(row).author, [reviews.standing(row).id])
    assert (proof()["exportable"], proof()["checked"]) == (0, 0)
    assert run.to_review(1)[0]["region_id"] == first["region_id"]
    reviews.decide([Choice(row, "skip")], "ann")
    assert (proof()["exportable"], proof()["wrong"]) == (0, 1)
    run.decide(first["image"], first["region_id"], truth(first))
    assert proof()["exportable"] == 216


async def test_answers_that_fail_their_check_are_not_exported():
    await unlabelled()
    review(1)
    run = review(5, say=lambda line: "ruby" if line["region_id"] % 5 == 0 else truth(line))
    assert run.export("out.json").regions["model"] == 0


async def test_new_classes_and_non_objects_are_learnt():
    colours = SHADES | {"moss": (90, 120, 40), "dust": (128, 128, 128)}
    run = await finished("run", squares("data", 8, colours, labelled=False), "label", classes=list(SHADES))
    for line in list(run.lines())[:30]:
        if (name := truth(line, colours)) == "dust":
            run.remove(line["image"], line["region_id"])
        else:
            run.decide(line["image"], line["region_id"], name)
    for line in list(run.lines())[30:]:
        if (name := truth(line, colours)) == "dust":
            assert (line["status"], "not objects" in line["note"]) == ("no_match", True)
        else:
            assert line["label"] == name


async def test_a_decision_does_not_inform_its_own_answer():
    run = await unlabelled(images=4)
    for line in list(run.lines())[:24]:
        run.decide(line["image"], line["region_id"], truth(line) if line["region_id"] else "typo")
    assert next(run.lines())["label"] == "ruby"


async def test_free_text_learns_the_names_that_are_decided():
    run = await finished("run", squares("data", 4, SHADES | {"blue": PLAIN["blue"]}, labelled=False), "label")
    for line in list(run.lines())[:24]:
        if line["region_id"] % 4 < 3:
            run.decide(line["image"], line["region_id"], list(SHADES)[line["region_id"] % 4])
    assert [line["label"] for line in run.lines()][24:] == [*SHADES, "blue"] * 6


@pytest.mark.parametrize("kind", ["label", "evaluate"])
async def test_examples_answer_without_the_vlm(kind):
    vlm, examples = FakeVLM(), squares("examples", 3, seed=1)
    run = await finished("run", squares("data", 3), kind, fake_stack(vlm), examples=[str(examples)])
    assert all(line["label"] == truth(line) for line in run.lines())
    assert not vlm.prompts


class Blurred(FakeMapper):
    """Its vectors are so noisy that examples leave doubt."""

    async def embed(self, request):
        random = np.random.default_rng(self.embedded)
        return {
            name: unit(vectors + random.normal(0, 0.45 if name == "contrastive" else 2, vectors.shape)).astype(
                np.float16
            )
            for name, vectors in (await super().embed(request)).items()
        }


class Agreeable(FakeVLM):
    async def score(self, prompt, continuations, beam=None):
        return replace(await super().score(prompt, continuations), logprobs=[-1.0] * len(continuations))


@pytest.mark.parametrize("vlm", [FakeVLM, Agreeable])
async def test_the_vlm_is_asked_about_doubtful_regions_only_if_it_helps_on_the_examples(vlm):
    dataset, examples = squares("data", 8, PLAIN), [str(squares("examples", 8, PLAIN, seed=1))]
    run = await finished("run", dataset, "label", fake_stack(vlm(), Blurred()), examples=examples)
    assert 0 < run.state.snapshot.examples.beliefs.asked.sum() <= PROBE
    asked, right = run.state.snapshot.stored["asked"], [line["label"] == truth(line, PLAIN) for line in run.lines()]
    if vlm is FakeVLM:
        assert 0.2 < asked.mean() < 1
        assert np.mean(right, where=asked) > 0.95
    else:
        assert not asked.any()
    again = await finished("run", dataset, "label", fake_stack(vlm(), Blurred()), examples=examples)
    assert again.summary["computed"] == 0


async def test_an_audit_learns_from_its_dataset():
    vlm, dataset = FakeVLM(), squares("data", 5)
    with editing() as document:
        for annotation in document["annotations"][::20]:
            annotation["category_id"] = annotation["category_id"] % 3 + 1
    run = await finished("run", dataset, "audit", fake_stack(vlm))
    assert [line["region_id"] for line in run.lines() if line["doubt"] > 0.2] == [0, 20, 40]
    assert {line["region_id"] for line in run.to_review(3)} == {0, 20, 40}
    assert not vlm.prompts


async def test_an_audit_of_one_class_asks_the_verifier():
    run = await finished("run", squares("data", 2, PLAIN, labelled=False, names=["red"]), "audit")
    assert [line["doubt"] > 0.5 for line in run.lines()] == [False, True, True] * 8


async def test_a_large_run_opens_from_what_it_learnt_before(monkeypatch):
    monkeypatch.setattr(answers, "SMALL", 0)
    await unlabelled(images=4)
    before = review(1).to_review()
    monkeypatch.setattr(answers, "Student", None)
    assert Run.open("run").to_review() == before


async def test_a_review_that_warms_up_serves_what_was_learnt_and_then_catches_up(monkeypatch):
    monkeypatch.setattr(answers, "SMALL", 0)
    await unlabelled(images=4)
    review(1)
    fitting, student = threading.Event(), answers.Student
    monkeypatch.setattr(answers, "Student", lambda snapshot: fitting.wait(10) and student(snapshot))
    run, threads = Run.open("run"), set(threading.enumerate())
    run.state.answers.warm_up()
    [background] = set(threading.enumerate()) - threads
    assert len(stale := run.to_review(99)) == 24
    assert not all(line["label"] == truth(line) for line in stale)
    fitting.set()
    background.join()
    assert all(line["label"] == truth(line) for line in run.to_review(99))


async def test_one_photo_is_named_from_examples_but_never_from_its_own(tmp_path):
    pipeline, method = fake_stack(), Options().resolve(Settings())
    library, teacher = ExampleLibrary(pipeline.mapper, tmp_path), Teacher(pipeline)
    examples = await library.load([squares("examples", 3, seed=1)])
    squares("data", 1, SHADES | {"sky": (90, 200, 250)})
    boxes = [Region(box_xyxy=[place * SIDE, 0, (place + 1) * SIDE, SIDE]) for place in (0, 1, 2, 3, 99)]

    async def ground(photo, examples, **more):
        return (
            await teacher.ground(load_photo(Path(photo)), boxes, examples.vocabulary, method, examples, **more)
        ).regions

    results = await ground("data/images/0.png", examples, given=[0, 0, None, None, None])
    assert [result.label for result in results[:3]] == list(SHADES)
    assert [result.status for result in results[3:]] == ["no_match", "failed"]
    assert results[0].doubt < 0.5 < results[1].doubt
    alone = await library.load([squares("alone", 1)])
    assert [result.label for result in (await ground("alone/images/0.png", alone))[:3]] != list(SHADES)
