"""The verifier's own model as a matcher. The score is its yes-minus-no logit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from reground_core import limits
from reground_core.errors import InputError, LimitError, ModelError
from reground_core.images import Photo
from reground_core.prompts import Prompts
from reground_core.views import BLANK
from reground_core.vlm import Prompt
from reground_core.vlm.local.decoder import PLAIN_DECODERS, Encoded
from reground_core.vlm.local.engine import Engine
from reground_core.vlm.local.patches import Patches
from reground_core.vlm.local.runner import TreeRunner
from reground_verifier.locate import refine
from reground_verifier.locate.gradcam import Trace
from reground_verifier.locate.matchers.base import PreparedImage
from reground_verifier.verifier import ANSWERS

# Every model gets the photo stretched to a square, so that none crops it and its tokens are a square grid.
PIXELS = 512


@dataclass(frozen=True)
class ImagePrefix:
    """A prompt up to the end of its image, after the decoder, for one window of a photo or for several."""

    encoded: Encoded
    keys_values: Sequence[Tensor]
    """For each layer, (2, windows, heads, tokens, head size)."""


class VLMMatcher:
    def __init__(self, engine: Engine, prompts: Prompts) -> None:
        if not isinstance(engine.runner, TreeRunner):
            raise _untraceable(engine, f"its decoder is none of {', '.join(sorted(PLAIN_DECODERS))}")
        self.model, self.processor = engine.model, engine.chat.processor
        self.decoder, self.encoder = engine.runner.decoder, engine.runner.encoder
        self.blocks = self.decoder.module.layers
        self._engine, self._prompts = engine, prompts
        # The tokens that every question starts and ends with. A phrase's own lie between.
        probes = [self._question(phrase) for phrase in ("cat", "7")]
        self._opening = _shared(*(tokens for tokens, _ in probes))
        self._closing = _shared(*(tokens[::-1] for tokens, _ in probes))
        self._answers = probes[0][1]
        if probes[0] == probes[1]:
            raise InputError("the prompt template locate.j2 must hold {{ phrase }}")

    def look(self, photo: Photo) -> ImagePrefix:
        # While the vision tower is being trained, nothing that it gave before holds.
        if self.encoder.patches and not self.decoder.embed.weight.requires_grad:
            return self._read(self.encoder.patches.tokens(_patches(self.encoder.patches, photo)))
        square = photo.pixels.resize((PIXELS, PIXELS), Image.Resampling.LANCZOS, reducing_gap=3)
        return self._read(self.encoder.encode_picture(square))

    def prepare(self, photo: Photo) -> PreparedImage:
        if (tower := self.encoder.patches) is None:
            return PreparedImage([self.look(photo)])
        patches = _patches(tower, photo)
        grids = patches, refine.shifted(patches, tower.merge)
        return PreparedImage([self._read(tower.tokens(grid)) for grid in grids], [refine.likeness(patches)])

    def tiles(self, photo: Photo, across: int) -> PreparedImage | None:
        if (tower := self.encoder.patches) is None:
            return None
        grids = [tower.grid(photo, window) for window in refine.tiles(photo.size_wh, across)]
        looks = [self._read(tower.tokens(grid)) for grid in grids]
        joined = [torch.cat(layer, 1) for layer in zip(*(look.keys_values for look in looks), strict=True)]
        return PreparedImage([ImagePrefix(looks[0].encoded, joined)], [refine.likeness(grid) for grid in grids])

    def _read(self, encoded: Encoded) -> ImagePrefix:
        keys_values = []

        def attend(_layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            keys_values.append(torch.stack([key.to(value), value])[:, None])
            return scaled_dot_product_attention(
                query[None], key[None], value[None], is_causal=True, scale=scale, enable_gqa=True
            )[0]

        self.decoder.run(attend, encoded.embeddings, list(range(len(encoded.embeddings))), encoded.extras)
        return ImagePrefix(encoded, keys_values)

    def trace(self, look: ImagePrefix, phrases: Sequence[str], layers: Sequence[int]) -> Trace:
        """One pass: the opening that the questions share, then the rest of each, which no other question sees.

        With several windows, the result has every phrase for the first, then every phrase for the next.
        """
        questions = [self._question(phrase)[0] for phrase in phrases]
        if (longest := max(map(len, questions)) - self._opening - self._closing) > limits.PHRASE_TOKENS:
            raise LimitError(f"a phrase of {longest:,} tokens is over the limit of {limits.PHRASE_TOKENS}")
        ids, owners, places = list(questions[0][: self._opening]), [-1] * self._opening, list(range(self._opening))
        spans = []
        for owner, question in enumerate(questions):
            spans.append((len(ids), len(ids) + len(question) - self._opening))
            ids += question[self._opening :]
            owners += [owner] * (len(question) - self._opening)
            places += range(self._opening, len(question))
        is_image, windows = look.encoded.is_image, look.keys_values[0].shape[1]
        owner_of = torch.tensor(owners, device=is_image.device)
        sees = ((owner_of[:, None] == owner_of) | (owner_of == -1)).tril()
        hidden_from = ~torch.cat([sees.new_ones(len(ids), len(is_image)), sees], 1)
        attentions = []

        def apart(packed: Tensor) -> Tensor:
            return packed.unflatten(-2, (windows, -1)).transpose(-4, -3)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            # Eager, since fused attention shows no weights and has no second derivative.
            with torch.autocast(query.device.type, enabled=False):
                both = torch.cat([look.keys_values[layer], apart(torch.stack([key.to(value), value]))], 3).float()
                keys, values = both.repeat_interleave(len(query) // len(key), 2)
                attention = (apart(query).float() * scale @ keys.mT).masked_fill(hidden_from, -math.inf).softmax(-1)
                if layer in layers:
                    attentions.append(attention.requires_grad_())
                return (attention @ values).transpose(0, 1).flatten(1, 2).to(value.dtype)

        positions = [look.encoded.next_position + place for place in places]
        hidden = self.decoder.run(attend, self.decoder.tokens(ids * windows), positions * windows, {})
        ends = hidden.unflatten(0, (windows, -1))[:, [stop - 1 for _, stop in spans]].flatten(0, 1)
        with torch.autocast(hidden.device.type, enabled=False):
            yes, no = self.decoder.logits(ends, self._answers).unbind(1)
        words = sees.new_zeros(len(phrases), len(ids))
        for row, (start, stop) in zip(words, spans, strict=True):
            row[start : max(stop - self._closing, start + 1)] = True
        return Trace(yes - no, attentions, torch.block_diag(*[words] * windows), self._cells(is_image))

    def _question(self, phrase: str) -> tuple[tuple[int, ...], list[int]]:
        """The tokens that follow the image, and the first token of each answer."""
        question, prefill = self._prompts.render("locate", phrase=phrase)
        trie = self._engine.chat.trie(Prompt(BLANK, (question,), prefill), ANSWERS)
        branch = trie.root
        while len(branch.children) == 1:
            [branch] = branch.children.values()
        return (*trie.prompt, *branch.tokens), list(branch.children)

    def _cells(self, is_image: Tensor) -> Tensor:
        keys = is_image.nonzero()[:, 0]
        side = math.isqrt(len(keys))
        if side * side != len(keys):
            raise _untraceable(self._engine, f"its {len(keys)} image tokens are no square grid")
        return keys.view(side, side)


def _shared(one: Sequence[int], other: Sequence[int]) -> int:
    """How many tokens they start with in common."""
    return next((place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)


def _patches(tower: Patches, photo: Photo) -> Tensor:
    return tower.grid(photo, (0, 0, *photo.size_wh))


def _untraceable(engine: Engine, reason: str) -> ModelError:
    return ModelError(
        f"cannot locate with {engine.revision}: {reason}; set REGROUND_LOCATE_MODEL to a SmolVLM, LLaVA-1.5, "
        "Qwen-VL or BLIP model"
    )
