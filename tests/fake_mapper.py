"""A mapper with no model. Text maps by spelling, a region's vectors follow its colour, and a name's its colour word."""

import difflib
import re
import zlib

import numpy as np

from reground_core.encoders.protocol import CONTRASTIVE, LogitScale
from reground_core.errors import InputError
from reground_core.protocols import Identity, Match

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220), "yellow": (230, 230, 30)}
WIDTH = 32
_WAVES = np.random.default_rng(0).normal(size=(3, WIDTH // 2)) / 60


def _unit(vectors):
    vectors = np.array(vectors, float).reshape(-1, WIDTH)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)


def _noise(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=WIDTH) / WIDTH**0.5


def _contrastive(rgb):
    """Nearness to each of `COLOURS`, and then room for what is none of them."""
    vector = np.zeros(WIDTH)
    vector[: len(COLOURS)] = np.exp(-((np.linalg.norm(np.array([*COLOURS.values()]) - rgb, axis=1) / 100) ** 2))
    vector[len(COLOURS)] = 0.2
    return vector


def _visual(rgb):
    """Any two colours that differ have different vectors, so examples can teach colours that have no word."""
    return np.concatenate([np.cos(rgb @ _WAVES), np.sin(rgb @ _WAVES)])


class FakeMapper:
    """`mistakes` makes the contrastive feature take each key for its value. `embedded` counts the regions asked."""

    def __init__(self, *_, mistakes=None):
        self.mistakes = mistakes or {}
        self.embedded = 0

    async def identify(self):
        return Identity(model="fake-mapper@1")

    async def warm_up(self):
        pass

    async def map(self, request):
        def nearest(text):
            names = [category.wordings[0] for category in request.vocabulary.categories]
            ratios = [difflib.SequenceMatcher(None, text, name).ratio() for name in names]
            order = sorted(range(len(names)), key=lambda index: -ratios[index])
            return [Match(category=index, similarity=ratios[index]) for index in order[: request.top]]

        return [nearest(text) for text in request.texts]

    async def features(self):
        return {CONTRASTIVE: "fake-contrastive@1", "visual": "fake-visual@1"}

    async def logit_scale(self):
        return LogitScale(scale=8, bias=-4)

    async def embed(self, request):
        makers = {CONTRASTIVE: lambda rgb: self._mistaken(_contrastive(rgb)), "visual": _visual}
        names = makers if request.features is None else request.features
        if unknown := set(names) - set(makers):
            raise InputError(f"there is no feature {min(unknown)!r}")
        self.embedded += len(request.shapes)
        means = [np.asarray(request.photo.pixels.crop(s.box_xyxy))[s.mask()].mean(0) for s in request.shapes]
        return {name: _unit([makers[name](rgb) for rgb in means]) for name in names}

    async def embed_texts(self, request):
        def vector(text):
            words = re.findall(r"\w+", text.lower())
            named = [colour in words for colour in COLOURS]
            rest = _noise(text)[len(COLOURS) :]
            return np.concatenate([named, rest * (0.1 if any(named) else 1)])

        return _unit([vector(text) for text in request.texts])

    def _mistaken(self, vector):
        places, moved = {colour: place for place, colour in enumerate(COLOURS)}, vector.copy()
        for colour, other in self.mistakes.items():
            moved[places[colour]] -= 0.6 * vector[places[colour]]
            moved[places[other]] += 0.6 * vector[places[colour]]
        return moved
