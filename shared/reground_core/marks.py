"""Set-of-Mark drawing: each region tinted, outlined and labelled."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydantic import BaseModel, ConfigDict

from reground_core.regions import Shape


class Mark(BaseModel):
    model_config = ConfigDict(frozen=True)

    text: str
    shape: Shape


def draw_marks(picture: Image.Image, marks: Sequence[Mark], scale: float, alpha: float) -> Image.Image:
    """`picture` is the image at `scale`. No tag covers another, or a small region, while there is room."""
    from scipy.ndimage import distance_transform_edt

    canvas = picture.copy()
    draw = ImageDraw.Draw(canvas)
    font = ImageFont.load_default(max(max(canvas.size) // 32, 11))
    taken = np.zeros((canvas.height, canvas.width), bool)
    tags = []
    for index, mark in sorted(enumerate(marks), key=lambda item: -item[1].shape.area):
        left, top, right, bottom = (int(value * scale) for value in mark.shape.box_xyxy)
        size_wh = max(right - left, 1), max(bottom - top, 1)
        inside = np.asarray(Image.fromarray(mark.shape.mask()).resize(size_wh))
        depth = distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
        opacity = np.where(depth > 2, alpha if mark.shape.counts else 0, inside)
        colour = tuple(round(255 * value) for value in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.85, 1))
        canvas.paste(colour, (left, top), Image.fromarray((opacity * 255).astype(np.uint8)))

        tag_wh = round(draw.textlength(mark.text, font)) + 6, round(font.size * 1.3)  # type: ignore[union-attr]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        if inside.sum() < 4 * tag_wh[0] * tag_wh[1]:
            taken[top : top + size_wh[1], left : left + size_wh[0]] = True
        tags.append((mark.text, (left + int(x), top + int(y)), tag_wh, colour))
    for text, centre_xy, (width, height), colour in reversed(tags):
        x1, y1 = _free_place(taken, centre_xy, (width, height))
        taken[y1 : y1 + height, x1 : x1 + width] = True
        if not (x1 <= centre_xy[0] <= x1 + width and y1 <= centre_xy[1] <= y1 + height):
            nearest = np.clip(centre_xy, (x1, y1), (x1 + width, y1 + height)).tolist()
            draw.line((*centre_xy, *nearest), fill=colour)
        draw.rectangle((x1, y1, x1 + width - 1, y1 + height - 1), fill="black")
        draw.text((x1 + width / 2, y1 + height / 2), text, "white", font, anchor="mm")
    return canvas


def _free_place(taken: np.ndarray, centre_xy: tuple[int, int], tag_wh: tuple[int, int]) -> tuple[int, int]:
    """The corner of the nearest free place for a tag."""
    width, height = tag_wh
    steps = sorted(((dx, dy) for dx in range(-8, 9) for dy in range(-8, 9)), key=lambda step: np.hypot(*step))
    corners = (np.array(centre_xy) - (width // 2, height // 2)) + np.array(steps) * (height // 2 + 1)
    corners = corners.clip(0, (max(taken.shape[1] - width, 0), max(taken.shape[0] - height, 0))).tolist()
    x, y = next(((x, y) for x, y in corners if not taken[y : y + height, x : x + width].any()), corners[0])
    return x, y
