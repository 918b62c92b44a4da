"""What Segment Anything's mask script writes by default: for each image, a folder of PNGs with metadata.csv."""

import csv
import io
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from reground_core.datasets.base import Dataset
from reground_core.datasets.builder import Builder
from reground_core.datasets.changes import CONFIDENCE, Changes
from reground_core.datasets.documents import without
from reground_core.datasets.folders import confine, is_file
from reground_core.datasets.geometry import xywh_to_xyxy
from reground_core.datasets.layout import Rewritten
from reground_core.datasets.plain import size_of
from reground_core.datasets.raw import RawImage, RawRegion
from reground_core.errors import InputError
from reground_core.files import read_text
from reground_core.images import opened, read_header, to_png
from reground_core.regions import Shape

TABLE = "metadata.csv"
BOX = ("bbox_x0", "bbox_y0", "bbox_w", "bbox_h")


def read(builder: Builder) -> None:
    def stem(file: Path) -> str:
        return builder.relative(file).rpartition("/")[0] or file.parent.name

    builder.add_files(builder.listing(TABLE), partial(_parse, root=builder.root), stem)
    for entry in builder.entries:
        assert entry.file
        for mask in (entry.file.with_name(f"{item.id}.png") for item in entry.annotations):
            if is_file(mask, builder.root):
                builder.use(mask)
    builder.report_unlabelled()


def write(dataset: Dataset, changes: Changes) -> Rewritten:
    known = set(dataset.files)
    for entry, file in dataset.labelled():
        for item in entry.annotations:
            if entry.name in changes.skipped or (entry.name, item.id) in changes.removed:
                yield file.with_name(f"{item.id}.png"), None
        if changes.touches(entry):
            regions = _parse(file, None).regions
            for row, change in changes.relabel(entry, regions):
                change.apply(row, "label", change.name)
            rows, drawn = [region.node for region in regions], changes.reshape(entry, regions)
            for id, new in enumerate(changes.additions(entry), max((region.id for region in regions), default=-1) + 1):
                rows.append({"id": id, "label": changes.name_of(new), CONFIDENCE: new.confidence})
                drawn.append((rows[-1], new))
            for row, new in drawn:
                inside = new.bitmap(size_of(entry))
                x1, y1, x2, y2 = Shape.from_mask(inside).box_xyxy
                row.update(zip(BOX, (x1, y1, x2 - x1 - 1, y2 - y1 - 1), strict=True), area=inside.sum())
                mask = file.with_name(f"{int(row['id'])}.png")
                yield mask if mask in known else dataset.place(mask), to_png(Image.fromarray(inside).convert("L"))
            table = csv.DictWriter(text := io.StringIO(), list({column: None for row in rows for column in row}))
            table.writeheader()
            table.writerows(without(rows, changes.remove(entry, regions)))
            yield file, text.getvalue()


def _parse(file: Path, root: Path | None) -> RawImage:
    try:
        rows = list(csv.DictReader(io.StringIO(read_text(file).strip())))
    except csv.Error as error:
        raise InputError(f"{file} does not parse: {error}") from None
    raw = RawImage([])
    regions = []
    for row in rows:
        id, box = int(row["id"]), xywh_to_xyxy([row[column] for column in BOX])
        mask = file.with_name(f"{id}.png")
        # SAM's boxes end on their last pixel.
        region = RawRegion(row, row.get("label"), box and (*box[:2], box[2] + 1, box[3] + 1), id=id)
        region.area = row.get("area")
        try:
            raw.mask_wh = raw.mask_wh or read_header(confine(mask, root)).stored_wh
            region.mask = partial(_load, mask, root)
        except InputError:
            pass
        if not region.mask or not is_file(mask, root):
            region.mask, region.error = None, f"{mask.name} is missing or damaged; its box is used"
        regions.append(region)
    raw.regions = regions
    return raw


def _load(file: Path, root: Path | None) -> np.ndarray:
    with opened(confine(file, root)) as image:
        return np.asarray(image.convert("L"))
