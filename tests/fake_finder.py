"""A finder of connected patches of the fakes' colours. A lesson is the colours that were labelled."""

import base64
import json

import numpy as np
from scipy import ndimage

from reground_core.finding import FindRequest, Found, Search, TeachRequest
from reground_core.regions import Shape
from tests.fake_mapper import COLOURS


def colour_map(photo):
    """For each pixel, the index of its colour, or -1."""
    far = np.abs(np.asarray(photo.pixels, int)[:, :, None] - np.array([*COLOURS.values()])).sum(-1)
    return np.where(far.min(-1) < 60, far.argmin(-1), -1)


class FakeFinder:
    """A patch scores 0.9, 0.3 under 6 pixels a side, and 0.1 under 4. It counts photos and keeps teaching requests."""

    def __init__(self, *_):
        self.found, self.taught = 0, []

    async def identify_finder(self, request: Search):
        return f"fake finder taught={request.taught} masks={request.masks}"

    async def teach(self, request: TeachRequest):
        self.taught.append(request)

        def lesson(fold):
            photos = [one for one in request.photos if request.folds == 1 or one.fold != fold]
            maps = [(colour_map(one.photo), one.objects) for one in photos]
            seen = {int(at[(y1 + y2) // 2, (x1 + x2) // 2]) for at, boxes in maps for x1, y1, x2, y2 in boxes}
            return base64.b64encode(json.dumps(sorted(seen - {-1})).encode()).decode()

        return [lesson(fold) for fold in range(request.folds)]

    async def find(self, request: FindRequest):
        self.found += 1
        colours, found = colour_map(request.photo), []
        for colour in json.loads(base64.b64decode(request.lesson)) if request.lesson else range(len(COLOURS)):
            patches, count = ndimage.label(colours == colour)
            for number in range(1, count + 1):
                shape = Shape.from_mask(patches == number)
                if not request.masks:
                    shape = Shape(box_xyxy=shape.box_xyxy, area=shape.size_wh[0] * shape.size_wh[1])
                found.append(
                    Found(shape=shape, score=0.9 if min(shape.size_wh) >= 6 else 0.3 if min(shape.size_wh) > 3 else 0.1)
                )
        found = [one for one in found if one.score >= request.min_score]
        return sorted(found, key=lambda one: (-one.score, one.shape.box_xyxy))
