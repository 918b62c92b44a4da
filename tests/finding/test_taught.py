"""The real head, on a tiny random encoder that tells colours apart."""

import asyncio

import numpy as np
import pytest
from PIL import Image

from reground_agent.finding import curriculum, dense, training
from reground_agent.finding.boxes import overlaps
from reground_agent.finding.finder import Finder
from reground_core.errors import InputError
from reground_core.finding import FindRequest, Search, TeachingPhoto, TeachRequest
from reground_core.images import Photo

MARGIN = 4


@pytest.fixture
def finder(settings, monkeypatch):
    for name, value in {"STEPS": 200, "BATCH": 128, "HIDDEN": 64}.items():
        monkeypatch.setattr(training, name, value)
    return Finder(settings(visual_model="dinov2"))


def scene(seed):
    """Three red and three blue squares. This user draws a box with a margin."""
    random, picture = np.random.default_rng(seed), Image.new("RGB", (240, 160), "grey")
    boxes = {"red": [], "blue": []}
    for cell, colour in zip(random.permutation(12), ["red", "blue"] * 3, strict=False):
        x, y = (np.array([cell % 4 * 60, cell // 4 * 53]) + random.integers(8, 20, 2)).tolist()
        picture.paste(colour, (x, y, x + 22, y + 22))
        boxes[colour].append((x - MARGIN, y - MARGIN, x + 22 + MARGIN, y + 22 + MARGIN))
    return Photo(picture), boxes


def teaching(seed, colour, **more):
    photo, boxes = scene(seed)
    return TeachingPhoto(photo=photo, objects=boxes[colour], **more)


def finds_only(finder, lesson, colour):
    photo, boxes = scene(99)
    found = asyncio.run(finder.find(FindRequest(photo=photo, lesson=lesson, min_score=0.5)))
    shared = overlaps(np.array(boxes[colour]), np.reshape([one.shape.box_xyxy for one in found], (-1, 4)))
    return len(found) == 3 and shared.max(1).min() > 0.65


def test_it_learns_the_object_and_the_box_although_one_is_unlabelled(finder, monkeypatch):
    photos = [teaching(seed, "red") for seed in range(4)]
    photos[0] = photos[0].model_copy(update={"objects": photos[0].objects[1:]})
    [lesson] = asyncio.run(finder.teach(TeachRequest(photos=photos)))
    assert finds_only(finder, lesson, "red")
    monkeypatch.setattr(training, "train", None)
    assert asyncio.run(finder.teach(TeachRequest(photos=photos))) == [lesson]


def test_a_lesson_never_sees_its_own_fold(finder):
    photos = [teaching(seed, colour, fold=fold) for seed in range(3) for fold, colour in enumerate(["red", "blue"])]
    lessons = asyncio.run(finder.teach(TeachRequest(photos=photos, folds=2)))
    assert finds_only(finder, lessons[0], "blue") and finds_only(finder, lessons[1], "red")


def test_a_partly_labelled_photo_teaches_only_what_is_in_its_boxes():
    photo, boxes = scene(0)
    partly = TeachingPhoto(photo=photo, objects=boxes["red"][:1], rejected=boxes["blue"][:1], complete=False)
    for mirrored in (False, True):
        view = curriculum.View(partly, 48, mirrored)
        wanted, points = curriculum.targets(view), dense.centres(*view.shape)

        def within(box, points=points):
            return ((points >= box[:2]) & (points <= box[2:])).all(1)

        accepted, rejected = map(within, view.in_patches([boxes["red"][0], boxes["blue"][0]]))
        assert not wanted.kinds[~accepted & ~rejected].any()
        assert wanted.kinds[accepted, 0].sum() == pytest.approx(1)
        assert wanted.kinds[rejected].sum(0) == pytest.approx([0, 1, 0])


def test_small_objects_get_a_larger_grid_and_teaching_stays_bounded():
    photo = Photo(Image.new("RGB", (2000, 1000)))

    def photos(size):
        return [TeachingPhoto(photo=photo, objects=[(0, 0, size, size)])] * 60

    assert [curriculum.choose_scale(photos(size))[0] for size in (900, 200, 50, 4)] == [32, 40, 100, 144]
    assert len(list(curriculum.choose_views(photos(4), 144))) == 8


@pytest.mark.parametrize("size_wh", [(1, 1), (900, 3), (300, 290)])
def test_tiles_fill_the_grid_in_place(settings, size_wh):
    encoder = dense.DenseEncoder(settings(visual_model="dinov2"))
    encoder._model.tokens = lambda patches, _: np.pad(patches[..., :32], ((0, 0), (1, 0), (0, 0)))
    picture = Image.effect_noise(size_wh, 60).convert("RGB")
    whole = encoder._model.patcher.cut(picture, (0, 0, *size_wh), dense.grid_shape(size_wh, 101))
    assert (encoder.grid(picture, 101).reshape(-1, 32) == whole[:, :32].astype(np.float16)).all()


def test_what_cannot_teach_or_be_read_is_refused(finder):
    assert "dinov2" in asyncio.run(finder.identify_finder(Search(taught=True)))
    photo, _ = scene(0)
    for work, cause in [
        (finder.find(FindRequest(photo=photo, lesson="AAAA")), "lesson is damaged"),
        (finder.teach(TeachRequest(photos=[TeachingPhoto(photo=photo, objects=[])])), "no object"),
        (finder.teach(TeachRequest(photos=[teaching(0, "red", complete=False)])), "every object labelled"),
    ]:
        with pytest.raises(InputError, match=cause):
            asyncio.run(work)
