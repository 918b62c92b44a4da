"""What the agent's finder is asked and what it answers, in one process or over HTTP."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from pycocotools import mask as coco_mask
from pydantic import Field

from reground_core.images import Photo
from reground_core.protocols import Message
from reground_core.regions import BoxXYXY, Region, Rle, Shape
from reground_core.vocabulary import Vocabulary

# A taught finder never looks at a photo at more pixels a side than this.
LONGEST_SIDE = 2016
MOST_PHOTOS, MOST_FOLDS = 60, 10
# A proposal that scores less is faint.
LIKELY = 0.3


class Search(Message):
    """What decides which models look at a photo."""

    vocabulary: Vocabulary | None = None
    taught: bool = False
    masks: bool = False


class FindRequest(Message):
    photo: Photo
    vocabulary: Vocabulary | None = None
    lesson: str | None = Field(None, description="As `teach` gave it")
    masks: bool = False
    min_score: float = 0


class Found(Message):
    shape: Shape
    score: float = Field(description="The probability that it is a wanted object")
    names: dict[str, float] = Field({}, description="A detector's probability of each likely class, by its wording")

    def region(self, image_wh: tuple[int, int]) -> Region:
        """Its box, and its mask if it has one. The time does not grow with the image's width."""
        if self.shape.counts is None:
            return Region(box_xyxy=self.shape.box_xyxy)
        (width, height), (left, top, _, _) = image_wh, self.shape.box_xyxy
        columns, rows = np.nonzero(np.diff(self.shape.mask().T, prepend=False, append=False))
        # A run that ends at the foot of one column goes on if the next starts at its head.
        edges, times = np.unique((columns + left) * height + rows + top, return_counts=True)
        runs = np.trim_zeros(np.diff(edges[times == 1], prepend=0, append=width * height), "b")
        packed = coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)
        return Region(box_xyxy=self.shape.box_xyxy, rle=Rle(size=(height, width), counts=packed["counts"].decode()))


class TeachingPhoto(Message):
    photo: Photo
    objects: Sequence[BoxXYXY]
    rejected: Sequence[BoxXYXY] = Field((), description="What a person said is not an object")
    complete: bool = Field(True, description="Whether the rest of the photo is background")
    fold: int = 0


class TeachRequest(Message):
    photos: Sequence[TeachingPhoto] = Field(max_length=MOST_PHOTOS)
    folds: int = Field(1, ge=1, le=MOST_FOLDS)


class FinderService(Protocol):
    async def identify_finder(self, request: Search) -> str:
        """It changes whenever what is found may. It loads no weights."""
        ...

    async def teach(self, request: TeachRequest) -> list[str]:
        """A lesson for each fold, in base64, from the photos of the other folds. With one fold, from all photos."""
        ...

    async def find(self, request: FindRequest) -> list[Found]:
        """Best first."""
        ...
