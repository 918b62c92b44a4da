"""What `ground` and `find` return in Python: a result that knows its photo."""

import io
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image
from pydantic import PrivateAttr

from reground import pictures
from reground.inputs import ORIENTED, Regions
from reground.requests import LabelledRegion
from reground.results import Findings, Grounding
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.regions import resolve

if TYPE_CHECKING:
    import supervision

DRAWN_SIDE = 1024


class PhotoGrounding(Grounding):
    """It keeps a small JPEG and not the photo, so a long list of results takes little memory."""

    _jpeg: bytes = PrivateAttr()
    _size_wh: tuple[int, int] = PrivateAttr()
    _given: Regions = PrivateAttr()

    @classmethod
    def of(cls, grounding: Grounding, photo: Photo, given: Regions) -> Self:
        result = cls(**dict(grounding))
        result._jpeg = pictures.to_jpeg(pictures.shrunk(photo, DRAWN_SIDE))
        result._size_wh, result._given = photo.size_wh, given
        return result

    def draw(self) -> Image.Image:
        """The photo, at most 1,024 pixels long, with each region outlined and named."""
        return pictures.annotate(Image.open(io.BytesIO(self._jpeg)), self._size_wh, self._given.regions, self.regions)

    def to_detections(self) -> supervision.Detections:
        """One row for each region that did not fail. `data["region"]` is its place among those given."""
        try:
            import supervision
        except ImportError:
            raise InputError("to_detections needs supervision: pip install supervision") from None
        rows = np.array([row for row, result in enumerate(self.regions) if result.status != "failed"], int)
        results, regions = [self.regions[row] for row in rows], [self._given.regions[row] for row in rows]
        carried = self._given.carried
        data = {name: _kept(column, rows) for name, column in (carried.get("data") or {}).items()}
        boxes = [region.box_xyxy or result.box_xyxy for region, result in zip(regions, results, strict=True)]
        has_masks = ORIENTED not in data and any(region.polygon or region.rle or region.mask for region in regions)
        data |= {
            "class_name": np.array([result.label or "" for result in results], str),
            "status": np.array([result.status for result in results], str),
            "doubt": np.array([result.doubt for result in results], float),
            "given": np.array([region.label or "" for region in regions], str),
            "region": rows,
        }
        ids = [result.class_id if isinstance(result.class_id, int) else result.category for result in results]
        return supervision.Detections(
            xyxy=np.array(boxes, float).reshape(-1, 4),
            mask=self._masks(rows) if has_masks else None,
            confidence=np.array([result.confidence for result in results], float),
            class_id=np.unique(data["class_name"], return_inverse=True)[1] if None in ids else np.array(ids, int),
            tracker_id=_kept(carried.get("tracker_id"), rows),
            data=data,
            metadata=dict(carried.get("metadata") or {}),
        )

    def _masks(self, rows: np.ndarray) -> np.ndarray:
        masks = np.zeros((len(rows), *self._size_wh[::-1]), bool)
        for mask, row in zip(masks, rows, strict=True):
            shape = resolve(self._given.regions[row], self._size_wh)
            x1, y1, x2, y2 = shape.box_xyxy
            mask[y1:y2, x1:x2] = shape.mask()
        return masks

    def _repr_jpeg_(self) -> bytes:
        return pictures.to_jpeg(self.draw())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grounding) and dict(self) == dict(other)


class PhotoFindings(Findings, PhotoGrounding):
    @classmethod
    def on(cls, findings: Findings, photo: Photo) -> Self:
        regions = [LabelledRegion(box_xyxy=result.box_xyxy, rle=result.rle) for result in findings.regions]
        scores = np.array([result.score for result in findings.regions])
        return cls.of(findings, photo, Regions(regions, carried={"data": {"score": scores}}))


def _kept(column: Any, rows: np.ndarray) -> Any:
    if isinstance(column, list):
        return [column[row] for row in rows]
    return column[rows] if np.ndim(column) else column
