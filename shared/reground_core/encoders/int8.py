"""Running a transformer on the CPU, in ONNX Runtime. It is converted once, and then loads without PyTorch."""

import hashlib
import logging
import os
from pathlib import Path

import numpy as np
import onnxruntime

from reground_core.encoders.transformer import Transformer
from reground_core.files import write_atomically

# Raise it when `int8_graph` builds another graph.
GRAPH_VERSION = 1


class Int8Runner:
    def __init__(self, transformer: Transformer, cache: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = _threads()
        # Threads that spin between calls take the cores from the VLM and from other processes.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The graph is built from fused operators, so looking for more only slows the start.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(_graph(transformer, cache), options, ["CPUExecutionProvider"])

    def __call__(self, inputs: np.ndarray, additions: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"inputs": inputs, "additions": additions})[0]


def _graph(transformer: Transformer, cache: Path) -> Path | bytes:
    path = cache / f"{hashlib.sha256(f'{transformer.identity} {GRAPH_VERSION}'.encode()).hexdigest()[:32]}.onnx"
    if os.path.isfile(path):
        return path
    from reground_core.encoders.int8_graph import build_graph

    graph = build_graph(transformer)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        write_atomically(path, graph)
    except OSError as error:
        logging.getLogger(__name__).warning("cannot write to %s (%s): set REGROUND_CACHE_DIR", cache, error.strerror)
        return graph
    return path


def _threads() -> int:
    """As PyTorch has it: what OMP_NUM_THREADS says, or else 0, for each physical core that the process may use."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(given)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return allowed if allowed and allowed != os.cpu_count() else 0
