"""What `benchmarks.finding` compares with: DETR as Transformers runs it, and SAM's grid with a classifier."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from reground.runs.geometry import overlaps
from reground_core.encoders.features import unit
from reground_core.hub import fetch_model, loading
from reground_core.images import Photo, load_photo
from reground_core.settings import Settings

Records = list[tuple[Sequence[float], int, float]]
"""Each a box, a category's id and a score."""
# SAM's own default is 32 points a side, which takes four times as long to decode.
GRID, CROPS_OF_A_CLASS, BACKGROUND = 16, 8, -1


def average_precision(document: dict[str, Any], found: dict[int, Records]) -> float:
    results = [
        {"image_id": image, "category_id": category, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for image, records in found.items()
        for (x1, y1, x2, y2), category, score in records
    ]
    if not results:
        return 0.0
    with redirect_stdout(io.StringIO()):
        truth = COCO()
        boxes = [{"iscrowd": 0, "area": 1} | item for item in document["annotations"]]
        truth.dataset = {"info": {}} | document | {"annotations": boxes}
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")  # type: ignore[arg-type]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[1])


def detr_alone(settings: Settings, document: dict[str, Any], folder: Path) -> dict[int, Records]:
    """All of its 100 boxes. Its labels are COCO's ids."""
    with loading(settings.finder_model):
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        weights, _ = fetch_model(settings.finder_model)
        processor = AutoImageProcessor.from_pretrained(weights)
        model = AutoModelForObjectDetection.from_pretrained(weights).requires_grad_(False)
    found = {}
    for image in document["images"]:
        pixels = load_photo(folder / image["file_name"]).pixels
        outputs = model(**processor(images=pixels, return_tensors="pt"))
        [result] = processor.post_process_object_detection(outputs, 0, [pixels.size[::-1]])
        found[image["id"]] = list(zip(*(result[key].tolist() for key in ("boxes", "labels", "scores")), strict=True))
    return found


class SamGrid:
    """SAM's automatic masks, each crop named by logistic regression on SigLIP 2's centred unit vectors.

    The background class is what SAM proposes in the first teaching photo and is no object.
    """

    def __init__(self, settings: Settings, examples: Path) -> None:
        from sklearn.linear_model import LogisticRegression

        with loading(settings.mask_model):
            from transformers import AutoImageProcessor, SiglipVisionModel, pipeline

            self._sam = pipeline("mask-generation", str(fetch_model(settings.mask_model)[0]), device="cpu")
            weights, _ = fetch_model(settings.contrastive_model)
            self._siglip = SiglipVisionModel.from_pretrained(weights).requires_grad_(False)
            self._processor = AutoImageProcessor.from_pretrained(weights)
        document, taken = json.loads(examples.read_bytes()), Counter[int]()
        crops, labels = [], []
        for image in document["images"]:
            photo = load_photo(examples.parent / image["file_name"])
            items = [item for item in document["annotations"] if item["image_id"] == image["id"]]
            boxes = [(x, y, x + w, y + h) for x, y, w, h in (item["bbox"] for item in items)]
            named = list(zip(boxes, (item["category_id"] for item in items), strict=True))
            if not crops:
                named += [(box, BACKGROUND) for box in self._boxes(photo) if overlaps(np.array(boxes), box).max() < 0.5]
            for box, label in named:
                taken[label] += 1
                if label == BACKGROUND or taken[label] <= CROPS_OF_A_CLASS:
                    crops.append(photo.pixels.crop(box))
                    labels.append(label)
        vectors = self._vectors(crops)
        self._mean = vectors.mean(0)
        self._classifier = LogisticRegression(alpha=0.01, class_weight="balanced").fit(
            unit(vectors - self._mean), labels
        )

    def __call__(self, photo: Photo) -> Records:
        if not (boxes := self._boxes(photo)):
            return []
        vectors = self._vectors([photo.pixels.crop(box) for box in boxes])
        chances = self._classifier.predict_proba(unit(vectors - self._mean))
        objects = self._classifier.classes_ != BACKGROUND
        labels = self._classifier.classes_[objects][chances[:, objects].argmax(1)]
        return list(zip(boxes, labels.tolist(), chances[:, objects].max(1).tolist(), strict=True))

    def _boxes(self, photo: Photo) -> list[Any]:
        boxes = []
        for mask in self._sam(photo.pixels, points_per_crop=GRID, points_per_batch=16)["masks"]:
            rows, columns = np.nonzero(np.asarray(mask))
            if len(rows) and min(np.ptp(rows), np.ptp(columns)) > 3:
                boxes.append((int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1))
        return boxes

    def _vectors(self, crops: Sequence[Any]) -> np.ndarray:
        batches = (self._processor(images=crops[at : at + 16], return_tensors="pt") for at in range(0, len(crops), 16))
        return unit(np.concatenate([self._siglip(**batch).pooler_output.numpy() for batch in batches]))
