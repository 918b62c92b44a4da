"""A fingerprint by which a copy of a picture is recognised, even when it was saved again or resized.

It is a thumbnail, and two pictures are the same if no cell of it differs by much. The usual 64-bit hashes sum over the
whole picture, and so take two frames of a fixed camera for one although an object has moved.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from PIL import Image

from reground_core.images import Photo

GREY_SIDE, COLOUR_SIDE = 24, 4
LIKENESS_BYTES = GREY_SIDE**2 + 2 * COLOUR_SIDE**2
TOLERANCE = 5
TELLING_CELLS = 3


def likeness(photo: Photo) -> int:
    """A number of `LIKENESS_BYTES` bytes."""
    small = photo.pixels.resize((GREY_SIDE, GREY_SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
    grey, *colours = small.convert("YCbCr").split()
    return int.from_bytes(grey.tobytes() + b"".join(c.reduce(GREY_SIDE // COLOUR_SIDE).tobytes() for c in colours))


def same_picture(one: int, other: int) -> bool:
    cells = _cells([one, other])
    return bool(_near(cells[0], cells[1]))


def picture_groups(likenesses: Sequence[int]) -> np.ndarray:
    """For each picture, the index of the first of which it is a copy, or its own."""
    cells, groups = _cells(likenesses), np.arange(len(likenesses))
    columns, every = cells.T.copy(), np.arange(LIKENESS_BYTES)
    window = np.ones(2 * TOLERANCE + 1, int)
    crowding = np.array([np.convolve(np.bincount(column, minlength=256), window, "same") for column in columns])
    for index, own in enumerate(cells):
        if groups[index] != index:
            continue
        # A copy is near in every cell, so the cells in which this picture is rarest rule out nearly all others.
        rarest = np.argpartition(crowding[every, own], TELLING_CELLS)[:TELLING_CELLS]
        # Bytes wrap around, so one comparison checks both ends. What it lets through by that fails the full check.
        lowest = own - TOLERANCE
        near = [columns[cell, index + 1 :] - lowest[cell] <= 2 * TOLERANCE for cell in rarest]
        later = index + 1 + np.flatnonzero(reduce(np.logical_and, near))
        if len(later := later[groups[later] == later]):
            groups[later[_near(cells[later], own)]] = index
    return groups


def _cells(likenesses: Sequence[int]) -> np.ndarray:
    packed = b"".join(number.to_bytes(LIKENESS_BYTES) for number in likenesses)
    return np.frombuffer(packed, np.uint8).reshape(-1, LIKENESS_BYTES)


def _near(many: np.ndarray, one: np.ndarray) -> np.ndarray:
    return (np.maximum(many, one) - np.minimum(many, one)).max(-1) <= TOLERANCE
