"""Drawn shapes with two names each, and a tiny BLIP that knows nothing yet."""

import json
import random

import torch
import transformers as tf
from PIL import Image, ImageDraw

NAMES = {"square": "box", "ring": "circle", "cross": "plus", "bar": "dash"}
CELL, CELLS = 8, 4


def draw(number):
    """Two shapes of random colours in random cells, and the box of each."""
    chance = random.Random(number)
    picture, boxes = Image.new("RGB", (CELL * CELLS,) * 2), {}
    pen = ImageDraw.Draw(picture)
    for name, cell in zip(chance.sample(list(NAMES), 2), chance.sample(range(CELLS**2), 2), strict=True):
        y, x = (CELL * part for part in divmod(cell, CELLS))
        colour = tuple(chance.randint(150, 255) for _ in "rgb")
        if name == "square":
            pen.rectangle((x + 1, y + 1, x + 6, y + 6), colour)
        elif name == "ring":
            pen.ellipse((x, y, x + 7, y + 7), outline=colour)
        else:
            pen.rectangle((x, y + 3, x + 7, y + 4), colour)
        if name == "cross":
            pen.rectangle((x + 3, y, x + 4, y + 7), colour)
        boxes[name] = (x, y, x + CELL, y + CELL)
    return picture, boxes


def write(folder, numbers):
    """The images, with pairs.jsonl, which has no boxes, and phrases.jsonl, which has."""
    folder.mkdir(exist_ok=True)
    pairs, phrases = [], []
    for number in numbers:
        picture, boxes = draw(number)
        picture.save(folder / f"{number}.png")
        captions = {
            "caption": " and ".join(boxes),
            "caption_paraphrases": [" and ".join(NAMES[name] for name in boxes)],
        }
        for name, box in boxes.items():
            pairs.append({"image": f"{number}.png", "phrase": name, "paraphrases": [NAMES[name]], **captions})
            phrases.append({"image": f"{number}.png", "phrase": name, "boxes_xyxy": [box]})
    for name, lines in (("pairs", pairs), ("phrases", phrases)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder / "pairs.jsonl"


def save_blip(folder, model_class=tf.BlipForImageTextRetrieval):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "and", *NAMES, *NAMES.values()]
    side = CELL * CELLS
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 1, "initializer_range": 0.1}
    config = tf.BlipConfig(
        text_config={"vocab_size": len(words), "num_hidden_layers": 2, "encoder_hidden_size": 32, **sizes},
        vision_config={"image_size": side, "patch_size": CELL, "num_hidden_layers": 1, **sizes},
        image_text_hidden_size=16,
        initializer_range=0.1,
    )
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    tokenizer = tf.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    images = tf.BlipImageProcessor(size={"height": side, "width": side}, image_mean=[0] * 3, image_std=[1] * 3)
    tf.BlipProcessor(images, tokenizer).save_pretrained(folder)
    return str(folder)
