"""The second baseline: SigLIP 2 in a plain Transformers script, in float32, a crop for each box, batched by image.

    python -m benchmarks.plain_siglip DATA IMAGES SAMPLE...

It prints a line of JSON for each sample: the seconds without loading the model or reading the class names, and for
each image whether each region was named right. It verifies nothing.
"""

import json
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModel, AutoProcessor

from benchmarks.samples import validation
from reground_core.regions import resolve
from reground_core.settings import Settings


@torch.inference_mode()
def main(data: Path, images: int, names: list[str]) -> None:
    source = Settings.load().contrastive_model
    model, processor = AutoModel.from_pretrained(source, dtype=torch.float32), AutoProcessor.from_pretrained(source)
    for name in names:
        # It gets the classes in plain words, such as "sky" for sky-other-merged, as the product does.
        categories = next(validation(data, name)).vocabulary.categories
        texts = [f"a photo of a {category.wordings[0]}." for category in categories]
        tokens = processor(text=texts, padding="max_length", max_length=64, return_tensors="pt")
        classes = torch.nn.functional.normalize(model.text_model(**tokens).pooler_output)

        started, hits, truths = time.perf_counter(), [], []
        for sample in validation(data, name, images):
            boxes = [resolve(region, sample.photo.size_wh).box_xyxy for region in sample.regions]
            crops = processor(images=[sample.photo.pixels.crop(box) for box in boxes], return_tensors="pt")
            answers = (model.vision_model(**crops).pooler_output @ classes.T).argmax(1).tolist()
            hits.append([answer == truth for answer, truth in zip(answers, sample.truths, strict=True)])
            truths += sample.truths
        print(json.dumps({"seconds": time.perf_counter() - started, "hits": hits, "truths": truths}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
