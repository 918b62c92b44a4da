"""Which runtime runs an encoder."""

import ctypes
import os
import platform
import sys

from reground_core.encoders.transformer import Runner, Transformer
from reground_core.hardware import placement
from reground_core.settings import Settings


def start_runner(settings: Settings, transformer: Transformer) -> Runner:
    """PyTorch on a GPU, or where float32 is asked for. Otherwise 8-bit integers, in ONNX Runtime."""
    exact = settings.dtype == "float32"
    if exact or (settings.device != "cpu" and (settings.device or _may_have_gpu())):
        device, dtype = placement(settings.device, settings.dtype)
        if exact or not device.startswith("cpu"):
            from reground_core.encoders.floating import FloatRunner

            return FloatRunner(transformer, device, dtype)
    from reground_core.encoders.int8 import Int8Runner

    return Int8Runner(transformer, settings.cache_dir / "encoders")


def _may_have_gpu() -> bool:
    """Whether a driver is there. Asking PyTorch takes seconds, which a machine with none need not wait."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return os.path.exists("/dev/kfd")
    return True
