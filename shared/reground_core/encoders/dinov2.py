"""DINOv2, which was trained without words and tells apart what looks different."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from reground_core.encoders.checkpoint import Checkpoint
from reground_core.encoders.patches import Grid, Patcher, resize_positions
from reground_core.encoders.transformer import Block, Runner, Transformer, gelu_form
from reground_core.errors import ModelError

PROJECTION = "embeddings.patch_embeddings.projection"


def open_dinov2(name: str) -> Checkpoint:
    checkpoint = Checkpoint(name, "dinov2", "DINOv2 without registers")
    if checkpoint.config.get("use_swiglu_ffn"):
        raise ModelError(f"{name} has SwiGLU layers, which are not supported: use DINOv2 small, base or large")
    return checkpoint


class Dinov2Images:
    def __init__(self, checkpoint: Checkpoint, start: Callable[[Transformer], Runner]) -> None:
        self.patcher = Patcher.of(checkpoint, checkpoint.config["patch_size"])
        positions = checkpoint.tensor("embeddings.position_embeddings")[0]
        # The class token enters as a patch of zeros, of which the projection leaves only its bias.
        first = checkpoint.tensor("embeddings.cls_token")[0] + positions[0] - checkpoint.tensor(f"{PROJECTION}.bias")
        self._additions = lru_cache(8)(lambda grid: np.concatenate([first, resize_positions(positions[1:], grid)]))
        self._run = start(_transformer(checkpoint))

    def tokens(self, patches: np.ndarray, grid: Grid) -> np.ndarray:
        """The class token, and then the patches'."""
        return self._run(np.pad(patches, ((0, 0), (1, 0), (0, 0))), self._additions(grid))


def _transformer(checkpoint: Checkpoint) -> Transformer:
    def block(index: int) -> Block:
        name = f"encoder.layer.{index}"
        scales = [checkpoint.tensor(f"{name}.layer_scale{place}.lambda1") for place in (1, 2)]
        return Block(
            attention_norm=checkpoint.norm(f"{name}.norm1"),
            query=checkpoint.linear(f"{name}.attention.attention.query"),
            key=checkpoint.linear(f"{name}.attention.attention.key"),
            value=checkpoint.linear(f"{name}.attention.attention.value"),
            output=checkpoint.linear(f"{name}.attention.output.dense").scaled(scales[0]),
            mlp_norm=checkpoint.norm(f"{name}.norm2"),
            up=checkpoint.linear(f"{name}.mlp.fc1"),
            down=checkpoint.linear(f"{name}.mlp.fc2").scaled(scales[1]),
        )

    config = checkpoint.config
    return Transformer(
        identity=checkpoint.identity,
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config["layer_norm_eps"],
        gelu=gelu_form(config["hidden_act"], checkpoint.name),
        entry=lambda: checkpoint.linear(PROJECTION),
        block=block,
        final_norm=lambda: checkpoint.norm("layernorm"),
    )
