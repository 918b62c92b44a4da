import io

import numpy as np
import pytest
from PIL import Image

from reground_core.encoders.likeness import LIKENESS_BYTES, likeness, picture_groups, same_picture
from reground_core.images import load_photo


def scene(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)).resize((800, 600), 3)


def of(image):
    return likeness(load_photo(image))


def saved(image, size_wh, format, **options):
    file = io.BytesIO()
    image.resize(size_wh).save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("size_wh", [(800, 600), (333, 250), (416, 416), (1600, 1200)])
@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_a_copy_is_recognised(size_wh, format):
    assert same_picture(of(scene(0)), of(saved(scene(0), size_wh, format, quality=70)))


def test_frames_that_differ_by_one_small_object_are_not_copies():
    frame = scene(0)
    frame.paste("white", (400, 300, 425, 340))
    assert not same_picture(of(scene(0)), of(frame))


def test_colours_of_equal_brightness_are_not_copies():
    assert not same_picture(of(Image.new("RGB", (9, 9), (255, 0, 0))), of(Image.new("RGB", (9, 9), (0, 130, 0))))


def test_groups():
    pictures = [scene(0), scene(1), saved(scene(0), (400, 300), "JPEG"), Image.new("RGB", (1, 1)), scene(1)]
    assert picture_groups([*map(of, pictures)]).tolist() == [0, 1, 0, 3, 1]
    assert picture_groups([]).size == 0


def test_groups_are_those_of_comparing_every_pair():
    random = np.random.default_rng(0)
    scenes = random.choice([0, 3, 128, 252, 255], (6, LIKENESS_BYTES))
    cells = (scenes[random.integers(0, 6, 120)] + random.integers(-2, 3, (120, LIKENESS_BYTES))).clip(0, 255)
    cells[np.arange(120), random.integers(0, 3, 120)] = random.choice([0, 5, 6, 255], 120)
    numbers, expected = [int.from_bytes(row.astype(np.uint8).tobytes()) for row in cells], []
    for index, number in enumerate(numbers):
        expected.append(next((first for first in sorted({*expected}) if same_picture(numbers[first], number)), index))
    assert 6 < len({*expected}) < 110
    assert picture_groups(numbers).tolist() == expected
