"""What a run keeps of a region's geometry: a key that is equal for equal geometry, and the box around it."""

import hashlib
from contextlib import suppress

import numpy as np

from reground_core.datasets import Annotation
from reground_core.datasets.base import Corners
from reground_core.errors import InputError
from reground_core.regions import Region, Shape, resolve

NOWHERE: Corners = (0, 0, 0, 0)


def geometry_key(item: Annotation, region: Region, declared_wh: tuple[int, int] | None) -> str:
    """Tools round coordinates as they save, so these count to a tenth of a pixel."""
    box = [None if value is None else round(value, 1) + 0.0 for value in region.box_xyxy or region.box_xywh or ()]
    parts: list[object] = [declared_wh, box, region.box_xyxy is None, region.mask, region.rle and dict(region.rle)]
    if region.polygon is not None:
        parts.append([(points.round(1) + 0.0).tolist() for points in _parts(region)])
    if item.phrase is not None:
        parts.append((item.id, item.phrase, item.entity, item.boxes_xyxy))
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def bounds(region: Region) -> Corners:
    """Without the image. Broken geometry lies nowhere."""
    found: list[float] = []
    with suppress(InputError, ValueError, TypeError):
        if region.box_xyxy is not None:
            found = [round(value, 1) for value in region.box_xyxy]  # type: ignore[arg-type]
        elif region.polygon is not None:
            points = np.concatenate(_parts(region)).reshape(-1, 2)
            found = [*points.min(0).round(1).tolist(), *points.max(0).round(1).tolist()]
        elif region.rle is not None:
            found = list(resolve(region, (region.rle.size[1], region.rle.size[0])).box_xyxy)
    return (found[0], found[1], found[2], found[3]) if len(found) == 4 and abs(sum(found)) < np.inf else NOWHERE


def overlaps(boxes_xyxy: np.ndarray, box_xyxy: Corners | np.ndarray) -> np.ndarray:
    """The intersection over union of each of (n, 4) boxes with one."""
    boxes, box = np.reshape(boxes_xyxy, (-1, 4)), np.asarray(box_xyxy, float)
    shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared).clip(1e-9)


def shape_of(region: Region, image_wh: tuple[int, int], boxes_only: bool) -> Shape:
    """As the models get it. With `boxes_only`, the box that was given, or else the mask's own tight box."""
    if not boxes_only:
        return resolve(region, image_wh)
    with suppress(InputError):
        return resolve(Region(box_xyxy=region.box_xyxy, box_xywh=region.box_xywh), image_wh)
    return resolve(Region(box_xyxy=resolve(region, image_wh).box_xyxy), image_wh)


def _parts(region: Region) -> list[np.ndarray]:
    try:
        return [np.array(part, float).ravel() for part in region.polygon or ()]
    except ValueError:
        return []
