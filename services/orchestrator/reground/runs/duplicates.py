"""Regions that the dataset holds twice."""

import numpy as np

from reground.runs.contents import Contents

DUPLICATE = 0.85


def duplicates(contents: Contents) -> dict[int, int]:
    """By row, for each of the dataset's regions that repeats an earlier one of its image, the first of those."""
    boxes, areas, images = contents.boxes_xyxy, np.array(contents.areas), contents.image_of
    rows = np.flatnonzero(~contents.is_found & (boxes[:, 2:] > boxes[:, :2]).all(1))
    rows = rows[np.lexsort((boxes[rows, 0], images[rows]))]
    firsts, starts = np.arange(len(contents)), np.arange(len(rows))
    # From left to right, each box is compared with those that begin within a small part of its width.
    for step in range(1, len(rows)):
        starts = starts[starts + step < len(rows)]
        one, other = rows[starts], rows[starts + step]
        reach = (1 - DUPLICATE) * (boxes[one, 2] - boxes[one, 0])
        near = (images[one] == images[other]) & (boxes[other, 0] - boxes[one, 0] <= reach)
        if not near.any():
            break
        starts, pairs = starts[near], np.sort([one[near], other[near]], axis=0)
        corners, sizes = boxes[pairs], areas[pairs]
        shared = (corners[..., 2:].min(0) - corners[..., :2].max(0)).clip(0).prod(1)
        joint = (corners[..., 2:] - corners[..., :2]).prod(2).sum(0) - shared
        # Two masks in one box, such as a thing and its background, are no duplicates.
        same = (shared >= DUPLICATE * joint) & (sizes.min(0) >= DUPLICATE * sizes.max(0))
        np.minimum.at(firsts, pairs[1, same], pairs[0, same])
    repeats = np.flatnonzero(firsts != np.arange(len(contents)))
    return dict(zip(repeats.tolist(), firsts[repeats].tolist(), strict=True))
