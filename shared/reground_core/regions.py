"""A `Region` is what a user gives. A `Shape` is that region checked against its image."""

import base64
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from pydantic import BaseModel, ConfigDict, Field

from reground_core.errors import InputError
from reground_core.images import ImageSource, as_array, from_base64, opened, to_png

BoxXYXY = tuple[int, int, int, int]
# None is how JavaScript writes NaN; it fails its own region, not the request.
Coordinates = Sequence[float | None]

# On a larger image, coordinates that all lie within 0-1 are fractions given by mistake.
SMALLEST_PHOTO = 16
FARTHEST_COORDINATE = 1e6


class Rle(BaseModel):
    """COCO's run-length encoding: column by column, starting with a run of zeros."""

    size: Sequence[int] = Field(description="Height and width")
    counts: Sequence[int] | str


class Region(BaseModel):
    """One form of geometry, in pixels of the upright image. A box beside a mask stands in if the mask is broken."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    box_xyxy: Coordinates | None = None
    box_xywh: Coordinates | None = None
    polygon: Coordinates | Sequence[Coordinates] | Sequence[Sequence[Coordinates]] | None = Field(
        None, description="[x, y, x, y, ...] or [[x, y], ...], or a list of either for a region in several parts"
    )
    rle: Rle | None = None
    mask: str | None = Field(None, description="A base64 PNG of the image's size; any non-zero value is inside")

    @classmethod
    def from_mask(cls, mask: ImageSource) -> Self:
        """From a mask file, image, array or tensor of the image's size."""
        if getattr(mask, "ndim", None) == 2:
            inside = as_array(mask) != 0
            return cls(rle=Rle(size=inside.shape, counts=_encode(inside)))
        with opened(mask) as image:
            if image.format == "JPEG":
                raise InputError("a JPEG blurs the mask's edge into its background: save the mask as PNG")
            return cls(mask=base64.b64encode(to_png(Image.fromarray(_inside(image)))).decode())


class Shape(BaseModel):
    """A box inside the image and, unless the region is only a box, the mask within that box."""

    model_config = ConfigDict(frozen=True)

    box_xyxy: BoxXYXY
    counts: str | None = Field(None, description="Compressed RLE of the box's own pixels")
    area: int
    note: str | None = Field(None, description="Why the box stands in for the mask that was given")

    @property
    def size_wh(self) -> tuple[int, int]:
        x1, y1, x2, y2 = self.box_xyxy
        return x2 - x1, y2 - y1

    def mask(self) -> np.ndarray:
        """Booleans of the box's size, (height, width)."""
        width, height = self.size_wh
        if self.counts is None:
            return np.ones((height, width), bool)
        return _columns(_runs(Rle(size=(height, width), counts=self.counts)), height, 0, width)

    @classmethod
    def from_mask(cls, inside: np.ndarray, left: int = 0, top: int = 0) -> Self:
        """From booleans whose corner lies at (left, top) of the image."""
        rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
        if not rows.size:
            raise InputError("the mask is empty")
        x1, y1, x2, y2 = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
        tight = inside[y1:y2, x1:x2]
        box_xyxy = (left + x1, top + y1, left + x2, top + y2)
        return cls(box_xyxy=box_xyxy, counts=_encode(tight), area=int(np.count_nonzero(tight)))


def resolve(region: Region, image_wh: tuple[int, int]) -> Shape:
    """Check a region against its image, or raise `InputError` with the cause."""
    boxes = sum(form is not None for form in (region.box_xyxy, region.box_xywh))
    masks = sum(form is not None for form in (region.polygon, region.rle, region.mask))
    if boxes > 1 or masks > 1 or not boxes + masks:
        raise InputError("a region is one of box_xyxy, box_xywh, polygon, rle or mask")
    note = None
    try:
        if region.polygon is not None:
            return _from_polygon(region.polygon, image_wh)
        if region.rle is not None:
            return _from_rle(region.rle, image_wh)
        if region.mask is not None:
            with opened(from_base64(region.mask)) as image:
                _check_mask_size(image.size, image_wh)
                return Shape.from_mask(_inside(image))
    except InputError as error:
        if not boxes:
            raise
        note = f"{error}; its box is used"
    x1, y1, x2, y2 = _clip(_corners(region, image_wh), image_wh)
    return Shape(box_xyxy=(x1, y1, x2, y2), area=(x2 - x1) * (y2 - y1), note=note)


def _finite(values: Any) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except ValueError:
        raise InputError("each point of a polygon needs an x and a y") from None
    if not np.isfinite(array).all():
        raise InputError("a coordinate is NaN or infinite")
    if (abs(array) > FARTHEST_COORDINATE).any():
        raise InputError("a coordinate lies far outside the image")
    return array


def _corners(region: Region, image_wh: tuple[int, int]) -> list[float]:
    values = _finite(region.box_xywh if region.box_xyxy is None else region.box_xyxy).tolist()
    if len(values) != 4:
        raise InputError(f"a box has four numbers, not {len(values)}")
    _refuse_fractions(values, image_wh)
    x1, y1, x2, y2 = values
    if region.box_xyxy is None:
        if x2 < 0 or y2 < 0:
            raise InputError("the box has a negative width or height")
        return [x1, y1, x1 + x2, y1 + y2]
    if x2 < x1 or y2 < y1:
        raise InputError("the box's corners are swapped: give left, top, right, bottom, or use box_xywh")
    return values


