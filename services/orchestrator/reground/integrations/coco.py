"""Another tool's regions as a COCO file, which runs and examples can read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_core.regions import Region

_START = '{"info": {"description": "Written by Reground"}'


@dataclass(frozen=True)
class Labelled:
    id: int | str
    region: Region
    """`box_xywh`, and RLE if it has a mask."""
    label: str | None


@dataclass(frozen=True)
class Picture:
    name: str
    size_wh: tuple[int, int]
    regions: Sequence[Labelled]


def write_coco(path: Path, pictures: Sequence[Picture]) -> None:
    """An unchanged file is not touched, so that nothing reads it again."""
    names = sorted({item.label for picture in pictures for item in picture.regions if item.label})
    ids = {name: id for id, name in enumerate(names, 1)}
    document = {
        "images": [
            {"id": id, "file_name": picture.name, "width": picture.size_wh[0], "height": picture.size_wh[1]}
            for id, picture in enumerate(pictures, 1)
        ],
        "categories": [{"id": id, "name": name} for name, id in ids.items()],
        "annotations": [
            {"id": item.id, "image_id": id, **_geometry(item.region)}
            | ({"category_id": ids[item.label]} if item.label else {})
            for id, picture in enumerate(pictures, 1)
            for item in picture.regions
        ],
    }
    content = f"{_START}, {json.dumps(document)[1:]}".encode()
    before = path.read_bytes() if path.exists() else _START.encode()
    if not before.startswith(_START.encode()):
        raise InputError(f"{path} exists, and Reground did not write it: choose another folder")
    if content != before:
        write_atomically(path, content)


def _geometry(region: Region) -> dict[str, Any]:
    return {"bbox": region.box_xywh} | ({"segmentation": region.rle.model_dump(mode="json")} if region.rle else {})
