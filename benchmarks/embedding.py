"""Region vectors against a plain SigLIP 2 script: float32, a crop for each box, batched by image.

    python -m benchmarks.embedding IMAGES DATASET...

Each image goes to every contender in turn, so that a busy machine slows them alike. Loading is not timed. All name
regions with the same name vectors, of one caption.
"""

import asyncio
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.samples import rate, samples
from reground_core.encoders.protocol import CONTRASTIVE, EmbedRequest, TextsRequest
from reground_core.encoders.service import Encoders
from reground_core.hardware import placement
from reground_core.hub import fetch_model, loading
from reground_core.images import Photo
from reground_core.regions import Shape, resolve
from reground_core.settings import Settings

SCRIPT = "script"


class Script:
    def __init__(self, settings: Settings) -> None:
        self._device, dtype = placement(settings.device, "float32")
        with loading(settings.contrastive_model):
            from transformers import AutoImageProcessor, SiglipVisionModel

            folder, _ = fetch_model(settings.contrastive_model)
            self._model = SiglipVisionModel.from_pretrained(folder, dtype=dtype).to(self._device).requires_grad_(False)
            self._processor = AutoImageProcessor.from_pretrained(folder)

    async def __call__(self, photo: Photo, shapes: list[Shape]) -> np.ndarray:
        inputs = self._processor(images=[photo.pixels.crop(shape.box_xyxy) for shape in shapes], return_tensors="pt")
        return self._model(**inputs.to(self._device)).pooler_output.cpu().numpy()


async def main(images: int, datasets: list[Path]) -> None:
    settings = Settings.load()
    encoders = Encoders(settings)

    async def contrastive(photo: Photo, shapes: list[Shape]) -> np.ndarray:
        return (await encoders.embed(EmbedRequest(photo=photo, shapes=shapes, features=[CONTRASTIVE])))[CONTRASTIVE]

    async def everything(photo: Photo, shapes: list[Shape]) -> np.ndarray:
        return (await encoders.embed(EmbedRequest(photo=photo, shapes=shapes)))[CONTRASTIVE]

    contenders = {SCRIPT: Script(settings), "contrastive": contrastive, "all features": everything}
    first = next(samples(datasets[0]))
    for contender in contenders.values():
        await contender(first.photo, [resolve(first.regions[0], first.photo.size_wh)])

    print("| Contender | Regions a second | Ratio | Ratio in CPU time | Right, percent |\n|---|---|---|---|---|")
    wall, cpu, hits = defaultdict(float), defaultdict(float), defaultdict(list)
    for sample in (sample for dataset in datasets for sample in samples(dataset, images)):
        captions = [f"a photo of a {category.wordings[0]}." for category in sample.vocabulary.categories]
        names = await encoders.embed_texts(TextsRequest(texts=captions))
        shapes = [resolve(region, sample.photo.size_wh) for region in sample.regions]
        for name, contender in contenders.items():
            started = time.perf_counter(), time.process_time()
            vectors = await contender(sample.photo, shapes)
            wall[name] += time.perf_counter() - started[0]
            cpu[name] += time.process_time() - started[1]
            hits[name].append((vectors.astype(np.float32) @ names.T).argmax(1) == sample.truths)
    regions = sum(map(len, hits[SCRIPT]))
    for name in contenders:
        ratios = f"{wall[SCRIPT] / wall[name]:.2f} | {cpu[SCRIPT] / cpu[name]:.2f}"
        print(f"| {name} | {regions / wall[name]:.1f} | {ratios} | {rate(hits[name])} |")
    print(f"\n{regions} regions of {len(hits[SCRIPT])} images")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), [*map(Path, sys.argv[2:])]))
