"""Pictures of results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from reground.results import Grounding
from reground_core.errors import InputError
from reground_core.images import Photo
from reground_core.marks import Mark, draw_marks
from reground_core.protocols import Location
from reground_core.regions import Region, resolve

LARGEST_SIDE = 1600


def check_destination(out: Path | None, inputs: Sequence[Path]) -> None:
    """Refuse before any model time is spent."""
    if out is None:
        return
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"{out} must end in .png, .jpg or .webp")
    if not out.parent.is_dir():
        raise InputError(f"the folder {out.parent} does not exist")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input, and would be overwritten")


def annotate(photo: Photo, regions: Sequence[Region], grounding: Grounding) -> Image.Image:
    """Each region outlined and named, with a question mark unless it was verified."""
    marks = [
        Mark(text=f"{result.label}{'' if result.status == 'verified' else '?'}", shape=resolve(region, photo.size_wh))
        for region, result in zip(regions, grounding.regions, strict=True)
        if result.status != "failed"
    ]
    picture, scale = _shrunk(photo, LARGEST_SIDE)
    return draw_marks(picture, marks, scale, alpha=0.25)


def heat_maps(photo: Photo, locations: Sequence[Location]) -> Image.Image:
    """One panel for each phrase, three to a row."""
    picture, scale = _shrunk(photo, LARGEST_SIDE // 2)
    columns = min(len(locations), 3)
    sheet = Image.new("RGB", (picture.width * columns, picture.height * -(-len(locations) // columns)), "white")
    for index, found in enumerate(locations):
        grid = Image.fromarray(np.array(found.heat_map, np.float32))
        heat = np.asarray(grid.resize(picture.size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
        glow = np.concatenate([np.ones_like(heat), heat**2 * 0.9, heat * 0], -1) * 255
        panel = Image.fromarray((np.asarray(picture) * 0.7 * (1 - 0.7 * heat) + glow * 0.7 * heat).astype(np.uint8))
        draw, (x, y) = ImageDraw.Draw(panel), np.multiply(found.point_xy, scale)
        draw.rectangle(np.multiply(found.box_xyxy, scale).tolist(), outline="white", width=2)
        draw.circle((x, y), 6, "white", "black", 2)
        caption = f"{found.phrase} ({found.present:.0%} present)"
        draw.text((8, 6), caption, "white", ImageFont.load_default(18), stroke_width=2, stroke_fill="black")
        sheet.paste(panel, (index % columns * picture.width, index // columns * picture.height))
    return sheet


def _shrunk(photo: Photo, side: int) -> tuple[Image.Image, float]:
    scale = min(side / max(photo.size_wh), 1)
    size_wh = [max(round(length * scale), 1) for length in photo.size_wh]
    return photo.pixels.resize(size_wh, reducing_gap=3), scale
