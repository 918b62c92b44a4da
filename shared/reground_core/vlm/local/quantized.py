"""Running a model in 8 bits: which models, and the file that keeps their integers between starts."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from reground_core.errors import InputError
from reground_core.files import appearing
from reground_core.vlm.local import int8

# The family whose answers in 8 bits were compared with those in float32.
FAMILIES = ("idefics3", "smolvlm")


def pays(config: Any, device: str, dtype: torch.dtype) -> bool:
    x86 = device == "cpu" and torch.cpu.get_capabilities().get("avx2", False)
    return x86 and dtype == torch.float32 and config.model_type in FAMILIES


def install(model: Any, folder: Path, revision: str, cache_dir: Path) -> None:
    """`model` is in the format that it was saved in, so its large weights are mapped from disk and cost no memory."""
    layers = {name: module for name, module in model.named_modules() if type(module) is nn.Linear}
    key = hashlib.sha256(repr((revision, int8.VERSION, list(layers))).encode()).hexdigest()[:16]
    tensors = _quantized(layers, folder, cache_dir / "int8" / f"{key}.safetensors")
    for name, layer in layers.items():
        layer.forward = int8.Int8Product(layer, tensors[f"{name}.integers"], tensors[f"{name}.scales"])
    words = model.get_input_embeddings()
    words.register_forward_hook(lambda _module, _ids, rows: rows.float())
    large = {id(module.weight) for module in (words, *layers.values())}
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_floating_point() and id(tensor) not in large:
            tensor.data = tensor.data.float()


def _quantized(layers: dict[str, nn.Linear], folder: Path, file: Path) -> dict[str, Tensor]:
    with suppress(OSError, SafetensorError):
        return load_file(file)
    tensors = {}
    for name, layer in layers.items():
        tensors[f"{name}.integers"], tensors[f"{name}.scales"] = int8.quantize(_weight(layer, name, folder))
    try:
        file.unlink(missing_ok=True)
        with appearing(file) as draft:
            save_file(tensors, draft)
            with draft.open("rb+") as written:
                os.fsync(written)
    except (InputError, OSError, SafetensorError) as error:
        logging.getLogger(__name__).warning("the 8-bit model was not kept, so the next start is slow too: %s", error)
    return tensors


def _weight(layer: nn.Linear, name: str, folder: Path) -> Tensor:
    """From a mapping of its own: pages that are read through the model's would stay in the process's memory."""
    # A model in several files, or a layer that shares another's weights, is read through the model after all.
    with suppress(OSError, SafetensorError), safe_open(folder / "model.safetensors", "pt") as stored:
        return stored.get_tensor(f"{name}.weight")
    return layer.weight.detach()
