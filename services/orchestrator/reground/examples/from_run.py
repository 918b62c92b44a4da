"""The decided regions of a run as examples. Its stored vectors serve, unless other encoders made them."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from reground.examples.example import Example
from reground_core.encoders.protocol import EmbedRequest, EncoderService


async def completed(example: Example, encoders: EncoderService, features: Mapping[str, str]) -> Example:
    """With a vector of every feature. It raises `InputError` if that takes a picture which is gone."""
    lacking = [name for name, identity in features.items() if identity not in example.vectors]
    if not lacking:
        return example
    photo, shape = await asyncio.to_thread(example.pixels)
    found = await encoders.embed(EmbedRequest(photo=photo, shapes=[shape], features=lacking))
    return replace(example, vectors={**example.vectors, **{features[name]: found[name][0] for name in lacking}})
