"""What the numbers of a YOLO line mean. A line does not say, so all the lines of a dataset are asked."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from reground_core.datasets.geometry import number

SAMPLED_ROWS = 300
# The share of rows, and of a row's keypoints, that must look like a pose.
MOSTLY = 0.8


@dataclass(frozen=True)
class Columns:
    kpt_shape: tuple[int, int] | None = None
    tracked: bool = False
    """Rows end in a confidence and a track id."""

    def labelled(self, count: int) -> int:
        """Of so many numbers after the class, how many are the label. The rest is a detector's or a tracker's."""
        if self.kpt_shape:
            return whole if count >= (whole := 4 + math.prod(self.kpt_shape)) else 4
        return count - 2 if self.tracked and count >= 6 and count % 2 == 0 else count // 2 * 2


def fields_of(line: str) -> list[str]:
    return line.partition("#")[0].split()


def parse(fields: Sequence[str], columns: Columns) -> tuple[int, list[float]]:
    """The class, and a box's four numbers or an outline's points. A `ValueError` says why it is no region."""
    try:
        label, *values = map(float, fields)
    except ValueError:
        values = []
    if len(values) < 4 or not math.isfinite(sum(values)) or not label.is_integer():
        raise ValueError("the line is not a class number and coordinates with spaces between them")
    if len(values) > 4:
        values = values[: 4 if columns.kpt_shape else columns.labelled(len(values))]
    if max(values) > 2:
        raise ValueError("the coordinates are not 0-1 fractions of the image's size")
    return int(label), values


def infer(texts: Iterable[str], kpt_shape: tuple[int, int] | None) -> tuple[Columns, str | None]:
    """The columns, and a problem to list. `kpt_shape` is that of a YAML nearby, which may be another dataset's."""
    counts, ids, sample = set(), set(), list[list[str]]()
    for fields in (fields for text in texts for line in text.split("\n") if len(fields := fields_of(line)) > 6):
        counts.add(len(fields) - 1)
        if len(fields) % 2:
            ids.add(fields[-1] if (number(fields[-1]) or 0.5).is_integer() else None)
        if len(sample) < SAMPLED_ROWS:
            sample.append(fields[1:])
    if kpt_shape and any(0 <= count - 4 - math.prod(kpt_shape) <= 2 for count in counts):
        return Columns(kpt_shape), None
    if not counts:
        return Columns(), None
    # A triangle that ends on the lower edge is rarer than a track with the id 1.
    tracked = bool(ids) and None not in ids and (max(map(float, map(str, ids))) > 1 or (counts, ids) == ({6}, {"1"}))
    if (tracked and counts == {6}) or max(counts) - min(counts) > 1:
        return Columns(tracked=tracked), None
    rows = [values for row in sample if None not in (values := list(map(number, row[: min(counts)])))]
    shape, doubt = _pose(np.array(rows, float), tracked) if rows else (None, None)
    return Columns(shape, tracked and not shape), doubt


def _pose(rows: np.ndarray, tracked: bool) -> tuple[tuple[int, int] | None, str | None]:
    """Rows of one length are outlines, or boxes with keypoints."""
    count, doubt = rows.shape[1] - 4, None
    if rows[:, :4].max() > 2:
        return None, None
    for dimensions, extra in ((3, 0), (3, 1), (3, 2), (2, 0), (2, 1), (2, 2)):
        if count <= extra or (count - extra) % dimensions:
            continue
        points = rows[:, 4 : 4 + count - extra].reshape(len(rows), -1, dimensions)
        shape, flags = (points.shape[1], dimensions), points[..., 2:]
        if dimensions == 3 and np.isin(flags, (0, 1, 2)).all() and (flags == 2).any():
            return shape, None
        if flags.max(initial=0) > 1 or (tracked and not extra) or not _lie_in_their_boxes(rows[:, :4], points[..., :2]):
            continue
        if dimensions == 3 and len(rows) > 2 and np.isin(flags, (0, 1)).all():
            return shape, None
        net, total = _turning(rows[:, : Columns(tracked=tracked).labelled(rows.shape[1])].reshape(len(rows), -1, 2))
        # An outline turns once around. Keypoints that are joined in their order cross themselves.
        if (np.abs(np.abs(net) - 1) > 0.01).mean() > 1 / 3:
            return shape, None
        if (total > 1.01).any():
            doubt = "the lines are read as polygons, but could be poses: if they are, give `kpt_shape` in data.yaml"
    return None, doubt


def _lie_in_their_boxes(boxes: np.ndarray, points: np.ndarray) -> bool:
    centres, halves = boxes[:, None, :2], np.abs(boxes[:, None, 2:]) / 2
    inside = (np.abs(points - centres) <= halves * 1.2 + 0.005).all(2) | (points == 0).all(2)
    in_image = (np.abs(centres - 0.5) + halves <= 0.52).all((1, 2))
    return bool((in_image & (inside.mean(1) >= MOSTLY)).mean() >= MOSTLY)


def _turning(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each closed outline, the sum of its turns and of their sizes, in full turns."""
    sums = []
    for points in outlines:
        steps = np.diff(points, axis=0, append=points[:1])
        steps = steps[steps.any(1)]
        headings = np.arctan2(steps[:, 1], steps[:, 0]) / (2 * np.pi)
        turns = (np.diff(headings, append=headings[:1]) + 0.5) % 1 - 0.5
        sums.append((turns.sum(), np.abs(turns).sum()))
    net, total = np.array(sums).T
    return net, total
