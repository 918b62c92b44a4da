"""A model that names a region by its colour, and a mapper that goes by spelling.

`python -m tests.fakes ARGUMENTS` is the `reground` command with both in place of the real models.
"""

import asyncio
import os
import re

import numpy as np
from PIL import Image

from reground.pipeline import Pipeline
from reground_agent.agent import Agent
from reground_core.prompts import Prompts
from reground_core.protocols import Location
from reground_core.usage import Usage
from reground_core.vlm import CannotScoreError, Generated, Scored
from reground_verifier.verifier import Verifier
from tests.fake_finder import FakeFinder
from tests.fake_mapper import COLOURS, FakeMapper

BOXES = {colour: [50 * place, 0, 50 * place + 50, 80] for place, colour in enumerate(COLOURS)}


def stripes():
    """200x80 pixels, with each colour in its box of `BOXES`."""
    image = Image.new("RGB", (200, 80))
    for colour, box in BOXES.items():
        image.paste(COLOURS[colour], box)
    return image


def colour_of(view):
    if view.kind == "blank" or view.shape is None:
        return None
    mean = np.asarray(view.photo.pixels.crop(view.shape.box_xyxy))[view.shape.mask()].mean(0)
    return min(COLOURS, key=lambda colour: np.abs(mean - COLOURS[colour]).sum())


class FakeVLM:
    """As an agent it first takes each key of `mistakes` for its value. As a verifier it is always right."""

    def __init__(self, mistakes=None, latency=0.0, can_score=True):
        self.mistakes, self.latency, self.can_score = mistakes or {}, latency, can_score
        self.prompts = []

    async def identify(self):
        return "fake@1"

    async def warm_up(self):
        pass

    async def score(self, prompt, continuations, beam=None):
        if not self.can_score:
            raise CannotScoreError("the fake does not score")
        colour = await self._look(prompt)
        if colour is None:
            logprobs = [-6.0] * len(continuations)
        elif tuple(continuations) == ("Yes", "No"):
            logprobs = [0.0, -9.0] if colour in prompt.turns[-1].replace("red circle", "") else [-9.0, 0.0]
        else:
            odds = {colour: -2.0, self.mistakes.get(colour, colour): -0.5}
            logprobs = [odds.get(text, -12.0) for text in continuations]
        return Scored(logprobs, Usage(calls=1, input_tokens=10))

    async def generate(self, prompt, sampling):
        colour, question = await self._look(prompt), prompt.turns[-1]
        name = colour if "expert" in question else self.mistakes.get(colour, colour)
        if prompt.view.marks:
            marks = {
                mark.text: colour_of(type(prompt.view)(prompt.view.photo, "crop", mark.shape))
                for mark in prompt.view.marks
            }
        numbers = list(dict.fromkeys(re.findall(r"\\id\{(\d+)\}", prompt.turns[0])))
        if question.startswith("Is "):
            text = "Yes." if colour in question.replace("red circle", "") else "No."
        elif numbers:
            names = [marks[number] if len(numbers) > 1 else name for number in numbers]
            text = "\n".join(f"\\id{{{number}}} \\class{{{name}}}" for number, name in zip(numbers, names, strict=True))
        else:
            text = f"{name}."
        return Generated([text] * sampling.samples, Usage(calls=1, input_tokens=10, output_tokens=2), whole=True)

    async def _look(self, prompt):
        self.prompts = [*self.prompts[-999:], prompt]
        await asyncio.sleep(self.latency)
        return colour_of(prompt.view)


class FakeLocator:
    """Points at the pixels of the colour that a phrase mentions."""

    def __init__(self, *_):
        pass

    async def locate(self, request):
        (width, height), found = request.photo.size_wh, []
        small = np.asarray(request.photo.pixels.resize((16, 16), Image.Resampling.NEAREST), float)
        for phrase in request.phrases:
            colour = next((value for name, value in COLOURS.items() if name in phrase), (0, 0, 0))
            heat = (np.abs(small - colour).sum(-1) < 60).astype(float)
            rows, columns = np.nonzero(heat) if heat.any() else (np.array([0]), np.array([0]))
            cell = np.array([width, height]) / 16
            corners = [*(cell * (columns.min(), rows.min())), *(cell * (columns.max() + 1, rows.max() + 1))]
            point = tuple(cell * (columns.mean() + 0.5, rows.mean() + 0.5))
            box = tuple(map(round, corners))
            found.append(
                Location(phrase=phrase, point_xy=point, box_xyxy=box, present=heat.max(), heat_map=heat.tolist())
            )
        return found


def _mapper_like(vlm):
    """Both proposers make the same mistakes, so that only the verifier can mend them."""
    mapper = FakeMapper()
    mapper.mistakes = getattr(vlm, "mistakes", {})
    return mapper


def fake_stack(vlm=None, mapper=None):
    vlm, prompts = vlm or FakeVLM(), Prompts()
    return Pipeline(
        Agent(vlm, prompts),
        Verifier(vlm, prompts, locator=FakeLocator()),
        mapper or _mapper_like(vlm),
        finder=FakeFinder(),
    )


def install(setattr, vlm):
    """Put the fakes behind `build_pipeline`. `setattr` is the built-in, or `monkeypatch.setattr`."""
    from reground import wiring

    setattr(wiring.Backends, "open", lambda *_: vlm)
    setattr(wiring, "Mapper", lambda *_: _mapper_like(vlm))
    setattr(wiring, "Finder", FakeFinder)
    setattr(wiring, "build_locator", lambda *_: FakeLocator())


if __name__ == "__main__":
    from reground.cli import main

    install(setattr, FakeVLM(latency=float(os.environ.get("FAKE_LATENCY", 0))))
    main()
