"""A detector's results as COCO's tools take them: a list of records, whose images and classes are in a dataset."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import Changes
from reground_core.datasets.classes import key_of
from reground_core.datasets.documents import load_json, without
from reground_core.datasets.folders import is_file, split_in, usual_image_folders
from reground_core.datasets.formats import coco
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.signatures import sniff
from reground_core.errors import InputError


def read(builder: Builder) -> None:
    records = load_json(builder.use(builder.path))
    file = builder.part.class_file or _dataset_file(builder, {key_of(record["image_id"]) for record in records})
    builder.part = replace(builder.part, class_file=file)
    document = load_json(builder.use(file)) | {"annotations": records}
    raws = coco.parse(document)
    builder.classes.declare(coco.classes(document, raws))
    builder.add_all(raws, places=usual_image_folders(file))
    builder.problems += coco.strays(document)


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    for part, entries in dataset.by_part():
        assert part.class_file
        records, document = load_json(part.path), load_json(part.class_file)
        raws = coco.parse(document | {"annotations": records})
        sizes = len(document["images"]), len(document["categories"])
        removed, added = coco.edit(document, raws, part, entries, changes)
        skipped = (raws[entry.place] for entry in entries if entry.name in changes.skipped)
        removed += [region.node for raw in skipped for region in raw.regions]
        yield part.path, json.dumps(without(records, removed) + [record | {"score": 1.0} for record in added])
        if sizes != (len(document["images"]), len(document["categories"])):
            yield part.class_file, json.dumps(document)


def _dataset_file(builder: Builder, image_ids: set[str]) -> Path:
    """The nearest COCO file that has all these images."""
    for top in (builder.folder, builder.folder.parent):
        files = sorted(file for pattern in ("*.json", "annotations/*.json") for file in top.glob(pattern))
        files = [file for file in files if is_file(file, builder.root) and sniff(file, builder.root) == "coco"]
        files = [file for file in files if image_ids <= _image_ids(load_json(file))]
        if len(files) > 1:
            files = [file for file in files if split_in(file.name) == builder.part.split] or files
        if len(files) > 1:
            names = " and ".join(file.name for file in files)
            raise InputError(f"the results in {builder.path} fit both {names}: keep only their own dataset beside them")
        if files:
            return files[0]
    raise InputError(
        f"{builder.path} is a list of COCO results, which names no image and no class: "
        "put it beside the COCO file that has all of its image ids"
    )


def _image_ids(document: Any) -> set[str]:
    return {key_of(image["id"]) for image in document["images"]}
