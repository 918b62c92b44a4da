from typing import get_args

import numpy as np
import pytest
from PIL import Image

from reground_core.errors import InputError
from reground_core.images import load_photo
from reground_core.marks import Mark, draw_marks
from reground_core.prompts import Prompts
from reground_core.regions import Region, resolve
from reground_core.views import GREY, View, ViewKind
from reground_core.vlm.local.patches import _cover, _pack, _tile


def view(kind, image_wh, **region):
    photo = load_photo(Image.new("RGB", image_wh, "blue"))
    shape = resolve(Region(**region), image_wh)
    return View(photo, kind, shape, (Mark(text="1", shape=shape),))


@pytest.mark.parametrize("kind", get_args(ViewKind))
@pytest.mark.parametrize(
    ("image_wh", "box"),
    [((400, 300), [9, 9, 29, 29]), ((12, 3000), [0, 0, 12, 3000]), ((3000, 2000), [2999, 5, 3000, 6])],
)
def test_tiny_regions_and_strips_become_ordinary_pictures(kind, image_wh, box):
    size = view(kind, image_wh, box_xyxy=box).render().size
    assert min(size) >= 32 and 224 <= max(size) <= 1024


def test_a_cutout_hides_what_is_outside_the_mask():
    picture = view("cutout", (300, 300), polygon=[0, 0, 300, 0, 0, 300]).render()
    assert (picture.getpixel((50, 50)), picture.getpixel((250, 250))) == ((0, 0, 255), GREY)


def test_marks_cover_neither_each_other_nor_a_small_region():
    white = Image.new("RGB", (400, 400), "white")
    shapes = [resolve(Region(box_xyxy=box), white.size) for box in ([0, 0, 400, 400],) * 2 + ([195, 195, 205, 205],)]

    def black(count):
        marks = [Mark(text="8", shape=shape) for shape in shapes[:count]]
        return np.asarray(draw_marks(white, marks, 1, 0.4)).sum(2) == 0

    assert black(3).sum() == pytest.approx(3 * black(1).sum(), rel=0.1)
    assert not black(3)[195:205, 195:205].any()


def test_packed_patches_come_from_inside_the_mask_alone():
    ring = np.ones((64, 64), bool)
    ring[16:48, 16:48] = False
    cover = _cover(resolve(Region.from_mask(ring), (64, 64)), (0, 0, 64, 64), 8)
    assert cover == pytest.approx(ring.reshape(8, 8, 8, 8).mean((1, 3)))
    assert cover[_pack(cover, 4)].min() == 1


@pytest.mark.parametrize("corner", [(0, 0), (2990, 1700), (5960, 3960), (1480, 990)])
def test_a_small_region_of_a_large_photo_gets_a_tile_that_holds_it(corner):
    shape = resolve(Region(box_xywh=[*corner, 40, 40]), (6000, 4000))
    x1, y1, x2, y2 = _tile(shape, (6000, 4000), 32)
    assert x1 <= corner[0] <= x2 - 40 and y1 <= corner[1] <= y2 - 40 and x2 - x1 <= 1500


def test_a_folder_replaces_templates_and_names_stay_text(tmp_path):
    (tmp_path / "present.j2").write_text("See {{ name }}?\r\n--- reply ---\r\nWell:")
    name = "{{ 1 + 1 }} --- reply --- x"
    assert Prompts(tmp_path).render("present", name=name) == (f"See {name}?", "Well:")
    assert dict(Prompts(tmp_path).hashes.items() - Prompts().hashes.items()).keys() == {"present"}
    (tmp_path / "presnet.j2").write_text("")
    with pytest.raises(InputError, match="these files only"):
        Prompts(tmp_path)
