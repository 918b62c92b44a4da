"""A matcher scores phrases against an image, and shows the attention behind each score. One file for each family."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from reground_core.errors import InputError, ModelError
from reground_core.files import read_text
from reground_core.hub import fetch_model
from reground_core.images import Photo
from reground_core.prompts import Prompts
from reground_core.settings import Settings

if TYPE_CHECKING:
    from reground_verifier.gradcam import Trace

# By model type and depth, so that a fine-tuned copy keeps them. `reground choose-layers` ranks them.
KNOWN_LAYERS = {("idefics3", 32): (10, 12, 17, 20)}


@dataclass(frozen=True)
class Sight:
    """All that locating needs of an image, or of its tiles."""

    looks: Sequence[Any]
    """Each holds every window. A second one is at a shifted grid."""
    likenesses: Sequence[Any] = ()
    """Of each window's patches, where tokens merge several of them."""


class Matcher(Protocol):
    model: Any
    processor: Any
    blocks: Any
    """The layers in which text attends to the image."""

    def look(self, photo: Photo) -> Any:
        """All the work that no phrase changes. It has gradients where weights are being trained."""
        ...

    def sight(self, photo: Photo) -> Sight: ...

    def tiles(self, photo: Photo, across: int) -> Sight | None:
        """None if the model's own grid is fine enough."""
        ...

    def trace(self, look: Any, phrases: Sequence[str], layers: Sequence[int]) -> "Trace": ...


def load_matcher(name: str, settings: Settings) -> Matcher:
    """With a copy of the model that nothing else uses."""
    from reground_core.vlm.engine import Engine
    from reground_verifier.matchers.blip import BlipMatcher
    from reground_verifier.matchers.vlm import VLMMatcher

    if is_blip(name):
        return BlipMatcher.load(name, settings)
    return VLMMatcher(Engine.load(*fetch_model(name), settings), Prompts(settings.prompts))


def is_blip(name: str) -> bool:
    folder, _ = fetch_model(name)
    try:
        return json.loads(read_text(folder / "config.json"))["model_type"] == "blip"
    except (InputError, ValueError, KeyError, TypeError):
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
