"""BLIP, which has ALBEF's shape: a text encoder that cross-attends to patches, and a match head."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
import transformers
from cachetools import LRUCache
from torch import Tensor
from torch.nn.functional import normalize

from reground_core.errors import ModelError
from reground_core.hardware import placement
from reground_core.hub import fetch_model, loading
from reground_core.images import Photo
from reground_core.settings import Settings
from reground_verifier.locate.gradcam import Trace, precise
from reground_verifier.locate.matchers.base import PreparedImage


class BlipMatcher:
    def __init__(self, model: Any, processor: Any, cache_bytes: int) -> None:
        self.model, self.processor = model.eval().requires_grad_(False), processor
        self.blocks = model.text_encoder.encoder.layer
        self._seen: LRUCache[str, Tensor] = LRUCache(max(cache_bytes, 10**8), getsizeof=lambda seen: seen.nbytes)

    @classmethod
    def load(cls, name: str, settings: Settings) -> BlipMatcher:
        folder, _ = fetch_model(name)
        with loading(name):
            device, dtype = placement(settings.device, settings.dtype)
            model, report = transformers.BlipForImageTextRetrieval.from_pretrained(
                folder, dtype=dtype, output_loading_info=True
            )
            processor = transformers.AutoProcessor.from_pretrained(folder)
        if any(key.startswith("itm_head") for key in report["missing_keys"]):
            raise ModelError(f"{name} has no match head: use a BLIP that was trained for image-text matching")
        return cls(model.to(device), processor, settings.cache_megabytes * 10**6)

    def look(self, photo: Photo) -> Tensor:
        """The class token and the patches, (1, 1 + patches, width)."""
        if (seen := self._seen.get(photo.key)) is None:
            pixels = self.processor.image_processor(photo.pixels, return_tensors="pt").pixel_values
            seen = self.model.vision_model(pixels.to(self.model.device, self.model.dtype)).last_hidden_state
            if not seen.requires_grad:
                self._seen[photo.key] = seen
        return seen

    def prepare(self, photo: Photo) -> PreparedImage:
        return PreparedImage([self.look(photo)])

    def tiles(self, photo: Photo, across: int) -> None:
        return None

    def trace(self, look: Tensor, phrases: Sequence[str], layers: Sequence[int]) -> Trace:
        ids, filled = self._tokens(phrases)
        attentions: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in layers:
                # Dropout's input is the attention before it meets the values.
                dropout = self.blocks[layer].crossattention.self.dropout
                hooks.enter_context(
                    dropout.register_forward_pre_hook(lambda _, inputs: attentions.append(inputs[0].requires_grad_()))
                )
            hidden = self.model.text_encoder(ids, filled, encoder_hidden_states=look.expand(len(ids), -1, -1))[0]
        no, yes = precise(self.model.itm_head(hidden[:, 0])).unbind(1)
        side = round((look.shape[1] - 1) ** 0.5)
        cells = torch.arange(1, look.shape[1], device=look.device).view(side, side)
        return Trace(yes - no, attentions, torch.block_diag(*filled), cells)

    def similarities(self, looks: Sequence[Tensor], phrases: Sequence[str]) -> Tensor:
        """Cosines of the image and text embeddings that the contrastive loss trains, (images, phrases)."""
        images = self.model.vision_proj(torch.cat([look[:, 0] for look in looks]))
        texts = self.model.text_proj(self.model.text_encoder(*self._tokens(phrases))[0][:, 0])
        return precise(normalize(images) @ normalize(texts).T)

    def approach(self, model: Any, share: float) -> None:
        """Move the weights this share of the way to another copy's."""
        for own, other in zip(self.model.parameters(), model.parameters(), strict=True):
            own.lerp_(other.detach(), share)
        self._seen.clear()

    def _tokens(self, phrases: Sequence[str]) -> tuple[Tensor, Tensor]:
        tokens = self.processor.tokenizer(
            list(phrases),
            padding=True,
            truncation=True,
            max_length=self.model.config.text_config.max_position_embeddings,
            split_special_tokens=True,
            return_tensors="pt",
        ).to(self.model.device)
        return tokens.input_ids, tokens.attention_mask
