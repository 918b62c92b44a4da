"""A view is data: an image, a region and a kind. A back end renders it, or serves it in a cheaper way."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from reground_core.images import Photo
from reground_core.marks import Mark, draw_marks
from reground_core.regions import BoxXYXY, Shape

ViewKind = Literal["photo", "crop", "cutout", "circle", "circle-crop", "som", "glance", "closeup", "blank"]
"""
photo        the whole image
crop         the region's box with a margin
cutout       the box, with everything outside the mask grey
circle       the whole image, with a red ellipse around the region
circle-crop  the box with a wider margin, and the ellipse
som          the whole image, with each region tinted and numbered (Set-of-Mark)
glance       the region alone, from a vision pass that other regions share; as a picture, the cutout
closeup      the region alone, from a vision pass over its surroundings; as a picture, the crop
blank        nothing, to learn what a model says without looking; as a picture, plain grey
"""

GREY = (128, 128, 128)
MARGINS = {"crop": 0.1, "closeup": 0.1, "circle-crop": 0.35, "cutout": 0.0, "glance": 0.0}
SMALLEST_SIDE = 224
LARGEST_SIDE = 1024


@dataclass(frozen=True)
class View:
    photo: Photo
    kind: ViewKind
    shape: Shape | None = None
    marks: tuple[Mark, ...] = ()
    alpha: float = 0.4

    @cached_property
    def key(self) -> tuple[object, ...]:
        """Equal for equal views. It does not keep the photo alive."""
        return self.photo.key, self.kind, None if self.kind in ("photo", "som") else self.shape, self.marks, self.alpha

    def render(self, side: int = LARGEST_SIDE) -> Image.Image:
        """A picture that any model accepts: at most `side` pixels long, neither tiny nor a thin strip."""
        window = (0, 0, *self.photo.size_wh)
        if self.shape and self.kind in MARGINS:
            window = widen(self.shape.box_xyxy, MARGINS[self.kind], self.photo.size_wh)
        left, top, right, bottom = window
        longest = max(right - left, bottom - top)
        scale = min(max(longest, SMALLEST_SIDE), side) / longest
        size_wh = max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
        picture = self.photo.pixels.resize(size_wh, Image.Resampling.BICUBIC, window, reducing_gap=3)

        if self.kind == "som":
            picture = draw_marks(picture, self.marks, scale, self.alpha)
        elif self.shape and self.kind in ("cutout", "glance"):
            inside = Image.fromarray(self.shape.mask()).convert("L").resize(size_wh, Image.Resampling.BILINEAR)
            picture = Image.composite(picture, Image.new("RGB", size_wh, GREY), inside)
        elif self.shape and self.kind in ("circle", "circle-crop"):
            x1, y1, x2, y2 = (np.array(self.shape.box_xyxy) - (left, top) * 2) * scale
            dx, dy = max((x2 - x1) * 0.1, 3), max((y2 - y1) * 0.1, 3)
            line = max(max(size_wh) // 128, 2)
            ImageDraw.Draw(picture).ellipse((x1 - dx, y1 - dy, x2 + dx, y2 + dy), outline="red", width=line)
        # A whole image keeps its frame, since prompts give boxes as fractions of it.
        return _pad(picture) if self.kind in MARGINS else picture.resize([max(n, 32) for n in size_wh])


BLANK = View(Photo(Image.new("RGB", (SMALLEST_SIDE,) * 2, GREY)), "blank")


def widen(box_xyxy: BoxXYXY, margin: float, image_wh: tuple[int, int]) -> BoxXYXY:
    x1, y1, x2, y2 = box_xyxy
    dx, dy = round((x2 - x1) * margin), round((y2 - y1) * margin)
    return max(x1 - dx, 0), max(y1 - dy, 0), min(x2 + dx, image_wh[0]), min(y2 + dy, image_wh[1])


def _pad(picture: Image.Image) -> Image.Image:
    """A square, so that a model which stretches or centre-crops its input sees all of it, undistorted."""
    side = max(picture.size)
    square = Image.new("RGB", (side, side), GREY)
    square.paste(picture, ((side - picture.width) // 2, (side - picture.height) // 2))
    return square
