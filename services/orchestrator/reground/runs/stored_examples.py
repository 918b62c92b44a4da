"""What a run keeps of its examples, so that review can learn from them with no model, and without their files."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from reground.examples.example import Examples
from reground.learning.rows import Beliefs
from reground.learning.teaching import try_vlm
from reground.runs.settings import RunSettings
from reground_core.encoders.likeness import LIKENESS_BYTES
from reground_core.files import write_atomically

if TYPE_CHECKING:
    from reground.pipeline import Pipeline

VECTORS = "vectors "


@dataclass(frozen=True)
class StoredExamples:
    vectors: dict[str, np.ndarray]
    labels: np.ndarray
    """A place among the run's classes, or NOT_AN_OBJECT, or UNLISTED."""
    likenesses: list[int]
    beliefs: Beliefs
    """Of the few on which the VLM was tried."""

    @classmethod
    def read(cls, folder: Path, settings: RunSettings) -> Self | None:
        if not settings.examples_key or not (file := _file(folder, settings)).exists():
            return None
        with np.load(file) as saved:
            vectors = {name.removeprefix(VECTORS): saved[name] for name in saved if name.startswith(VECTORS)}
            likenesses = [int.from_bytes(row.tobytes()) for row in saved["likenesses"]]
            return cls(vectors, saved["labels"], likenesses, Beliefs(saved["guesses"], saved["beliefs"]))


async def store_examples(folder: Path, settings: RunSettings, examples: Examples, pipeline: Pipeline) -> None:
    if (file := _file(folder, settings)).exists():
        return
    assert settings.setup and settings.vocabulary
    beliefs = await try_vlm(pipeline, examples, settings.vocabulary, settings.setup.method)
    packed = b"".join(likeness.to_bytes(LIKENESS_BYTES) for likeness in examples.likenesses)
    arrays = {VECTORS + name: vectors for name, vectors in examples.vectors.items()} | {
        "labels": examples.labels(settings.vocabulary),
        "guesses": beliefs.classes,
        "beliefs": beliefs.probabilities,
        "likenesses": np.frombuffer(packed, np.uint8).reshape(-1, LIKENESS_BYTES),
    }
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content.getvalue())


def _file(folder: Path, settings: RunSettings) -> Path:
    return folder / "examples" / f"{settings.examples_key}.{settings.questions}.npz"
