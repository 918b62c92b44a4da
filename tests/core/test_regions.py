import base64
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_mask

from reground_core.errors import InputError
from reground_core.images import to_png
from reground_core.regions import Region, resolve

WH = (100, 60)


def shape(**fields):
    return resolve(Region(**fields), WH)


def whole(shape, image_wh):
    x1, y1, x2, y2 = shape.box_xyxy
    canvas = np.zeros(image_wh[::-1], bool)
    canvas[y1:y2, x1:x2] = shape.mask()
    return canvas


@pytest.mark.parametrize(
    ("fields", "box_xyxy"),
    [
        ({"box_xyxy": [-20, -5, 150, 30]}, (0, 0, 100, 30)),
        ({"box_xywh": [10, 20, 30, 5]}, (10, 20, 40, 25)),
        ({"box_xyxy": [10.2, 5, 10.4, 30.5]}, (10, 5, 11, 31)),
        ({"box_xyxy": [10, 5, 10, 30]}, (10, 5, 11, 30)),
    ],
)
def test_boxes_are_clipped_and_rounded_outward(fields, box_xyxy):
    assert shape(**fields).box_xyxy == box_xyxy


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"box_xyxy": [200, 0, 300, 50]}, "outside the 100x60"),
        ({"box_xyxy": [-50, -50, -10, -10]}, "outside"),
        ({"box_xyxy": [math.nan, 0, 10, 10]}, "NaN"),
        ({"box_xyxy": [None, 0, 10, 10]}, "NaN"),
        ({"box_xyxy": [50, 0, 10, 10]}, "swapped"),
        ({"box_xywh": [50, 0, -10, 10]}, "negative"),
        ({"box_xyxy": [1, 2, 3]}, "four numbers"),
        ({"box_xyxy": [0.1, 0.2, 0.8, 0.9]}, "0-1"),
        ({"box_xywh": [0.5, 0.5, 0.8, 0.9]}, "0-1"),
        ({"polygon": [0.1, 0.1, 0.9, 0.1, 0.5, 0.9]}, "0-1"),
        ({"polygon": [10, 10, 20, 20]}, "three points"),
        ({"polygon": [10, 10, 20, 20, 30, 30, 5]}, "an x and a y"),
        ({"polygon": [0, 0, 1e12, 0, 0, 1e12]}, "far outside"),
        ({"rle": {"size": [60, 100], "counts": [6000]}}, "empty"),
        ({"rle": {"size": [60, 100], "counts": [10, 20]}}, "do not add up"),
        ({"rle": {"size": [60, 100], "counts": "é"}}, "compressed form"),
        ({"rle": {"size": [100, 60], "counts": [0, 6000]}}, "60x100 pixels and the image 100x60"),
        ({"mask": "/etc/hostname"}, "paths are not opened"),
        ({}, "one of"),
    ],
)
def test_a_bad_region_names_its_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        shape(**fields)


@pytest.mark.parametrize("broken", [{"polygon": [[1, 2, 3, 4]]}, {"rle": {"size": [60, 100], "counts": [1]}}])
def test_a_box_stands_in_for_a_broken_mask(broken):
    result = shape(box_xyxy=[5, 5, 20, 20], **broken)
    assert (result.box_xyxy, result.counts) == ((5, 5, 20, 20), None) and "box is used" in result.note


def test_polygons_in_any_nesting_and_in_parts():
    flat, pairs = [10, 10, 20, 10, 20, 20, 10, 20], [[10, 10], [20, 10], [20, 20], [10, 20]]
    assert shape(polygon=flat) == shape(polygon=pairs) == shape(polygon=[flat]) == shape(polygon=[pairs])
    assert shape(polygon=flat).area == 100
    parts = shape(polygon=[flat, [15, 15, 50, 15, 50, 18, 15, 18], [80, 40, 90, 40, 90, 50, 80, 50]])
    assert parts.box_xyxy == (10, 10, 90, 50)
    assert whole(parts, WH)[[16, 16, 45, 30], [16, 40, 85, 60]].tolist() == [True, True, True, False]


@given(arrays(bool, (23, 37)).filter(np.any))
def test_every_form_of_a_mask_decodes_to_it(mask):
    flat = mask.ravel("F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    runs = np.diff([0, *changes, flat.size]).tolist()
    text = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    palette = Image.fromarray(mask.astype(np.uint8) * 3, "P")
    palette.putpalette([255] * 9 + [0] * 3)
    pictures = [palette, *(Image.fromarray(mask.astype(np.uint8) * value) for value in (1, 255))]
    regions = [
        *(Region(rle={"size": mask.shape, "counts": counts}) for counts in (runs, text)),
        *(Region(mask=base64.b64encode(to_png(picture)).decode()) for picture in pictures),
        *(Region.from_mask(source) for source in (mask, pictures[1].convert("RGBA"), to_png(palette))),
    ]
    for region in regions:
        assert (whole(resolve(region, (37, 23)), (37, 23)) == mask).all()
