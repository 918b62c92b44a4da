"""Where the models of a process run: the device, the number format and the thread. Importing this imports no torch."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


# Two models at once would each take every core, and Transformers cannot load two at once.
_MODEL_THREAD = ThreadPoolExecutor(1, "model")


async def on_model_thread[T](function: Callable[[], T]) -> T:
    """Load or run a model. Calls take turns, first come first served, and never block the event loop."""
    return await asyncio.wrap_future(_MODEL_THREAD.submit(function))


def placement(device: str | None, dtype: str | None) -> tuple[str, torch.dtype]:
    """The device and number format to load a model with. Call it before anything else imports torch."""
    _stop_spinning()
    import torch

    device = device or ("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
    if dtype is not None:
        return device, getattr(torch, dtype)
    # Where bfloat16 is emulated it is slower than float32. Apple's older GPUs emulate it.
    if device.startswith("cuda"):
        return device, torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return device, torch.bfloat16 if native else torch.float32


def onnx_session(graph: Path | bytes) -> Any:
    """ONNX Runtime on the CPU, for a graph that is built from fused operators. Import the library nowhere else."""
    # Otherwise it reports to its makers over the network. It reads this as it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _threads() -> int:
    """As PyTorch has it: what OMP_NUM_THREADS says, or else 0, for each physical core that the process may use."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(given)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return allowed if allowed and allowed != os.cpu_count() else 0


def _stop_spinning() -> None:
    """OpenMP's idle threads spin for milliseconds, on cores that a busy neighbour needs. It reads this as it loads."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
