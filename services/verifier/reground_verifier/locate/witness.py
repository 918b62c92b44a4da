"""The second witness of locating. SigLIP 2 weights the heat map, and with a glance at the place decides `present`."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit, logit

from reground_core.encoders.service import Encoders
from reground_core.images import Photo
from reground_core.profiles import LocatingWeights
from reground_core.prompts import Prompts
from reground_core.protocols import Location
from reground_core.regions import Shape
from reground_core.views import View
from reground_core.vlm import VLM, Prompt
from reground_verifier.verifier import ANSWERS

_ARTICLE = re.compile(r"^(?:an?|the)\s+(?=\S)", re.IGNORECASE)
# In patches.
BLUR = 0.75
SUREST = 1e-6

Find = Callable[[Photo, Sequence[str], np.ndarray], Awaitable[list[Location]]]
"""The VLM's own answers, given a weight for each place of each phrase's map."""


@dataclass(frozen=True)
class Witness:
    encoders: Encoders
    vlm: VLM
    prompts: Prompts
    weights: LocatingWeights

    async def locate(self, photo: Photo, phrases: Sequence[str], find: Find) -> list[Location]:
        weights, names = self.weights, [_ARTICLE.sub("", phrase) for phrase in phrases]
        whole, patches = await self.encoders.match(photo, [weights.caption.format(name) for name in names])
        smooth = gaussian_filter(patches, (0, BLUR, BLUR))
        found = await find(photo, phrases, np.exp(weights.heat * (smooth - smooth.max((1, 2), keepdims=True))))
        glances = await asyncio.gather(*(self._glance(photo, *pair) for pair in zip(names, found, strict=True)))
        odds = (
            weights.offset
            + weights.match * logit(np.clip([each.present for each in found], SUREST, 1 - SUREST))
            + weights.glance * np.array(glances)
            + weights.whole * whole
            + weights.best_patch * patches.max((1, 2))
            + weights.mean_patch * patches.mean((1, 2))
        )
        return [each.model_copy(update={"present": p}) for each, p in zip(found, expit(odds).tolist(), strict=True)]

    async def _glance(self, photo: Photo, name: str, found: Location) -> float:
        """The verifier's log-odds that the box shows the thing."""
        x1, y1, x2, y2 = found.box_xyxy
        view = View(photo, "glance", Shape(box_xyxy=found.box_xyxy, area=(x2 - x1) * (y2 - y1)))
        question, prefill = self.prompts.render("present", name=name, description=None, view="glance")
        yes, no = (await self.vlm.score(Prompt(view, (question,), prefill), ANSWERS)).logprobs
        return yes - no
