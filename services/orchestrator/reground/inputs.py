"""The many ways in which Python code holds regions and examples.

Other libraries' objects are known by their attributes, so none of those libraries is imported.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

from PIL import Image
from pydantic import ValidationError

from reground.requests import LabelledRegion, check_count
from reground_core.errors import InputError, explain
from reground_core.images import as_array
from reground_core.regions import Region

if TYPE_CHECKING:
    from reground.runs import Run

type ExampleSource = str | os.PathLike[str] | Run | Iterable[str | os.PathLike[str] | Run] | None
ORIENTED = "xyxyxyxy"
"""supervision's and Ultralytics' name for the corners of rotated boxes."""
_REGIONS = "regions are a list, an array, supervision's Detections or Ultralytics' Results"


@dataclass(frozen=True)
class Regions:
    regions: list[LabelledRegion]
    names: Mapping[int, str] | None = None
    """All the classes of the detector that found them."""
    carried: dict[str, Any] = field(default_factory=dict)
    """Fields of supervision's Detections that come back as they went in."""


def read_examples(source: Any) -> list[str]:
    """Paths, from one path or run or from several."""
    if source is None:
        return []
    listed = [source] if isinstance(source, str | Mapping) or not isinstance(source, Iterable) else source
    paths: list[Any] = [getattr(item, "folder", item) for item in listed]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("examples are paths or runs: each a labelled dataset, a folder for each class, or a run")
    return [os.fspath(path) for path in paths]


def read_regions(source: Any, image_wh: tuple[int, int], names: Mapping[Any, Any] | None = None) -> Regions:
    """`names` gives a meaning to class ids that come without names."""
    if isinstance(source, list | tuple) and source and all(hasattr(item, "orig_img") for item in source):
        if len(source) > 1:
            raise InputError(f"these are the results for {len(source)} images: give those of one")
        source = source[0]
    if hasattr(source, "orig_shape"):
        return _from_ultralytics(source, image_wh, names)
    if hasattr(source, "xyxy") and hasattr(source, "class_id"):
        return _from_supervision(source, image_wh, names)
    if isinstance(source, Mapping) and "boxes" in source:
        labels = _named(source.get("labels"), names)
        return Regions(_rows(image_wh, box_xyxy=source["boxes"], mask=source.get("masks"), label=labels))
    is_mask = tuple(getattr(source, "shape", ())) == image_wh[::-1] and image_wh[0] != 4
    if is_mask or isinstance(source, Region | Mapping | str | os.PathLike | bytes | Image.Image):
        source = [source]
    if not isinstance(source, Iterable) or hasattr(source, "columns"):
        raise InputError(f"{_REGIONS}, not {type(source).__name__}")
    listed = list(source)
    if listed and all(isinstance(item, Real) or getattr(item, "ndim", None) == 0 for item in listed):
        raise InputError("regions is a list of regions: put a single box in a list, as [[x1, y1, x2, y2]]")
    check_count(len(listed), "regions")
    return Regions([_region(item, image_wh) for item in listed])


def _from_supervision(detections: Any, image_wh: tuple[int, int], names: Mapping[Any, Any] | None) -> Regions:
    data = getattr(detections, "data", {})
    regions = _rows(
        image_wh,
        box_xyxy=detections.xyxy,
        mask=detections.mask,
        polygon=data.get(ORIENTED) if detections.mask is None else None,
        label=data["class_name"] if "class_name" in data else _named(detections.class_id, names),
    )
    return Regions(
        regions, carried={name: getattr(detections, name, None) for name in ("tracker_id", "data", "metadata")}
    )


