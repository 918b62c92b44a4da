"""The weights of a transformer with a norm before each layer. SigLIP's two towers and DINOv2 all have this form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from reground_core.errors import ModelError

type Gelu = Literal["none", "tanh"]
type Runner = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Inputs (batch, tokens, values), and what to add to their embeddings (tokens, width), to (batch, tokens, width)."""


class Linear(NamedTuple):
    weight: np.ndarray
    """(inputs, outputs)"""
    bias: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weight + self.bias

    def scaled(self, factors: np.ndarray) -> Linear:
        return Linear(self.weight * factors, self.bias * factors)


class Norm(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


class Block(NamedTuple):
    attention_norm: Norm
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    mlp_norm: Norm
    up: Linear
    down: Linear


@dataclass(frozen=True)
class Transformer:
    """Weights are read when they are called for, so that a converted model never reads them."""

    identity: str
    depth: int
    heads: int
    epsilon: float
    gelu: Gelu
    entry: Callable[[], Linear]
    block: Callable[[int], Block]
    final_norm: Callable[[], Norm]


def gelu_form(activation: str, model: str) -> Gelu:
    """The approximation of GELU that a configuration's `hidden_act` names."""
    forms: dict[str, Gelu] = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}
    if activation not in forms:
        raise ModelError(f"{model} has the activation {activation!r}, and an encoder needs one of {', '.join(forms)}")
    return forms[activation]
