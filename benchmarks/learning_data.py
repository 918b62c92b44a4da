"""Labelled boxes as vectors, the product's and the baseline's. They are computed once, and kept in the cache folder."""

import asyncio
import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from reground.evidence import Evidence
from reground.learning.rows import NO_CLASS, Beliefs, Rows
from reground.runs.geometry import shape_of
from reground.wiring import build_pipeline
from reground_core.datasets import open_dataset
from reground_core.digests import digest
from reground_core.encoders.likeness import likeness, picture_groups
from reground_core.hub import fetch_model
from reground_core.images import load_photo
from reground_core.settings import Settings

# Examples are drawn from this many regions of each class.
EXAMPLES_POOL = 20


def baseline_encoder():
    """What a user would write. It takes photos with their shapes."""
    import torch
    from transformers import AutoImageProcessor, SiglipVisionModel

    folder = fetch_model(Settings().contrastive_model)[0]
    model, prepare = SiglipVisionModel.from_pretrained(folder), AutoImageProcessor.from_pretrained(folder)

    @torch.inference_mode()
    def embed(photos):
        crops = ([photo.pixels.crop(shape.box_xyxy) for shape in shapes] for photo, shapes in photos if shapes)
        return torch.cat([model(**prepare(images=some, return_tensors="pt")).pooler_output for some in crops]).numpy()

    return embed


class Labelled:
    """One COCO file's boxes, or a random few of `each` class. Crowds are left out."""

    def __init__(self, path: Path, each: int | None = None) -> None:
        self.dataset, self.pipeline, self._each = open_dataset(path), build_pipeline(Settings()), each
        pairs = [
            (place, a) for place, entry in enumerate(self.dataset.entries) for a in entry.annotations if not a.crowd
        ]
        shuffled, self._ids = sorted((a.id, a.category) for _, a in pairs), set()
        random.Random(0).shuffle(shuffled)
        for category in {category for _, category in shuffled}:
            self._ids.update([id for id, other in shuffled if other == category][:each])
        self.images, self.truths, self.ids = np.array([(p, a.category, a.id) for p, a in pairs if a.id in self._ids]).T

    def photos(self):
        for entry in self.dataset.entries:
            photo = load_photo(entry.path, entry.declared_wh)
            pairs = zip(entry.annotations, entry.regions(), strict=True)
            yield (
                photo,
                [
                    shape_of(region, photo.size_wh, boxes_only=True)
                    for annotation, region in pairs
                    if annotation.id in self._ids
                ],
            )

    @cached_property
    def names(self) -> np.ndarray:
        return asyncio.run(self.pipeline.name_vectors(self.dataset.vocabulary))

    @cached_property
    def likenesses(self) -> list[int]:
        return [likeness(photo) for photo, _ in self.photos()]

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        features = asyncio.run(self.pipeline.mapper.features())

        async def embed():
            everything = []
            for photo, shapes in self.photos():
                await self.pipeline.embed(photo, shapes, evidence := [Evidence() for _ in shapes])
                everything += evidence
            return {name: np.array([known.vectors[key] for known in everything]) for name, key in features.items()}

        return self._kept(digest(features), lambda: asyncio.run(embed()))

    @cached_property
    def baseline(self) -> np.ndarray:
        """SigLIP 2 in float32 on each box's crop, as unit vectors."""

        vectors = self._kept("baseline", lambda: {"vectors": baseline_encoder()(self.photos())})["vectors"]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def rows(self, labels=None, pictures=None) -> Rows:
        labels = np.full(len(self.truths), NO_CLASS) if labels is None else labels
        pictures = picture_groups(self.likenesses) if pictures is None else pictures
        return Rows(self.vectors, pictures[self.images], Beliefs.blank(len(labels)), labels)

    def file(self, kind: str) -> Path:
        return Settings().cache_dir / "benchmarks" / f"{self.dataset.digest()[:16]}-{self._each}-{kind}.npz"

    def _kept(self, kind, compute):
        if not (file := self.file(kind)).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            np.savez(file, **compute())
        return dict(np.load(file))


@dataclass
class Domain:
    name: str
    train: Labelled
    val: Labelled

    @classmethod
    def open(cls, folder: Path) -> Domain:
        """A folder with one COCO file whose name holds `train`, and one whose name holds `val`."""
        files = [file for file in folder.rglob("*.json") if "caption" not in file.name]
        [train], [val] = ([file for file in files if split in file.name] for split in ("train", "val"))
        return cls(folder.name, Labelled(train, EXAMPLES_POOL), Labelled(val))


def interval(draws, digits: int = 1) -> str:
    """The first draw is the figure itself, and the others give its 95% interval."""
    low, high = np.nanpercentile(draws[1:], [2.5, 97.5])
    return f"{draws[0]:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
