"""Linear layers in 8-bit integers, for x86 processors without bfloat16: they multiply these twice as fast as floats.

A few channels of a transformer's activations are far larger than the rest, and would leave those no precision. So
activations and weights are both turned by a Hadamard matrix, which spreads them out and leaves their product as it
is (Ashkboos et al. 2024, QuaRot). Each token has its own scale, so it does not depend on its neighbours in a batch.
"""

import math
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from reground_core.hardware import onnx_session

BLOCK = 64
LEVELS, INPUT_ZERO = 127, 128
# It bounds the memory of converting the layer that has an output for every token.
OUTPUTS_AT_ONCE = 2048
# Raise it when `quantize` gives other integers.
VERSION = 1


def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's weights as integers, (inputs, outputs), and each output's scale."""
    if len(weight) > OUTPUTS_AT_ONCE:
        integers, scales = zip(*map(quantize, weight.split(OUTPUTS_AT_ONCE)), strict=True)
        return torch.cat(integers, 1), torch.cat(scales)
    turned = _turned(weight.float())
    # AVX2 adds the products of two neighbours in 16 bits, which cannot overflow if their sum is in range too.
    pairs = turned[:, :-1:2] + turned[:, 1::2]
    steps = torch.maximum(_largest(turned), _largest(pairs)) / LEVELS
    return turned.div_(steps).round_().to(torch.int8).T.contiguous(), steps[:, 0]


class Int8Product:
    """In place of a layer's `forward`. The layer keeps its own weights, which are read only to take gradients."""

    def __init__(self, layer: nn.Linear, integers: Tensor, scales: Tensor) -> None:
        self._layer, self._weights = layer, {"weights": integers.numpy(), "scales": scales.numpy()}

    def __call__(self, inputs: Tensor) -> Tensor:
        layer = self._layer
        if torch.is_grad_enabled():
            return nn.Linear.forward(layer.float(), inputs)
        integers, steps = _rounded(inputs)
        outputs = torch.from_numpy(_session().run(None, self._weights | {"inputs": integers.numpy()})[0])
        outputs = outputs.mul_(steps) if layer.bias is None else torch.addcmul(layer.bias, outputs, steps, out=outputs)
        return outputs.view(*inputs.shape[:-1], layer.out_features)


@lru_cache(1)
def _rounded(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens as integers, and each one's step. Queries, keys and values are made from one tensor, rounded once."""
    turned = _turned(inputs).flatten(0, -2)
    steps = _largest(turned) / LEVELS
    return turned.div_(steps).add_(INPUT_ZERO + 0.5).to(torch.uint8), steps


def _turned(rows: Tensor) -> Tensor:
    block = math.gcd(rows.shape[-1], BLOCK)
    return (rows.reshape(-1, block) @ _hadamard(block)).view(rows.shape)


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min(1e-20)


@cache
def _hadamard(size: int) -> Tensor:
    step = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2)
    return torch.ones(1, 1) if size == 1 else torch.kron(step, _hadamard(size // 2))


@cache
def _session() -> Any:
    """One product for every layer, from ONNX Runtime: PyTorch's own integer products are private or deprecated."""
    import onnx.parser

    graph = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        product (uint8[m, k] inputs, int8[k, n] weights, float[n] scales) => (float[m, n] outputs)
        <float one = {{1}}, uint8 zero = {{{INPUT_ZERO}}}>
        {{ outputs = com.microsoft.MatMulIntegerToFloat(inputs, weights, one, scales, zero) }}
    """)
    return onnx_session(graph.SerializeToString())