def _from_ultralytics(source: Any, image_wh: tuple[int, int], names: Mapping[Any, Any] | None) -> Regions:
    """`Results`, or one of its parts: `Boxes`, `Masks` or `OBB`."""
    height, width = source.orig_shape
    if (width, height) != image_wh:
        raise InputError(f"the results are for {width}x{height} pixels, and the image has {image_wh[0]}x{image_wh[1]}")
    boxes, masks = (source, None) if hasattr(source, "xyxy") else (None, source)
    if hasattr(source, "boxes"):
        boxes = source.boxes if getattr(source, "obb", None) is None else source.obb
        # A segmenter that knows no classes, such as SAM, names its masks by their numbers.
        masks, names = source.masks, names if all(map(str.isdecimal, source.names.values())) else source.names
    if boxes is None and (not hasattr(masks, "xy") or hasattr(masks, "has_visible")):
        raise InputError("these results have no boxes and no masks")
    columns: dict[str, Any] = {}
    carried: dict[str, Any] = {}
    if boxes is not None:
        columns = {"box_xyxy": boxes.xyxy, "label": _named(boxes.cls, names)}
        if hasattr(boxes, ORIENTED):
            columns["polygon"] = as_array(boxes.xyxyxyxy)
            carried["data"] = {ORIENTED: columns["polygon"]}
        if getattr(boxes, "id", None) is not None:
            carried["tracker_id"] = as_array(boxes.id).astype(int)
    if masks is not None:
        # Its bitmaps have the padded size of the model's input, unless they were asked for at full size.
        columns |= {"mask": masks.data} if masks.data.shape[1:] == (height, width) else {"polygon": masks.xy}
    return Regions(_rows(image_wh, **columns), names if boxes is not None else None, carried)


def _named(labels: Any, names: Mapping[Any, Any] | None) -> list[Any] | None:
    if labels is None:
        return None
    listed = as_array(labels).tolist()
    return [label if isinstance(label, str) else (names or {}).get(label) for label in listed]


def _rows(image_wh: tuple[int, int], **columns: Any) -> list[LabelledRegion]:
    """One row at a time, so that no second copy of all the masks is made."""
    given = {name: column for name, column in columns.items() if column is not None}
    counts = {len(column) for column in given.values()}
    if len(counts) > 1:
        raise InputError(f"the regions' {' and '.join(given)} differ in number")
    check_count(count := counts.pop(), "regions")
    return [_region({name: column[row] for name, column in given.items()}, image_wh) for row in range(count)]


def _region(source: Any, image_wh: tuple[int, int]) -> LabelledRegion:
    fields = dict(source) if isinstance(source, Region | Mapping) else {_form(source, image_wh): source}
    if "segmentation" in fields:
        # SAM's records, whose mask is a bitmap or RLE.
        fields = {"rle" if isinstance(fields["segmentation"], Mapping) else "mask": fields["segmentation"]}
    fields = {name: value for name, value in fields.items() if value is not None}
    if "mask" in fields and not (isinstance(fields["mask"], str) and not os.path.isfile(fields["mask"])):
        fields |= Region.from_mask(_bitmap(fields.pop("mask"))).model_dump(exclude_none=True)
    if getattr(fields.get("polygon"), "ndim", 0) == 3 and fields["polygon"].shape[1] == 1:
        fields["polygon"] = fields["polygon"][:, 0]
    try:
        return LabelledRegion(**{name: _lists(value) for name, value in fields.items()})
    except ValidationError as error:
        raise InputError(f"a region is wrong: {explain(error)}") from None


def _form(source: Any, image_wh: tuple[int, int]) -> str:
    """Two columns are points, as in `masks.xy` or OpenCV's contours, unless that is the image's own size."""
    if isinstance(source, str | os.PathLike | bytes | Image.Image):
        return "mask"
    if not hasattr(source, "shape"):
        is_nested = isinstance(source, Sequence) and any(isinstance(_lists(item), Sequence) for item in source[:1])
        return "polygon" if is_nested else "box_xyxy"
    if len(source.shape) < 2:
        return "box_xyxy"
    return "polygon" if source.shape[-1] == 2 and tuple(source.shape[-2:]) != image_wh[::-1] else "mask"


def _bitmap(mask: Any) -> Any:
    if isinstance(mask, str | os.PathLike | bytes | Image.Image):
        return mask
    mask = as_array(mask)
    mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
    if mask.dtype.kind != "f" or not mask.size:
        return mask
    # A model's probabilities and logits are seldom zero outside the region.
    return mask > (0.5 if mask.min() >= 0 and mask.max() <= 1 else 0)


def _lists(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_lists(item) for item in value] if isinstance(value, list | tuple) else value