def _refuse_fractions(values: Iterable[float], image_wh: tuple[int, int]) -> None:
    # A detector's fractions overshoot 0 and 1 a little.
    if max(image_wh) > SMALLEST_PHOTO and all(-0.1 <= value <= 1.1 for value in values):
        raise InputError("the coordinates look like 0-1 fractions: give pixels of the {}x{} image".format(*image_wh))


def _clip(corners: Sequence[float], image_wh: tuple[int, int]) -> BoxXYXY:
    """Round outward to whole pixels, and cut off what sticks out."""
    width, height = image_wh
    x1, y1 = math.floor(corners[0]), math.floor(corners[1])
    x2, y2 = max(math.ceil(corners[2]), x1 + 1), max(math.ceil(corners[3]), y1 + 1)
    if x1 >= width or y1 >= height or x2 <= 0 or y2 <= 0:
        raise InputError(f"the region lies outside the {width}x{height} image")
    return max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)


def polygon_parts(polygon: Sequence[Any]) -> list[np.ndarray]:
    """The (n, 2) points of each part that has at least three, from any of the forms that `Region` takes."""

    def is_point(item: Any) -> bool:
        return len(item) == 2 and not isinstance(item[0], Sequence)

    one_part = not polygon or not isinstance(polygon[0], Sequence) or all(map(is_point, polygon))
    parts = [_finite(part) for part in ([polygon] if one_part else polygon)]
    if any(part.size % 2 or (part.ndim == 2 and part.shape[1] != 2) for part in parts):
        raise InputError("each point of a polygon needs an x and a y")
    parts = [part.reshape(-1, 2) for part in parts if part.size >= 6]
    if not parts:
        raise InputError("the polygon has fewer than three points")
    return parts


def _from_polygon(polygon: Sequence[Any], image_wh: tuple[int, int]) -> Shape:
    parts = polygon_parts(polygon)
    points = np.concatenate(parts)
    _refuse_fractions(points.flat, image_wh)
    x1, y1, x2, y2 = _clip([*points.min(0), *points.max(0)], image_wh)
    canvas = Image.new("1", (x2 - x1, y2 - y1))
    for part in parts:
        ImageDraw.Draw(canvas).polygon((part - (x1, y1)).ravel().tolist(), fill=1)
    return Shape.from_mask(np.asarray(canvas), x1, y1)


def _from_rle(rle: Rle, image_wh: tuple[int, int]) -> Shape:
    if len(rle.size) != 2:
        raise InputError("the RLE's size is its height and width")
    height, width = rle.size
    _check_mask_size((width, height), image_wh)
    runs = _runs(rle)
    ends = runs.cumsum()
    filled = np.flatnonzero(runs[1::2]) * 2 + 1
    if not filled.size:
        raise InputError("the mask is empty")
    left, right = int(ends[filled[0] - 1]) // height, int(ends[filled[-1]] - 1) // height + 1
    return Shape.from_mask(_columns(runs, height, left, right), left)


def _runs(rle: Rle) -> np.ndarray:
    pixels = rle.size[0] * rle.size[1]
    runs = _decompress(rle.counts) if isinstance(rle.counts, str) else rle.counts
    if sum(runs) != pixels or min(runs, default=-1) < 0:
        raise InputError(f"the RLE's runs do not add up to its {pixels} pixels")
    return np.array(runs, np.int64)


def _decompress(counts: str) -> list[int]:
    """COCO's string form. pycocotools does not give the runs, and decodes only to a whole image, unchecked."""
    runs: list[int] = []
    value = shift = 0
    for character in counts:
        bits = ord(character) - 48
        if not 0 <= bits < 64 or shift > 60:
            raise InputError("the RLE's counts are not in COCO's compressed form")
        value |= (bits & 0x1F) << shift
        shift += 5
        if not bits & 0x20:
            value -= (1 << shift) if bits & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _columns(runs: np.ndarray, height: int, left: int, right: int) -> np.ndarray:
    """Only the columns from `left` to `right`, so that a small mask does not cost a whole image."""
    lengths = np.diff(runs.cumsum().clip(left * height, right * height), prepend=left * height)
    return np.repeat(np.arange(len(runs)) % 2 == 1, lengths).reshape(right - left, height).T


def _encode(inside: np.ndarray) -> str:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco_mask.encode(np.asfortranarray(inside, np.uint8))["counts"].decode()


def _inside(image: Image.Image) -> np.ndarray:
    """Non-zero values, with a palette read as indices. Where there is transparency, what shows is inside."""
    values = np.asarray(image) != 0
    if values.ndim == 2:
        return values
    if image.mode.endswith("A"):
        return values[..., :-1].any(2) if values[..., -1].all() else values[..., -1]
    return values.any(2)


def _check_mask_size(mask_wh: tuple[int, int], image_wh: tuple[int, int]) -> None:
    if mask_wh != image_wh:
        raise InputError(f"the mask has {mask_wh[0]}x{mask_wh[1]} pixels and the image {image_wh[0]}x{image_wh[1]}")
