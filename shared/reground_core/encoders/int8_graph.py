"""A transformer as an ONNX graph whose products are in 8-bit integers, with no calibration data.

A few channels of these models are far larger than the rest, and plain rounding loses the rest. So the residual stream
is rotated by a random orthogonal matrix, as in QuaRot (Ashkboos et al. 2024). It is folded into the weights and costs
nothing, and it leaves each normed token close to Gaussian. Every scale is fixed or belongs to one token, so no input
changes the result for another in its batch.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from reground_core.encoders.transformer import Block, Linear, Norm, Transformer

# A normed, rotated token is clipped at this many standard deviations.
NORMED_RANGE = 4.0
GELU_MINIMUM = 0.17
GELU_ZERO_POINT = 15
MICROSOFT = "com.microsoft"


def build_graph(transformer: Transformer) -> bytes:
    """The serialised model. Its `inputs`, `additions` and `tokens` are those of a `Runner`."""
    entry = transformer.entry()
    graph = _Graph(transformer, len(entry.bias))
    embedded = graph.op("MatMul", "inputs", entry.weight @ graph.into_stream)
    added = graph.op("MatMul", graph.op("Add", "additions", entry.bias), graph.into_stream)
    batched = graph.op("Add", embedded, added)
    shape = graph.op("Shape", batched)
    stream = graph.rows(batched)
    for index in range(transformer.depth):
        stream = graph.block(stream, shape, transformer.block(index), exact=index == 0)
    norm = transformer.final_norm()
    tokens = graph.op("Add", graph.op("MatMul", graph.normed(stream), graph.rotation.T * norm.weight), norm.bias)
    return graph.finish(graph.op("Reshape", tokens, shape))


def _rotation(size: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0].astype(np.float32)


class _Graph:
    def __init__(self, transformer: Transformer, width: int) -> None:
        self._transformer, self._width = transformer, width
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self.rotation = _rotation(width)
        # What enters the stream is centred, so a layer norm of it only has to divide.
        self.into_stream = self.rotation - self.rotation.mean(0)
        self._within_heads = np.kron(np.eye(transformer.heads, dtype=np.float32), _rotation(width // transformer.heads))

    def op(self, kind: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def rows(self, batched: str) -> str:
        return self.op("Reshape", batched, np.array([-1, self._width]))

    def normed(self, stream: str) -> str:
        return self.op("RMSNormalization", stream, np.ones(self._width, np.float32), epsilon=self._transformer.epsilon)

    def block(self, stream: str, shape: str, block: Block, exact: bool) -> str:
        """`exact` reads the stream in float32. Rounding the first block's reads errs twice as much as all the rest."""
        turn = self._within_heads
        value = Linear(block.value.weight @ turn, block.value.bias @ turn)
        projected = self._read(stream, exact, block.attention_norm, block.query, block.key, value)
        batched = [self.op("Reshape", rows, shape) for rows in projected]
        mixed = self.rows(self.op("MultiHeadAttention", *batched, num_heads=self._transformer.heads, domain=MICROSOFT))
        output = Linear(turn.T @ block.output.weight, block.output.bias)
        stream = self._write(stream, mixed, self.op("Abs", mixed), 128, 1e-6, output)

        (hidden,) = self._read(stream, exact, block.mlp_norm, block.up)
        hidden = self.op("Gelu", hidden, approximate=self._transformer.gelu)
        return self._write(stream, hidden, hidden, GELU_ZERO_POINT, GELU_MINIMUM / GELU_ZERO_POINT, block.down)

    def finish(self, output: str) -> bytes:
        self._nodes.append(helper.make_node("Identity", [output], ["tokens"]))
        inputs, additions, tokens = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rank)
            for name, rank in (("inputs", 3), ("additions", 2), ("tokens", 3))
        )
        graph = helper.make_graph(self._nodes, "encoder", [inputs, additions], [tokens], self._constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString()

    def _read(self, stream: str, exact: bool, norm: Norm, *layers: Linear) -> list[str]:
        """Each layer applied to the normed stream."""
        normed, unrotate = self.normed(stream), self.rotation.T * norm.weight
        folded = [Linear(unrotate @ layer.weight, layer(norm.bias)) for layer in layers]
        if exact:
            return [self.op("Gemm", normed, *layer) for layer in folded]
        step, zero = np.float32(NORMED_RANGE / 127), np.uint8(128)
        levels = self.op("QuantizeLinear", normed, step, zero)
        return [self._product(levels, step, zero, *layer) for layer in folded]

    def _write(self, stream: str, values: str, sizes: str, zero: int, least_step: float, layer: Linear) -> str:
        """The stream plus the layer applied to `values`. The largest of a token's `sizes` sets its step."""
        largest = self.op("ReduceMax", sizes, np.array([1]))
        steps = self.op("Max", self.op("Div", largest, np.float32(255 - zero)), np.float32(least_step))
        flat = self.op("Squeeze", steps, np.array([1]))
        zeros = self.op("Expand", np.uint8(zero), self.op("Shape", flat))
        levels = self.op("QuantizeLinear", values, flat, zeros, axis=0)
        product = self._product(levels, np.float32(1), np.uint8(zero), layer.weight @ self.into_stream)
        return self.op("Add", self.op("Add", self.op("Mul", product, steps), layer.bias @ self.into_stream), stream)

    def _product(self, levels: str, step: np.generic, zero: np.generic, weight: np.ndarray, *bias: np.ndarray) -> str:
        # Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, so their sum must fit 8 bits too.
        pairs = weight[:-1:2] + weight[1::2]
        steps = np.maximum(abs(weight).max(0), abs(pairs).max(0)).clip(1e-12) / 127
        rounded = (weight / steps).round().astype(np.int8)
        return self.op("MatMulIntegerToFloat", levels, rounded, step, steps, zero, "", *bias, domain=MICROSOFT)

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
