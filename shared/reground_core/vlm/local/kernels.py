"""Faster CPU kernels for inference, put in place of PyTorch's defaults. They change no weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from reground_core.hardware import placement

VISION_ATTENTION = "reground_vision"
PACKED_FOR_ROWS = 576


def install(model: Any) -> None:
    if model.device.type != "cpu" or not torch.cpu.get_capabilities().get("avx2", False):
        return
    if not torch.backends.mkldnn.is_available() or model.dtype not in (torch.float32, placement("cpu", None)[1]):
        return
    if model.dtype == torch.float32:
        for module in model.modules():
            if type(module) is nn.Linear:
                module.forward = _Linear(module)
    if model.config.model_type in ("idefics3", "smolvlm"):
        tower = model.model.vision_model
        tower.config._attn_implementation = VISION_ATTENTION
        for module in tower.encoder.modules():
            if type(module) is nn.Linear:
                module.forward = _Linear(module, packed=True)
        for layer in tower.encoder.layers if tower.config.hidden_act == "gelu_pytorch_tanh" else ():
            layer.mlp.fc1.forward = _Linear(layer.mlp.fc1, packed=True, gelu=True)
            layer.mlp.activation_fn = nn.Identity()


@dataclass
class _Linear:
    """oneDNN's product, where no gradient is needed. MKL's runs at a third of the speed on AMD processors."""

    module: nn.Linear
    packed: bool = False
    """Keep a copy of the weights in oneDNN's own layout. It is too large for what it gains in the decoder."""
    gelu: bool = False
    """Apply the activation while the product is still in cache."""

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.module.weight, PACKED_FOR_ROWS)

    def __call__(self, inputs: Tensor) -> Tensor:
        weight, bias = self.module.weight, self.module.bias
        if inputs.requires_grad or weight.requires_grad or inputs.shape[:-1].numel() < 4:
            product = nn.functional.linear(inputs, weight, bias)
            return nn.functional.gelu(product, approximate="tanh") if self.gelu else product
        after, form = ("gelu", "tanh") if self.gelu else ("none", "")
        weight = self._packed if self.packed else weight
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, after, [], form)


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
