"""Detectors and SAM, as tiny models with random weights. They show that the parts fit, and nothing about accuracy."""

import asyncio

import numpy as np
import pytest
from PIL import Image

from reground_agent.finding.boxes import box_shape, tiles
from reground_agent.finding.detectors import Detector
from reground_agent.finding.finder import Finder
from reground_agent.finding.masks import Segmenter
from reground_core.finding import FindRequest, Found, Search
from reground_core.images import Photo
from reground_core.regions import resolve
from reground_core.vocabulary import Vocabulary

PHOTO = Photo(Image.radial_gradient("L").resize((120, 60)).convert("RGB"))


def find(finder, classes, photo=PHOTO, **more):
    found = asyncio.run(finder.find(FindRequest(photo=photo, vocabulary=classes and Vocabulary.of(classes), **more)))
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    assert all(0 < one.score <= 1 and resolve(one.region(photo.size_wh), photo.size_wh) for one in found)
    return found


def test_a_detector_looks_for_the_classes_that_it_knows(settings):
    finder = Finder(settings(finder_model="detr"))
    assert list(find(finder, ["Woman", "cat"])[0].names) == ["woman"]
    assert find(finder, ["cat"]) == []
    assert find(finder, None) and find(finder, None, Photo(Image.new("RGB", (900, 1))))
    searches = [Search(vocabulary=Vocabulary.of([name])) for name in ("cat", "person")]
    assert len({asyncio.run(finder.identify_finder(search)) for search in searches}) == 2


@pytest.mark.parametrize("family", ["owlvit", "owlv2", "grounding-dino"])
def test_a_zero_shot_detector_reads_any_names(settings, family):
    finder = Finder(settings(finder_model=family))
    found = find(finder, ["Cat", "hot_dog"])
    assert found and {name for one in found for name in one.names} <= {"cat", "hot dog"}
    assert find(finder, None) and find(finder, [f"a very long name of a dog, number {n}" for n in range(40)])


def test_a_large_photo_is_also_searched_in_tiles(settings):
    def white(pixels, _):
        """Sees a white square only where it takes a hundredth of the side."""
        box = pixels.convert("L").getbbox()
        return [(np.array(box, float), 0.9, 0)] if box and box[2] - box[0] >= max(pixels.size) / 100 else []

    detector, picture = Detector(settings(finder_model="detr")), Image.new("RGB", (3000, 2000))
    detector._run = white
    picture.paste("white", (1135, 1000, 1160, 1025))
    assert [one.shape.box_xyxy for one in detector.detect(picture, None)] == [(1135, 1000, 1160, 1025)]


@pytest.mark.parametrize("across", [1, 2, 3])
def test_tiles_cover_the_photo(across):
    covered = np.zeros((70, 101), bool)
    for x1, y1, x2, y2 in (windows := list(tiles((101, 70), across))):
        covered[y1:y2, x1:x2] = True
    assert covered.all() and len({window[0] for window in windows}) == across


def test_a_mask_lies_where_sam_drew_it(settings):
    def sees_white(pixels, window):
        logits = np.asarray(pixels.convert("L").resize((112, 112), box=window), np.float32) - 128
        return lambda prompts: [(logits[None], None)] * len(prompts)

    segmenter, picture = Segmenter(settings(mask_model="sam")), Image.new("RGB", (1500, 900))
    segmenter.see = sees_white
    picture.paste("white", (1000, 600, 1020, 640))
    boxes = [(1000, 600, 1040, 640), (10, 10, 50, 50), (0, 0, 1500, 900)]
    half, *others = segmenter.outline(picture, [Found(shape=box_shape(box, picture.size), score=1) for box in boxes])
    assert half.shape.box_xyxy == boxes[0] and [one.shape.counts for one in others] == [None, None]
    assert half.shape.mask()[:, :20].mean() > 0.85 and half.shape.mask()[:, 20:].mean() < 0.15


def test_sam_runs_on_fewer_pixels(settings):
    finder = Finder(settings(finder_model="detr", mask_model="sam"))
    plain, masked = (find(finder, None, masks=masks) for masks in (False, True))
    assert [one.shape.box_xyxy for one in masked] == [one.shape.box_xyxy for one in plain]
    [(logits, estimates)] = finder._segmenter.see(PHOTO.pixels, (0, 0, 120, 60))(np.array([[5.0, 5]]))
    assert (logits.shape, estimates.shape) == ((3, 112, 112), (3,))


def test_what_stands_out_is_proposed_for_a_class_that_the_detector_lacks(settings):
    def sees_red(pixels, _):
        red = np.asarray(pixels.resize((112, 112)))[..., 1] < 60
        logits = np.where(red, 9, -9).astype(np.float32)
        cells = lambda points: (points / pixels.size * 112).astype(int)  # noqa: E731
        return lambda points: [([logits if red[y, x] else -logits], [1]) for x, y in cells(points)]

    def glance(pixels, side):
        colours = np.asarray(pixels.resize((side, side)), np.float32).reshape(-1, 3)
        return np.array([1, 0, 0]), colours

    finder = Finder(settings(finder_model="detr", mask_model="sam", visual_model="dinov2"))
    assert finder._dense.glance(PHOTO.pixels, 5)[1].shape == (25, 32)
    finder._segmenter.see, finder._dense.glance = sees_red, glance
    picture = Image.new("RGB", (224, 224), "grey")
    picture.paste("red", (160, 180, 200, 210))
    [cell] = find(finder, ["cell"], Photo(picture), masks=True)
    assert (cell.shape.box_xyxy, cell.shape.area) == ((160, 180, 200, 210), 1200) and cell.shape.counts
    assert find(finder, ["cell"], Photo(Image.new("RGB", (50, 50), "grey"))) == []
    both = find(finder, ["cell", "person"], Photo(picture))
    assert {bool(one.names) for one in both} == {True, False}
