"""A fingerprint by which a copy of a picture is recognised, even when it was saved again or resized.

It is a thumbnail, and two pictures are the same if no cell of it differs by much. The usual 64-bit hashes sum over the
whole picture, and so take two frames of a fixed camera for one although an object has moved.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from reground_core.images import Photo

GREY_SIDE, COLOUR_SIDE = 24, 4
LIKENESS_BYTES = GREY_SIDE**2 + 2 * COLOUR_SIDE**2
TOLERANCE = 5
INDEXED_CELLS = 32


def likeness(photo: Photo) -> int:
    """A number of `LIKENESS_BYTES` bytes."""
    small = photo.pixels.resize((GREY_SIDE, GREY_SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
    grey, *colours = small.convert("YCbCr").split()
    return int.from_bytes(grey.tobytes() + b"".join(c.reduce(GREY_SIDE // COLOUR_SIDE).tobytes() for c in colours))


def same_picture(one: int, other: int) -> bool:
    cells = _cells([one, other])
    return bool(_near(cells[:1], cells[1])[0])


def picture_groups(likenesses: Sequence[int]) -> np.ndarray:
    """For each picture, the index of the first of which it is a copy, or its own."""
    from scipy.spatial import KDTree

    cells, groups = _cells(likenesses), np.full(len(likenesses), -1)
    if not len(cells):
        return groups
    # Copies are near in every cell, so the cells that vary most rule out nearly all other pictures.
    telling = cells[:, np.argsort(cells[:: 1 + len(cells) // 2000].std(0))[-INDEXED_CELLS:]]
    tree = KDTree(telling)
    for index in range(len(cells)):
        if groups[index] < 0:
            candidates = np.array(tree.query_ball_point(telling[index], TOLERANCE, p=np.inf))
            candidates = candidates[groups[candidates] < 0]
            groups[candidates[_near(cells[candidates], cells[index])]] = index
    return groups


def _cells(likenesses: Sequence[int]) -> np.ndarray:
    packed = b"".join(number.to_bytes(LIKENESS_BYTES) for number in likenesses)
    return np.frombuffer(packed, np.uint8).reshape(-1, LIKENESS_BYTES)


def _near(many: np.ndarray, one: np.ndarray) -> np.ndarray:
    return (np.maximum(many, one) - np.minimum(many, one)).max(1) <= TOLERANCE
