"""A region outlined in its surroundings, for a person to judge."""

import threading
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image, ImageDraw, ImageOps

from reground.pictures import to_jpeg
from reground.runs.snapshot import Snapshot
from reground.web.cards import Cards
from reground.web.messages import PictureRequest
from reground_core import limits
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.regions import Region, Shape

SIZE_WH = 640, 480
CONTEXT = 1.7
NARROWEST_WINDOW = 96
OUTLINE, OTHER_OUTLINE, OUTSIDE_BRIGHTNESS = (255, 210, 63), (63, 216, 255), 0.7
PHOTO_SIDE = 3072


def close_up(
    pixels: Image.Image, shape: Shape, whole: bool = False, other_xyxy: Sequence[float] | None = None
) -> Image.Image:
    """The region with room around it, or in the whole photo. What lies outside it is a little darker.

    `other_xyxy` is a box to compare it with.
    """
    from scipy.ndimage import maximum_filter

    both = np.array([shape.box_xyxy, other_xyxy or shape.box_xyxy])
    (x1, y1), (x2, y2), (width, height) = both[:, :2].min(0), both[:, 2:].max(0), pixels.size
    ratio = SIZE_WH[0] / SIZE_WH[1]
    wanted = np.inf if whole else max(CONTEXT * (x2 - x1), CONTEXT * (y2 - y1) * ratio, NARROWEST_WINDOW)
    window = np.minimum([wanted, wanted / ratio], [width, height])
    corner = ((np.array([x1 + x2, y1 + y2]) - window) / 2).clip(0, [width, height] - window)
    scale = min(SIZE_WH / window)
    size_wh = np.maximum((window * scale).round(), 1).astype(int).tolist()
    picture = pixels.resize(size_wh, box=(*corner, *np.minimum(corner + window, pixels.size)), reducing_gap=2)

    inside = Image.new("L", picture.size)
    left, top = ((both[0, :2] - corner) * scale).astype(int).tolist()
    shown_wh = [max(round(length * scale), 1) for length in shape.size_wh]
    if shape.counts is None:
        ImageDraw.Draw(inside).rectangle((left, top, left + shown_wh[0] - 1, top + shown_wh[1] - 1), fill=255)
    else:
        mask = Image.fromarray(shape.mask()).convert("L").resize(shown_wh, Image.Resampling.BILINEAR)
        # A mask of thin lines fades as it shrinks, and must still show.
        inside.paste(mask.point(lambda value: 255 * (value > (127 if scale >= 1 else 0))), (left, top))
    within, colours = np.asarray(inside) > 0, np.asarray(picture)
    result = np.where(within[..., None], colours, colours * OUTSIDE_BRIGHTNESS).astype(np.uint8)
    result[maximum_filter(within, 11) & ~within] = 0
    # The line covers one pixel of the region, so that it shows along the picture's edge too.
    result[maximum_filter(within, 7) & maximum_filter(~within, 3, mode="constant", cval=True)] = OUTLINE
    picture = Image.fromarray(result)
    if other_xyxy:
        corners = np.sort((both[1].reshape(2, 2) - corner) * scale, axis=0).ravel().tolist()
        ImageDraw.Draw(picture).rectangle(corners, outline=OTHER_OUTLINE, width=3)
    return picture


def region_jpeg(cards: Cards, id: str, wanted: PictureRequest) -> bytes:
    snapshot, row = cards.state.snapshot, cards.find(id)
    photo, regions = _decoded(snapshot, int(snapshot.contents.image_of[row]))
    if row not in regions:
        raise InputError("the region has left the dataset")
    region = Region(box_xyxy=wanted.moved) if wanted.moved else regions[row]
    return to_jpeg(close_up(photo.pixels, snapshot.shape(region, photo), wanted.whole, wanted.other))


def photo_jpeg(cards: Cards, name: str) -> bytes:
    pixels = _decoded(cards.state.snapshot, cards.image(name))[0].pixels
    return to_jpeg(ImageOps.contain(pixels, (PHOTO_SIDE, PHOTO_SIDE)) if max(pixels.size) > PHOTO_SIDE else pixels)


@cached(
    LRUCache(limits.IMAGE_PIXELS, getsizeof=lambda decoded: decoded[0].size_wh[0] * decoded[0].size_wh[1]),
    key=lambda snapshot, image: (snapshot.folder, snapshot.contents.basis, image),
    condition=threading.Condition(),
)
def _decoded(snapshot: Snapshot, image: int) -> tuple[Photo, dict[int, Region]]:
    """Once for a photo's regions, however many requests ask at the same moment."""
    return snapshot.photo(image), snapshot.regions(image)
