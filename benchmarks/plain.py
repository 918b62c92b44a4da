"""The first baseline: the VLM in a plain Transformers script, in float32, one region at a time. It verifies nothing.

    python -m benchmarks.plain DATA IMAGES

It prints JSON: the seconds without model loading, and for each image whether each region was named right.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.samples import validation
from reground_core.regions import resolve
from reground_core.settings import Settings

QUESTION = "What is this? Answer with its name alone, in one or two words."


def main(data: Path, images: int) -> None:
    settings = Settings.load()
    model = AutoModelForImageTextToText.from_pretrained(settings.model, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(settings.model, do_image_splitting=False)
    mapper = SentenceTransformer(settings.mapper_model, device="cpu")
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
    # It gets the classes in plain words, such as "sky" for sky-other-merged, as the product does.
    categories = next(validation(data, "coco-masks")).vocabulary.categories
    classes = mapper.encode([category.wordings[0] for category in categories])

    started, hits = time.perf_counter(), []
    for sample in validation(data, "coco-masks", images):
        hits.append([])
        for region, truth in zip(sample.regions, sample.truths, strict=True):
            shape = resolve(region, sample.photo.size_wh)
            crop = np.where(shape.mask()[..., None], sample.photo.pixels.crop(shape.box_xyxy), np.uint8(128))
            inputs = processor(text=prompt, images=[Image.fromarray(crop)], return_tensors="pt")
            tokens = model.generate(**inputs, max_new_tokens=6, do_sample=False)[0, inputs["input_ids"].shape[1] :]
            name = mapper.encode(processor.decode(tokens, skip_special_tokens=True).strip(" ."))
            hits[-1].append(int(mapper.similarity(name, classes).argmax()) == truth)
    print(json.dumps({"seconds": time.perf_counter() - started, "hits": hits}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
