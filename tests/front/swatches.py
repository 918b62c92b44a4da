"""A folder for each class, in which a class is a colour under a name that no model knows."""

import numpy as np
from PIL import Image

from tests.fakes import COLOURS

CODES = ["alpha", "beta", "gamma", "delta"]


def write_swatches(folder, count=4):
    random = np.random.default_rng(0)
    for code, colour in zip(CODES, COLOURS.values(), strict=True):
        (folder / code).mkdir(parents=True)
        for number in range(count):
            pixels = np.add(colour, random.integers(-20, 20, (8, 8, 3))).astype(np.uint8)
            Image.fromarray(pixels).resize((50, 80)).save(folder / code / f"{number}.png")
    return folder
