"""From a view to what the decoder takes, through the model's own processor and vision tower."""

from contextlib import suppress
from typing import Any

import torch
from cachetools import LRUCache
from PIL import Image

from reground_core.views import View
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.local.decoder import Encoded
from reground_core.vlm.local.patches import Patches


class _CaughtError(Exception):
    """Ends a forward pass at the decoder's door."""


def model_inputs(model: Any, chat: ChatFormat, text: str, picture: Image.Image) -> dict[str, Any]:
    inputs = chat.processor(
        text=[text], images=[[picture]], add_special_tokens=chat.adds_special_tokens(text), return_tensors="pt"
    )
    return dict(inputs.to(device=model.device, dtype=model.dtype))


class Encoder:
    """A view is encoded once, whatever is asked about it, and with whichever adapter."""

    def __init__(self, model: Any, chat: ChatFormat, head: str, cache_bytes: int) -> None:
        self._model, self._chat, self._head = model, chat, head
        self._cache: LRUCache[object, Encoded] = LRUCache(cache_bytes // 2, getsizeof=lambda item: item.nbytes)
        self.patches = Patches(model, chat, head, cache_bytes // 2) if Patches.fits(model) else None

    def encode(self, view: View) -> Encoded:
        if (encoded := self._cache.get(view.key)) is None:
            encoded = self.patches.encode(view) if self.patches else self.encode_picture(view.render())
            with suppress(ValueError):  # Larger than the whole cache.
                self._cache[view.key] = encoded
        return encoded

    def encode_picture(self, picture: Image.Image) -> Encoded:
        """Every family merges image and text in its own way, so let it, and take what it hands to its decoder."""
        inputs = model_inputs(self._model, self._chat, self._head, picture)
        caught: dict[str, Any] = {}

        def catch(_module: Any, _arguments: Any, keywords: dict[str, Any]) -> None:
            caught.update(keywords)
            raise _CaughtError

        with self._model.get_decoder().register_forward_pre_hook(catch, with_kwargs=True), suppress(_CaughtError):
            self._model(**inputs, use_cache=False)
        extras = {
            name: value
            for name, value in caught.items()
            if isinstance(value, torch.Tensor | list) and name not in ("inputs_embeds", "attention_mask")
        }
        return Encoded(
            caught["inputs_embeds"][0], inputs["input_ids"][0] == self._chat.processor.image_token_id, extras
        )
