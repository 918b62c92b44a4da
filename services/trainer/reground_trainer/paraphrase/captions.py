"""Captions from a COCO captions file, Visual Genome's region descriptions, or JSON lines."""

import json
from pathlib import Path

from reground_core.datasets.builder import Builder
from reground_core.datasets.documents import expecting, load_json
from reground_core.errors import InputError
from reground_core.files import read_text
from reground_trainer.paraphrase.report import Report

LONGEST_CAPTION = 500


def read_captions(path: Path, images: Path | None, report: Report) -> list[tuple[Path, str]]:
    """Each image with each of its distinct captions."""
    with expecting("COCO captions, Visual Genome regions or JSONL", path):
        listed = [(name, " ".join(text.split())) for name, text in _entries(path)]
        builder = Builder("captions", path, images, None)
        names = list(dict.fromkeys(name for name, _ in listed))
        builder.locate_images(names)
        files = {name: builder.images.find(name) for name in names}
    captions: dict[tuple[Path, str], None] = {}
    for name, text in listed:
        if (file := files[name]) is None:
            report.drop("captions", "image not found", name)
        elif not 0 < len(text) <= LONGEST_CAPTION:
            report.drop("captions", f"empty, or over {LONGEST_CAPTION} characters", name)
        elif (file, text) in captions:
            report.drop("captions", "repeated", text)
        else:
            captions[file, text] = None
    if not captions:
        raise InputError(f"{path} has no caption whose image is in {builder.images.path}")
    report.kept["captions"] = len(captions)
    return list(captions)


def _entries(path: Path) -> list[tuple[str, str]]:
    if path.suffix.lower() == ".jsonl":
        lines = enumerate(read_text(path).split("\n"), 1)
        return [_line(text, f"line {number} of {path}") for number, text in lines if text.strip()]
    document = load_json(path)
    if isinstance(document, list):
        return [(f"{item['image_id']}.jpg", item["phrase"]) for image in document for item in image["regions"]]
    names = {str(image["id"]): image["file_name"] for image in document["images"]}
    listed = ((str(item["image_id"]), item["caption"]) for item in document["annotations"])
    return [(names.get(id, f"image {id}"), caption) for id, caption in listed]


def _line(text: str, place: str) -> tuple[str, str]:
    try:
        record = json.loads(text)
        return record["image"], record["caption"]
    except ValueError, KeyError, TypeError, RecursionError:
        raise InputError(f'{place} is not a JSON object with "image" and "caption"') from None
