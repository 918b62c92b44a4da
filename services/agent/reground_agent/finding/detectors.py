"""Transformers' detectors: those with a fixed list of classes, such as DETR, and those that read names."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from reground_agent.finding.boxes import areas, box_shape, distinct, overlaps, tiles, whole_in
from reground_core import limits
from reground_core.errors import ModelError
from reground_core.finding import Found
from reground_core.hardware import placement
from reground_core.hub import fetch_model, loading
from reground_core.settings import Settings
from reground_core.vocabulary import Category, Vocabulary, plain
from reground_core.vocabulary.classes import built_in

# The model types that read names, and how many characters of them fit one pass.
READERS = {"owlvit": 20_000, "owlv2": 20_000, "omdet-turbo": 20_000, "grounding-dino": 600, "mm-grounding-dino": 600}
ANYTHING = "object"
LOWEST_SCORE, LOWEST_CHANCE, SAME_BOX = 0.05, 0.04, 0.7
# A slope and a shift of the log-odds, for the model types whose scores were compared with the truth.
CALIBRATION = {"detr": (1.0, -2.3)}
# An image is also searched in tiles if it has two times these pixels a side, and objects under this share of a side.
TILE_SIDE, MOST_ACROSS, SMALL = 1000, 3, 0.03

Hit = tuple[np.ndarray, float, list[str]]
"""A box, its score, and the wordings of the classes that it may be."""


class Detector:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._name = settings, settings.finder_model
        self._folder, self.identity = fetch_model(self._name)
        try:
            self._config = json.loads((self._folder / "config.json").read_bytes())
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot load {self._name}: {error}") from None
        self._type = self._config.get("model_type")

    def known(self, vocabulary: Vocabulary) -> list[Category]:
        """The classes that it can look for."""
        return [one for one in vocabulary.categories if self._type in READERS or self._labels_of(one)]

    def detect(self, pixels: Image.Image, vocabulary: Vocabulary | None) -> list[Found]:
        hits = list(self._look(pixels, vocabulary))
        sure = np.reshape([box for box, score, _ in hits if score > 0.5], (-1, 4))
        across = min(max(pixels.size) // TILE_SIDE, MOST_ACROSS)
        if across > 1 and (not len(sure) or areas(sure).min() < (SMALL * max(pixels.size)) ** 2):
            for tile in tiles(pixels.size, across):
                for box, score, wordings in self._look(pixels.crop(tile), vocabulary):
                    moved = box + tile[:2] * 2
                    hits += [(moved, score, wordings)] if whole_in(moved[None], tile, pixels.size)[0] else []
        boxes, scores = np.reshape([hit[0] for hit in hits], (-1, 4)), np.array([hit[1] for hit in hits])
        found = []
        for best in distinct(boxes, scores, SAME_BOX, limits.REGIONS):
            same = np.flatnonzero(overlaps(boxes[[best]], boxes)[0] > SAME_BOX)
            rising = same[np.argsort(scores[same])]
            names = {wording: round(hits[place][1], 4) for place in rising for wording in hits[place][2]}
            shape = box_shape(boxes[best].tolist(), pixels.size)
            found.append(Found(shape=shape, score=self._probability(float(scores[best])), names=names))
        return [one for one in found if one.score >= LOWEST_CHANCE]

    def _probability(self, score: float) -> float:
        slope, shift = CALIBRATION.get(self._type, (1, 0))
        return float(1 / (1 + np.exp(-shift) * (1 / min(score, 1) - 1) ** slope))

    def _look(self, pixels: Image.Image, vocabulary: Vocabulary | None) -> Iterator[Hit]:
        if self._type not in READERS:
            meant: dict[int, list[str]] = {}
            for category in vocabulary.categories if vocabulary else ():
                for label in self._labels_of(category):
                    meant.setdefault(label, []).append(category.wordings[0])
            for box, score, label in self._run(pixels, None):
                if vocabulary is None or label in meant:
                    yield box, score, meant.get(label, [])
            return
        wordings = [*dict.fromkeys(one.wordings[0] for one in vocabulary.categories)] if vocabulary else [ANYTHING]
        passes = np.cumsum([len(wording) + 2 for wording in wordings]) // READERS[self._type]
        for number in np.unique(passes):
            asked = [wording for wording, own in zip(wordings, passes, strict=True) if own == number]
            for box, score, label in self._run(pixels, asked):
                # Grounding DINO answers with the words that fit, and the others with a place in the list.
                yield box, score, [asked[label]] if isinstance(label, int) else [label] if label in asked else []

    def _run(self, pixels: Image.Image, wordings: list[str] | None) -> Iterator[tuple[np.ndarray, float, Any]]:
        processor, model = self._loaded
        import torch

        kept = {"threshold": LOWEST_SCORE, "target_sizes": [pixels.size[::-1]]}
        text = {"text": [wordings], "truncation": True} if wordings else {}
        # The processors would shrink a strip to no pixels at all.
        stout = pixels.resize([max(side, max(pixels.size) // 20, 32) for side in pixels.size])
        with torch.inference_mode():
            outputs = model(**processor(images=stout, return_tensors="pt", **text).to(model.device))
        finish = "post_process_grounded_object_detection" if wordings else "post_process_object_detection"
        [result] = getattr(processor, finish)(outputs, **kept)
        labels = result["text_labels"] if "grounding-dino" in self._type else result["labels"].tolist()
        boxes = result["boxes"].cpu().numpy().clip(0, pixels.size * 2)
        hits = zip(boxes, result["scores"].tolist(), labels, strict=True)
        return (hit for hit, area in zip(hits, areas(boxes), strict=True) if area >= 1)

    def _labels_of(self, category: Category) -> set[int]:
        return {self._labels[wording] for wording in category.wordings if wording in self._labels}

    @cached_property
    def _labels(self) -> dict[str, int]:
        """Its own labels by their wordings. With COCO's "person" it can also look for a "woman"."""
        own = {plain(name): int(label) for label, name in self._config.get("id2label", {}).items() if name != "N/A"}
        shared = [one for one in built_in("coco-things").categories if plain(one.name) in own]
        return {wording: own[plain(one.name)] for one in shared for wording in one.wordings} | own

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        device, _ = placement(self._settings.device, None)
        with loading(self._name):
            import transformers

            reads, trust = self._type in READERS, self._settings.trust_remote_code
            processor = transformers.AutoProcessor if reads else transformers.AutoImageProcessor
            model = (
                transformers.AutoModelForZeroShotObjectDetection if reads else transformers.AutoModelForObjectDetection
            )
            # Half precision rounds a box's corners by several pixels.
            return (
                processor.from_pretrained(self._folder, trust_remote_code=trust),
                model.from_pretrained(self._folder, trust_remote_code=trust, dtype="float32").to(device).eval(),
            )
