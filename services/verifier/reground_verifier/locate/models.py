"""Which matcher a model gets, and which of its layers are read."""

import json

from reground_core.errors import InputError, ModelError
from reground_core.files import read_text
from reground_core.hub import fetch_model
from reground_core.prompts import Prompts
from reground_core.settings import Settings
from reground_verifier.locate.matchers.base import Matcher

# By model type and depth, so that a fine-tuned copy keeps them. `reground choose-layers` ranks them.
KNOWN_LAYERS = {("idefics3", 32): (10, 12, 17, 20)}


def load_matcher(name: str, settings: Settings) -> Matcher:
    """With a copy of the model that nothing else uses."""
    from reground_core.vlm.local.engine import Engine
    from reground_verifier.locate.matchers.blip import BlipMatcher
    from reground_verifier.locate.matchers.vlm import VLMMatcher

    if is_blip(name):
        return BlipMatcher.load(name, settings)
    return VLMMatcher(Engine.load(*fetch_model(name), settings), Prompts(settings.prompts))


def is_blip(name: str) -> bool:
    folder, _ = fetch_model(name)
    try:
        return json.loads(read_text(folder / "config.json"))["model_type"] == "blip"
    except InputError, ValueError, KeyError, TypeError:
        raise ModelError(f"cannot load {name}: it has no config.json with a model_type") from None


def parse_layers(text: str | None, matcher: Matcher) -> tuple[int, ...]:
    """From `12,17,20`. With no text, the model's known layers, or else its middle third."""
    depth = len(matcher.blocks)
    if text is None:
        middle = tuple(range(depth // 3, depth - depth // 3))
        return KNOWN_LAYERS.get((matcher.model.config.model_type, depth), middle)
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and int(part) < depth for part in parts):
        raise InputError(f"locate layers are numbers from 0 to {depth - 1} with commas between, not {text!r}")
    return tuple(sorted(set(map(int, parts))))
