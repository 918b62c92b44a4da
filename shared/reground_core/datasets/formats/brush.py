"""Label Studio's brush masks: the bytes of an RGBA image, row by row, packed as runs in a stream of bits."""

from collections.abc import Sequence

import numpy as np

from reground_core.errors import InputError
from reground_core.images import check_size

# The widths that a run's length may have. A stream names its own, and these are the ones that Label Studio writes.
LENGTH_BITS = (3, 4, 8, 16)


def decode(packed: Sequence[int], image_wh: tuple[int, int]) -> np.ndarray:
    """Booleans of (height, width)."""
    check_size(*image_wh)
    position = 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    try:
        bits = "".join(f"{byte:08b}" for byte in bytes(list(packed)))
        total, word = take(32), take(5) + 1
        if total != image_wh[0] * image_wh[1] * 4:
            raise ValueError
        widths = [take(4) + 1 for _ in range(4)]
        values, done = np.zeros(total, np.uint8), 0
        while done < total:
            repeats, length = take(1), take(widths[take(2)]) + 1
            values[done : done + length] = take(word) if repeats else [take(word) for _ in range(length)]
            done += length
    except TypeError, ValueError, OverflowError:
        raise InputError("the brush mask is damaged, or of another size") from None
    alpha = values[3::4].reshape(image_wh[::-1])
    # The brush's edge fades out.
    return alpha > alpha.max() // 2


def encode(inside: np.ndarray) -> list[int]:
    flat = inside.ravel()
    starts = np.flatnonzero(np.diff(flat, prepend=~flat[0]))
    bits = [f"{flat.size * 4:032b}{7:05b}", *(f"{width - 1:04b}" for width in LENGTH_BITS)]
    for value, length in zip(flat[starts].tolist(), (np.diff(starts, append=flat.size) * 4).tolist(), strict=True):
        for rest in range(length, 0, -(2**16)):
            bits.append(f"111{min(rest, 2**16) - 1:016b}{255 * value:08b}")
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) - ord("0")).tolist()
