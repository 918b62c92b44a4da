"""Flickr30k Entities: marked-up captions in Sentences/, boxes in Annotations/, and image ids in test.txt and so on."""

import re
from collections import defaultdict
from pathlib import Path

from reground_core.datasets.base import Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.documents import expecting, load_xml
from reground_core.datasets.folders import listing, nearby
from reground_core.datasets.formats import voc
from reground_core.datasets.geometry import corners
from reground_core.datasets.phrases.base import add, check_split, phrase
from reground_core.errors import InputError
from reground_core.files import read_text

MENTION = re.compile(r"\[/EN#(\d+)\S* ([^\]]+)\]")
NOT_VISUAL = "0"
IMAGE_FOLDERS = ("flickr30k-images", "flickr30k_images", "images")


def find(path: Path) -> list[Path]:
    tops = (path, path / "annotations")
    return [top for top in tops if (top / "Sentences").is_dir() and (top / "Annotations").is_dir()][:1]


def read(builder: Builder, split: str | None) -> None:
    top = builder.path
    lists = {name: file for name in ("train", "val", "test") if (file := nearby(top, f"{name}.txt", builder.root, 1))}
    check_split(split, lists, top)
    if lists:
        ids = read_text(builder.use(lists[split or next(iter(lists))])).split()
    else:
        ids = [file.stem for file in listing(top / "Sentences", ".txt", builder.root)]
    places = [folder / name for folder in (top, top.parent) for name in IMAGE_FOLDERS]
    builder.locate_images([f"{id}.jpg" for id in ids], places=places)
    for id in ids:
        try:
            _add_image(builder, Path(id).name)
        except InputError as error:
            builder.problems.append(Problem(str(error), f"{id}.jpg"))


def _add_image(builder: Builder, id: str) -> None:
    file = builder.use(builder.path / "Annotations" / f"{id}.xml")
    with expecting(builder.format, file):
        raw = voc.parse(load_xml(file))
    boxes = defaultdict(list)
    for region in raw.regions:
        if box := corners(region.box_xyxy):
            for chain in region.node.findall("name"):
                # The corners count from 1.
                boxes[(chain.text or "").strip()].append((box[0] - 1, box[1] - 1, box[2] - 1, box[3] - 1))
    mentions = MENTION.findall(read_text(builder.use(builder.path / "Sentences" / f"{id}.txt")))
    phrases = [
        phrase(number, text, boxes[chain], chain)
        for number, (chain, text) in enumerate(mentions, 1)
        if chain != NOT_VISUAL and chain in boxes
    ]
    add(builder, f"{id}.jpg", builder.images.find(f"{id}.jpg"), phrases, raw.declared_wh, id)
