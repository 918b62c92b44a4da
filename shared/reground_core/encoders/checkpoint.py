"""A model's configuration and weights, read from its folder with neither PyTorch nor Transformers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from reground_core.encoders.transformer import Linear, Norm
from reground_core.errors import ModelError
from reground_core.hub import fetch_model


class Checkpoint:
    def __init__(self, name: str, model_type: str, family: str) -> None:
        self.name = name
        self.folder, self.identity = fetch_model(name)
        self.config = self.read("config.json")
        if (found := self.config.get("model_type")) != model_type:
            raise ModelError(f"{name} is a model of type {found!r}, where {family} ({model_type!r}) is needed")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"cannot load {self.name}: {error}") from error

    def read(self, file: str) -> dict[str, Any]:
        with self.reading():
            return json.loads((self.folder / file).read_bytes())

    def tensor(self, name: str) -> np.ndarray:
        with self._open(name) as file:
            return file.get_tensor(name).astype(np.float32, copy=False)

    def rows(self, name: str, indices: np.ndarray) -> np.ndarray:
        """Some rows of a table that is too large to read whole, as `table[indices]`."""
        distinct, places = np.unique(indices, return_inverse=True)
        with self._open(name) as file:
            table = file.get_slice(name)
            return np.concatenate([table[row : row + 1] for row in distinct.tolist()]).astype(np.float32)[places]

    def linear(self, name: str) -> Linear:
        weight = self.tensor(f"{name}.weight")
        return Linear(weight.reshape(len(weight), -1).T, self.tensor(f"{name}.bias"))

    def norm(self, name: str) -> Norm:
        return Norm(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    @contextmanager
    def _open(self, tensor: str) -> Iterator[Any]:
        """For one read, since the pages of a file that stays mapped count as the process's memory."""
        if tensor not in self._files:
            raise ModelError(f"the safetensors files of {self.name} have no tensor {tensor}")
        with safe_open(self._files[tensor], "np") as file:
            if file.get_slice(tensor).get_dtype() == "BF16":
                import_module("ml_dtypes")  # It teaches NumPy that format.
            yield file

    @cached_property
    def _files(self) -> dict[str, Path]:
        files = {}
        for path in sorted(self.folder.glob("*.safetensors")):
            with self.reading(), safe_open(path, "np") as file:
                files.update(dict.fromkeys(file.keys(), path))
        return files
