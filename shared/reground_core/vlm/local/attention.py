"""A faster attention for SmolVLM's vision tower, on processors with bfloat16."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

VISION_ATTENTION = "reground_vision"


def install(model: Any) -> None:
    native = model.device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    if native and model.dtype == torch.bfloat16 and model.config.model_type in ("idefics3", "smolvlm"):
        model.model.vision_model.config._attn_implementation = VISION_ATTENTION


def _vision_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    """On a CPU, oneDNN's bfloat16 products, a head at a time to stay in cache, beat the fused kernel."""
    if mask is not None or options.get("is_causal") or query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **options)
    heads = zip((query * scaling).flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True)
    output = torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in heads])
    return output.view(*query.shape).transpose(1, 2), None


AttentionInterface.register(VISION_ATTENTION, _vision_attention)
AttentionMaskInterface.register(VISION_ATTENTION, sdpa_mask)
