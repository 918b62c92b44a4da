"""RefCOCO, RefCOCO+, RefCOCOg and ReferIt as lichengunc/refer lays them out: instances.json and refs(SOURCE).p."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any, NoReturn

from reground_core.datasets.base import Annotation, Problem
from reground_core.datasets.builder import Builder, key_of
from reground_core.datasets.documents import load_json
from reground_core.datasets.formats import coco
from reground_core.datasets.geometry import corners
from reground_core.datasets.phrases.base import add, check_split, phrase
from reground_core.errors import InputError

IMAGE_FOLDERS = ("images/mscoco/images/train2014", "images/saiapr_tc-12", "images/train2014", "train2014", "images")


class DataUnpickler(pickle.Unpickler):
    """Admits no class and no function, so a pickle can run nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain data is read")


def find(path: Path) -> list[Path]:
    return [path] if path.match("refs*.p") else sorted(path.glob("refs*.p"))


def read(builder: Builder, split: str | None) -> None:
    references = _unpickle(builder.use(builder.path))
    check_split(split, {reference["split"] for reference in references}, builder.path)
    raws = coco.parse(load_json(builder.use(builder.folder / "instances.json")))
    boxes = {(key_of(raw.id), key_of(region.id)): corners(region.box_xyxy) for raw in raws for region in raw.regions}
    phrases: dict[str, list[Annotation]] = defaultdict(list)
    for reference in references:
        image, entity = key_of(reference["image_id"]), key_of(reference["ann_id"])
        if split not in (None, reference["split"]):
            continue
        if not (box := boxes.get((image, entity))):
            builder.problems.append(Problem(f"instances.json has no box {entity} in the image {image}"))
            continue
        for sentence in reference["sentences"]:
            id = sentence.get("sent_id", len(phrases[image]) + 1)
            phrases[image].append(phrase(id, sentence["sent"], [box], entity))
    raws = [raw for raw in raws if key_of(raw.id) in phrases]
    places = [top / name for top in (builder.folder, builder.folder.parent) for name in IMAGE_FOLDERS]
    builder.locate_images([raw.name for raw in raws], places=places)
    for raw in raws:
        add(
            builder,
            raw.name,
            builder.images.find(raw.name),
            phrases[key_of(raw.id)],
            raw.declared_wh,
            raw.id,
        )


def _unpickle(file: Path) -> Any:
    try:
        with file.open("rb") as stream:
            # The files were written by Python 2, whose strings are bytes.
            return DataUnpickler(stream, encoding="utf-8", errors="replace").load()
    except (pickle.UnpicklingError, EOFError, OSError, MemoryError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
