"""Faster CPU kernels for inference, put in place of PyTorch's defaults. They change no weight and no module."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

VISION_ATTENTION = "reground_vision"


def placement(device: str | None, dtype: str | None) -> tuple[str, torch.dtype]:
    """CUDA where there is one, and bfloat16 where the hardware has it: emulated, it is slower than float32."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    if dtype is not None:
        return device, getattr(torch, dtype)
    if device.startswith("cuda"):
        return device, torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return device, torch.bfloat16 if native else torch.float32


def install(model: Any) -> None:
    if model.device.type != "cpu" or not torch.cpu.get_capabilities().get("avx2", False):
        return
    if not torch.backends.mkldnn.is_available() or model.dtype not in (torch.float32, placement("cpu", None)[1]):
        return
    if model.config.model_type in ("idefics3", "smolvlm"):
        tower = model.model.vision_model
        tower.config._attn_implementation = VISION_ATTENTION
        for layer in tower.encoder.layers if tower.config.hidden_act == "gelu_pytorch_tanh" else ():
            layer.mlp.forward = partial(_vision_mlp, layer.mlp)
    if model.dtype == torch.float32:
        for module in model.modules():
            if type(module) is nn.Linear:
                module.forward = partial(_linear, module)


def _linear(module: nn.Linear, inputs: Tensor) -> Tensor:
    """oneDNN in place of MKL, which runs at a third of the speed on AMD processors. It has no gradient."""
    if torch.is_grad_enabled() or inputs.shape[:-1].numel() < 4:
        return nn.functional.linear(inputs, module.weight, module.bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, module.weight, module.bias, "none", [], "")


def _vision_mlp(mlp: nn.Module, inputs: Tensor) -> Tensor:
    """The activation, applied while the product is still in cache."""
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return mlp.fc2(mlp.activation_fn(mlp.fc1(inputs)))
    return mlp.fc2(torch.ops.mkldnn._linear_pointwise(inputs, mlp.fc1.weight, mlp.fc1.bias, "gelu", [], "tanh"))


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
