"""What a region's outline says before any model looks: how high it lies, and whether it is shaped like background."""

from typing import Literal

import numpy as np

from reground_core.regions import Shape

SIGNS = 5


def height_in_image(shape: Shape, image_wh: tuple[int, int]) -> Literal["top", "middle", "bottom"]:
    rows = shape.mask().sum(1)
    centre = (shape.box_xyxy[1] + np.average(np.arange(len(rows)), weights=rows)) / image_wh[1]
    return "top" if centre < 0.3 else "bottom" if centre > 0.65 else "middle"


def background_signs(shape: Shape, image_wh: tuple[int, int]) -> np.ndarray:
    """A constant; the share of its outline on the image's edge; its width and height; and how ragged it is."""
    mask, (x1, y1, x2, y2), (width, height) = shape.mask(), shape.box_xyxy, image_wh
    sides = np.array([np.count_nonzero(side) for side in (mask[:, 0], mask[0], mask[:, -1], mask[-1])])
    outline = sides.sum() + np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    near = max(image_wh) / 500
    on_edge = sides @ (np.array([x1, y1, width - x2, height - y2]) <= near)
    ragged = min(np.log(outline / np.sqrt(shape.area) / 4), 2)
    return np.array([1, np.sqrt(on_edge / outline), (x2 - x1) / width, (y2 - y1) / height, ragged])
