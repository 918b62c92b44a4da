"""Pictures of results, and saving them without destroying anything."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from reground.results import RegionResult
from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.images import Photo, opened
from reground_core.marks import Mark, draw_marks
from reground_core.protocols import Location
from reground_core.regions import Region, resolve

LARGEST_SIDE = 1600
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
SOFTWARE = "Reground"
"""In a picture's EXIF, the sign that it may be replaced."""
PRESENT = 0.5


def check_destination(out: Path | None, inputs: Sequence[Path] = ()) -> None:
    """Refuse before any model time is spent."""
    if out is None:
        return
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"{out} must end in .png, .jpg or .webp")
    if not out.parent.is_dir():
        raise InputError(f"the folder {out.parent} does not exist")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input, and would be overwritten")
    if os.path.lexists(out) and not _is_ours(out):
        raise InputError(f"{out} exists, and Reground did not draw it: choose another name, or delete it")


def save(picture: Image.Image, out: Path) -> None:
    check_destination(out)
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Software] = SOFTWARE
    picture.save(file, FORMATS[out.suffix.lower()], exif=exif)
    write_atomically(out, file.getvalue())


def to_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with opened(path) as image:
            return image.getexif().get(ExifTags.Base.Software) == SOFTWARE
    except InputError:
        return False


def caption(result: RegionResult) -> str:
    """A name has a question mark unless it was verified, and a name that was rejected is not shown."""
    return {"verified": f"{result.label}", "unsure": f"{result.label}?"}.get(result.status, "no match")


def annotate(
    picture: Image.Image, size_wh: tuple[int, int], regions: Sequence[Region], results: Sequence[RegionResult]
) -> Image.Image:
    """Each region outlined and named. `picture` is the photo of `size_wh`, or a smaller copy."""
    marks = [
        Mark(text=caption(result), shape=resolve(region, size_wh))
        for region, result in zip(regions, results, strict=True)
        if result.status != "failed"
    ]
    return draw_marks(picture, marks, max(picture.size) / max(size_wh), alpha=0.25)


def heat_maps(photo: Photo, locations: Sequence[Location]) -> Image.Image:
    """One panel for each phrase, three to a row."""
    picture = shrunk(photo, LARGEST_SIDE // 2)
    columns = min(len(locations), 3)
    panels = Image.new("RGB", (picture.width * columns, picture.height * -(-len(locations) // columns)), "white")
    for index, found in enumerate(locations):
        is_there = found.present >= PRESENT
        panel = _heat_map(picture, found, max(picture.size) / max(photo.size_wh)) if is_there else picture.copy()
        text = f"{found.phrase}{'' if is_there else ': not found'} ({found.present:.0%} present)"
        ImageDraw.Draw(panel).text(
            (8, 6), text, "white", ImageFont.load_default(18), stroke_width=2, stroke_fill="black"
        )
        panels.paste(panel, (index % columns * picture.width, index // columns * picture.height))
    return panels


def _heat_map(picture: Image.Image, found: Location, scale: float) -> Image.Image:
    grid = Image.fromarray(np.array(found.heat_map, np.float32))
    heat = np.asarray(grid.resize(picture.size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    glow = np.concatenate([np.ones_like(heat), heat**2 * 0.9, heat * 0], -1) * 255
    panel = Image.fromarray((np.asarray(picture) * 0.7 * (1 - 0.7 * heat) + glow * 0.7 * heat).astype(np.uint8))
    draw, (x, y) = ImageDraw.Draw(panel), np.multiply(found.point_xy, scale)
    draw.rectangle(np.multiply(found.box_xyxy, scale).tolist(), outline="white", width=2)
    draw.circle((x, y), 6, "white", "black", 2)
    return panel


def shrunk(photo: Photo, side: int = LARGEST_SIDE) -> Image.Image:
    scale = min(side / max(photo.size_wh), 1)
    return photo.pixels.resize([max(round(length * scale), 1) for length in photo.size_wh], reducing_gap=3)
