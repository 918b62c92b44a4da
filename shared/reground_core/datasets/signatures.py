"""Telling an annotation file's format from its bytes, without parsing what may be half a gigabyte of JSON."""

import mmap
import re
from pathlib import Path

from reground_core.datasets.folders import is_file

LINE = rb"(?m)^(\xef\xbb\xbf)?[ \t]*"
LIST = rb"\A(\xef\xbb\xbf)?\s*\["
NUMBER = rb"[-+.\deE]*\d\.?"

# For each suffix, the first format whose patterns all occur.
SIGNATURES: dict[str, list[tuple[str, list[bytes]]]] = {
    ".json": [
        ("coco-panoptic", [rb'"segments_info"\s*:']),
        ("label-studio", [LIST, rb'"data"\s*:\s*\{', rb'"(annotations|completions|predictions)"\s*:']),
        ("label-studio", [LIST, rb'"annotation_id"\s*:', rb'"original_width"\s*:']),
        ("coco", [rb'"images"\s*:', rb'"annotations"\s*:', rb'"categories"\s*:']),
        ("labelme", [rb'"shapes"\s*:\s*\[']),
        ("sam", [rb'"image"\s*:\s*\{', rb'"annotations"\s*:']),
        ("coco-results", [LIST, rb'"category_id"\s*:', rb'"image_id"\s*:']),
        ("sam", [LIST, rb'"segmentation"\s*:']),
    ],
    ".xml": [("cvat", [rb"<annotations[\s>]"]), ("voc", [rb"<annotation[\s>]"])],
    ".txt": [
        ("dota", [LINE + rb"(" + NUMBER + rb"[ \t]+){8}(?![-+.\d#]|nan\s|inf\s)\S"]),
        ("dota", [LINE + rb"(-?\d+\.?\d*[ \t]+){4}([1-9]\d+\.?\d*[ \t]+){2}(-?\d+\.?\d*[ \t]+){2}\S+[ \t]+[012]\s*$"]),
        ("yolo", [LINE + rb"\d+(\.0*)?([ \t]+" + NUMBER + rb"){4}"]),
    ],
    ".csv": [("sam-png", [rb"\A[^\n]*bbox_x0"])],
}


def sniff(file: Path, root: Path | None) -> str | None:
    signatures = SIGNATURES.get(file.suffix.lower())
    if not signatures or not is_file(file, root):
        return None
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return next((name for name, signs in signatures if all(re.search(sign, content) for sign in signs)), None)
    except OSError, ValueError:
        return None
