"""Where the models of a process run: the device, the number format and the thread. Importing this imports no torch."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

# Two models at once would each take every core, and Transformers cannot load two at once.
_MODEL_THREAD = ThreadPoolExecutor(1, "model")


async def on_model_thread(function: Callable[[], T]) -> T:
    """Load or run a model. Calls take turns, first come first served, and never block the event loop."""
    return await asyncio.wrap_future(_MODEL_THREAD.submit(function))


def placement(device: str | None, dtype: str | None) -> "tuple[str, torch.dtype]":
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


def _stop_spinning() -> None:
    """OpenMP's idle threads spin for milliseconds, on cores that a busy neighbour needs. It reads this as it loads."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
