"""Running a transformer on the CPU, in ONNX Runtime. It is converted once, and then loads without PyTorch."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from reground_core.encoders.transformer import Transformer
from reground_core.files import write_atomically
from reground_core.hardware import onnx_session

# Raise it when `int8_graph` builds another graph.
GRAPH_VERSION = 2


class Int8Runner:
    def __init__(self, transformer: Transformer, cache: Path) -> None:
        name = hashlib.sha256(f"{transformer.identity} {GRAPH_VERSION}".encode()).hexdigest()[:32]
        try:
            self._session = onnx_session(cache / f"{name}.onnx")
        # The file is missing or damaged, and ONNX Runtime's errors share no base class.
        except Exception:
            self._session = onnx_session(_convert(transformer, cache / f"{name}.onnx"))

    def __call__(self, inputs: np.ndarray, additions: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"inputs": inputs, "additions": additions})[0]


def _convert(transformer: Transformer, path: Path) -> Path | bytes:
    from reground_core.encoders.int8_graph import build_graph

    graph = build_graph(transformer)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, graph)
    except OSError as error:
        logging.getLogger(__name__).warning("cannot write %s (%s): set REGROUND_CACHE_DIR", path, error.strerror)
        return graph
    return path
