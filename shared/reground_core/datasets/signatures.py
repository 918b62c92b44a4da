"""Telling an annotation file's format from its bytes, without parsing what may be half a gigabyte of JSON."""

import mmap
import os
import re
from pathlib import Path

from reground_core.datasets.folders import allowed

# For each suffix, the first format whose patterns all occur.
SIGNATURES: dict[str, list[tuple[str | None, list[bytes]]]] = {
    ".json": [
        ("coco-panoptic", [rb'"segments_info"\s*:']),
        ("coco", [rb'"images"\s*:', rb'"annotations"\s*:', rb'"categories"\s*:']),
        ("labelme", [rb'"shapes"\s*:\s*\[']),
        ("sam", [rb'"image"\s*:\s*\{', rb'"annotations"\s*:']),
        (None, [rb'"category_id"\s*:', rb'"image_id"\s*:']),  # A detector's results, which name no image file.
        ("sam", [rb"\A(\xef\xbb\xbf)?\s*\[", rb'"segmentation"\s*:']),
    ],
    ".xml": [("cvat", [rb"<annotations[\s>]"]), ("voc", [rb"<annotation[\s>]"])],
    ".txt": [("yolo", [rb"(?m)^(\xef\xbb\xbf)?[ \t]*\d+(\.0*)?([ \t]+[-+.\deE]*\d){4}"])],
}


def sniff(file: Path, root: Path | None) -> str | None:
    signatures = SIGNATURES.get(file.suffix.lower())
    if not signatures or not allowed(file, root) or not os.path.isfile(file):
        return None
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return next((name for name, marks in signatures if all(re.search(mark, content) for mark in marks)), None)
    except (OSError, ValueError):
        return None
