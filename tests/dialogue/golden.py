"""A few regions of scikit-image's photographs, and a record of what the default model said about them.

`python -m tests.dialogue.golden` records them again, after a change of prompt or profile.
"""

import asyncio
import json
import math
from pathlib import Path

from skimage import data

from reground.wiring import build_pipeline
from reground_core.images import load_photo
from reground_core.methods import Options
from reground_core.regions import Region
from reground_core.settings import Settings
from reground_core.usage import Usage
from reground_core.vlm import Scored
from reground_core.vocabulary import built_in

RECORD = Path(__file__).with_name("golden.json")
# Model-labelled.
REGIONS = {
    "coffee": [
        ("cup", Region(box_xyxy=[170, 15, 412, 305])),
        (
            "spoon",
            Region(polygon=[325, 270, 345, 238, 375, 225, 400, 65, 425, 70, 402, 240, 398, 300, 360, 328, 330, 310]),
        ),
    ],
    "rocket": [("sky-other-merged", Region(polygon=[95, 0, 545, 0, 545, 110, 95, 110]))],
    "chelsea": [("cat", Region(box_xyxy=[0, 0, 420, 300]))],
}


async def answers(stack, **options):
    results = []
    for name, regions in REGIONS.items():
        photo, method = load_photo(getattr(data, name)()), Options(**options).resolve()
        results += (await stack.ground(photo, [region for _, region in regions], built_in("coco"), method)).regions
    return [[result.label, result.status, round(result.confidence, 3), len(result.rounds)] for result in results]


class Recorded:
    """Answers from `scores`, which `vlm` fills if there is one. What was pruned is left out."""

    def __init__(self, scores, vlm=None):
        self.scores, self.vlm = scores, vlm

    async def identify(self):
        return "HuggingFaceTB/SmolVLM-500M-Instruct@recorded"

    async def score(self, prompt, continuations, beam=None):
        view = prompt.view
        known = self.scores.setdefault(
            f"{view.kind} {view.shape and view.shape.box_xyxy} {prompt.turns} {prompt.prefill}", {}
        )
        if self.vlm:
            scored = await self.vlm.score(prompt, continuations, beam)
            known |= {
                text: round(value, 3)
                for text, value in zip(continuations, scored.logprobs, strict=True)
                if value > -math.inf
            }
        return Scored([known.get(text, -math.inf) for text in continuations], Usage())


async def record():
    from tests.fakes import fake_stack

    vlm = Recorded({}, build_pipeline(Settings()).agent._vlm)
    said = {"default": await answers(fake_stack(vlm)), "fast": await answers(fake_stack(vlm), fast=True)}
    print(said)
    RECORD.write_text(json.dumps({"answers": said, "scores": vlm.scores}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    asyncio.run(record())
