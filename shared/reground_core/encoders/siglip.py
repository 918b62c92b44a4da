"""SigLIP and SigLIP 2 at a fixed resolution: the image tower, its pooling head, and the text tower."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from reground_core.encoders.checkpoint import Checkpoint
from reground_core.encoders.patches import Patcher, resize_positions
from reground_core.encoders.tokens import load_tokenizer
from reground_core.encoders.transformer import Block, Linear, Runner, Transformer, gelu_form
from reground_core.errors import ModelError

# A saved configuration leaves out what equals these.
DEFAULTS = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
    "patch_size": 16,
    "image_size": 224,
}
_THREAD_POOLS = ThreadpoolController()


def open_siglip(name: str) -> Checkpoint:
    return Checkpoint(name, "siglip", "SigLIP or SigLIP 2 at a fixed resolution")


class SiglipImages:
    def __init__(self, checkpoint: Checkpoint, start: Callable[[Transformer], Runner]) -> None:
        config = _config(checkpoint, "vision")
        self.patcher = Patcher.of(checkpoint, config["patch_size"])
        self.trained_side = config["image_size"] // config["patch_size"]
        positions = checkpoint.tensor("vision_model.embeddings.position_embedding.weight")
        self._positions = cache(lambda side: resize_positions(positions, side))
        self._head = _PoolingHead(checkpoint, config)
        entry = "vision_model.embeddings.patch_embedding"
        self._run = start(_tower(checkpoint, "vision", lambda: checkpoint.linear(entry), "post_layernorm"))

    def tokens(self, patches: np.ndarray, side: int) -> np.ndarray:
        return self._run(patches, self._positions(side))

    def pool(self, tokens: np.ndarray) -> np.ndarray:
        """From any number of tokens for each picture, (pictures, tokens, width), to vectors that compare with texts."""
        with _one_thread():
            return self._head(tokens)


class _PoolingHead:
    """The head has one learnt query, so its keys are never formed, and its values only after the tokens are mixed."""

    def __init__(self, checkpoint: Checkpoint, config: dict[str, Any]) -> None:
        name, heads = "vision_model.head", config["num_attention_heads"]
        weights = np.split(checkpoint.tensor(f"{name}.attention.in_proj_weight"), 3)
        biases = np.split(checkpoint.tensor(f"{name}.attention.in_proj_bias"), 3)
        query = (weights[0] @ checkpoint.tensor(f"{name}.probe").ravel() + biases[0]).reshape(heads, 1, -1)
        keys, values = (weight.reshape(heads, query.shape[2], -1) for weight in weights[1:])
        self._scorer = (query @ keys)[:, 0].T / query.shape[2] ** 0.5
        self._values, self._value_bias = values.transpose(0, 2, 1).copy(), biases[2]
        self._output = checkpoint.linear(f"{name}.attention.out_proj")
        self._norm, self._epsilon = checkpoint.norm(f"{name}.layernorm"), config["layer_norm_eps"]
        self._up, self._down = checkpoint.linear(f"{name}.mlp.fc1"), checkpoint.linear(f"{name}.mlp.fc2")

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        scores = tokens @ self._scorer
        attention = np.exp(scores - scores.max(1, keepdims=True))
        mixed = (attention / attention.sum(1, keepdims=True)).transpose(0, 2, 1) @ tokens
        values = (mixed.transpose(1, 0, 2) @ self._values).transpose(1, 0, 2).reshape(len(tokens), -1)
        pooled = self._output(values + self._value_bias)
        normed = (pooled - pooled.mean(1, keepdims=True)) / np.sqrt(pooled.var(1, keepdims=True) + self._epsilon)
        hidden = self._up(normed * self._norm.weight + self._norm.bias)
        gelu = 0.5 * hidden * (1 + np.tanh((2 / np.pi) ** 0.5 * hidden * (1 + 0.044715 * hidden * hidden)))
        return pooled + self._down(gelu)


class SiglipTexts:
    def __init__(self, checkpoint: Checkpoint, start: Callable[[Transformer], Runner]) -> None:
        self._checkpoint = checkpoint
        self._positions = checkpoint.tensor("text_model.embeddings.position_embedding.weight")
        self._head = checkpoint.linear("text_model.head")
        self._encode = load_tokenizer(checkpoint, len(self._positions))
        width = self._positions.shape[1]

        def unchanged() -> Linear:
            return Linear(np.eye(width, dtype=np.float32), np.zeros(width, np.float32))

        self._run = start(_tower(checkpoint, "text", unchanged, "final_layer_norm"))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        ids = np.array([self._encode(text) for text in texts])
        embeddings = self._checkpoint.rows("text_model.embeddings.token_embedding.weight", ids)
        last = self._run(embeddings, self._positions)[:, -1]
        with _one_thread():
            return self._head(last)


def _one_thread() -> AbstractContextManager[object]:
    """After a product, NumPy's other threads spin for some 80 ms, on the cores that the next pass needs."""
    return _THREAD_POOLS.limit(limits=1, user_api="blas")


def _config(checkpoint: Checkpoint, tower: str) -> dict[str, Any]:
    config = DEFAULTS | (checkpoint.config.get(f"{tower}_config") or {})
    if config["hidden_act"] != DEFAULTS["hidden_act"]:
        raise ModelError(f"{checkpoint.name} has the activation {config['hidden_act']!r}, unlike SigLIP")
    return config


def _tower(checkpoint: Checkpoint, tower: str, entry: Callable[[], Linear], final_norm: str) -> Transformer:
    config = _config(checkpoint, tower)

    def block(index: int) -> Block:
        name = f"{tower}_model.encoder.layers.{index}"
        return Block(
            attention_norm=checkpoint.norm(f"{name}.layer_norm1"),
            query=checkpoint.linear(f"{name}.self_attn.q_proj"),
            key=checkpoint.linear(f"{name}.self_attn.k_proj"),
            value=checkpoint.linear(f"{name}.self_attn.v_proj"),
            output=checkpoint.linear(f"{name}.self_attn.out_proj"),
            mlp_norm=checkpoint.norm(f"{name}.layer_norm2"),
            up=checkpoint.linear(f"{name}.mlp.fc1"),
            down=checkpoint.linear(f"{name}.mlp.fc2"),
        )

    return Transformer(
        identity=f"{checkpoint.identity} {tower}",
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config["layer_norm_eps"],
        gelu=gelu_form(config["hidden_act"], checkpoint.name),
        entry=entry,
        block=block,
        final_norm=lambda: checkpoint.norm(f"{tower}_model.{final_norm}"),
    )
