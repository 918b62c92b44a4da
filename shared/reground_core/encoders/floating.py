"""Running a transformer in PyTorch, in floating point: on a GPU, or on a CPU where float32 is asked for."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reground_core.encoders.transformer import Transformer

Weights = list[Tensor]


class FloatRunner:
    def __init__(self, transformer: Transformer, device: str, dtype: torch.dtype) -> None:
        self._transformer, self._device, self._dtype = transformer, device, dtype
        self._entry = self._place(transformer.entry())
        self._blocks = [list(map(self._place, transformer.block(index))) for index in range(transformer.depth)]
        self._final_norm = self._place(transformer.final_norm())

    @torch.inference_mode()
    def __call__(self, inputs: np.ndarray, additions: np.ndarray) -> np.ndarray:
        # The stream stays in float32, since a few of its channels are large enough to lose the others' precision.
        stream = _linear(self._place((inputs,))[0], self._entry) + torch.tensor(additions, device=self._device)
        for attention_norm, query, key, value, output, mlp_norm, up, down in self._blocks:
            normed = self._norm(stream, attention_norm)
            split = [
                _linear(normed, layer).unflatten(-1, (self._transformer.heads, -1)).transpose(1, 2)
                for layer in (query, key, value)
            ]
            stream += _linear(functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2), output)
            hidden = functional.gelu(_linear(self._norm(stream, mlp_norm), up), approximate=self._transformer.gelu)
            stream += _linear(hidden, down)
        return self._norm(stream, self._final_norm).float().cpu().numpy()

    def _norm(self, stream: Tensor, weights: Weights) -> Tensor:
        normed = functional.layer_norm(stream, stream.shape[-1:], eps=self._transformer.epsilon)
        return torch.addcmul(weights[1], normed, weights[0]).to(self._dtype)

    def _place(self, arrays: tuple[np.ndarray, ...]) -> Weights:
        return [torch.tensor(array, device=self._device).to(self._dtype) for array in arrays]


def _linear(inputs: Tensor, weights: Weights) -> Tensor:
    return functional.linear(inputs, weights[0].T, weights[1])
