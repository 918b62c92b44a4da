"""A model's language decoder, run with attention of our own, so that many short sequences share a pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

# Plain causal attention in every layer, and logits that are the head's output unchanged.
PLAIN_DECODERS = {"llama", "mistral", "qwen2", "qwen3", "qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text"}
ATTENTION = "reground_decoder"

Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
"""(layer, query, key, value, scale) -> output. Each tensor is (heads, tokens, head size)."""

_attend: ContextVar[Attend] = ContextVar("attend")


@dataclass(frozen=True)
class Encoded:
    """A prompt up to the end of its image, as the decoder takes it. No adapter has touched it."""

    embeddings: Tensor
    """(tokens, width)"""
    is_image: Tensor
    """(tokens,) booleans"""
    extras: dict[str, Any] = field(default_factory=dict)
    """The decoder's other arguments, where it has any: Qwen's 3-D positions and deep image features."""

    @property
    def nbytes(self) -> int:
        lists = [value for value in self.extras.values() if isinstance(value, list)]
        return self.embeddings.nbytes * (1 + sum(map(len, lists)))

    @property
    def next_position(self) -> int:
        # Qwen's text goes on after the largest of its time, row and column positions.
        positions = self.extras.get("position_ids")
        return len(self.embeddings) if positions is None else int(positions[-3:].max()) + 1


class Decoder:
    def __init__(self, model: Any) -> None:
        self.module = model.get_decoder()
        self.embed = model.get_input_embeddings()
        self.head = model.get_output_embeddings()
        self.module.config._attn_implementation = ATTENTION

    @staticmethod
    def fits(model: Any) -> bool:
        config = model.config.get_text_config()
        windowed = getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True)
        return config.model_type in PLAIN_DECODERS and not windowed

    @property
    def layers(self) -> int:
        return len(self.module.layers)

    def tokens(self, ids: list[int]) -> Tensor:
        return self.embed(torch.tensor(ids, dtype=torch.long, device=self.embed.weight.device))

    def run(self, attend: Attend, embeddings: Tensor, positions: list[int], extras: dict[str, Any]) -> Tensor:
        """The last hidden states, (tokens, width), of tokens packed in one row."""
        arguments = {"position_ids": torch.tensor([positions], device=embeddings.device), **extras}
        with _attending(attend):
            return self.module(inputs_embeds=embeddings[None], use_cache=False, **arguments).last_hidden_state[0]

    def logits(self, hidden: Tensor, ids: list[int]) -> Tensor:
        """Chosen tokens' logits alone, in float32: bfloat16 would round them to an eighth."""
        return hidden.float() @ self.head.weight[ids].float().T


@contextmanager
def _attending(attend: Attend) -> Iterator[None]:
    token = _attend.set(attend)
    try:
        yield
    finally:
        _attend.reset(token)


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    return _attend.get()(module.layer_idx, query[0], key[0], value[0], scaling).transpose(0, 1)[None], None


AttentionInterface.register(ATTENTION, _attention)
