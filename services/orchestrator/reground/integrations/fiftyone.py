"""Label or audit a field of FiftyOne detections. The answers become attributes that its app sorts by."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fiftyone as fo
from fiftyone.core.collections import SampleCollection

from reground.grounder import Grounder, PathLike
from reground.integrations.coco import Labelled, Picture, write_coco
from reground.runs import Run
from reground_core.errors import InputError
from reground_core.images import read_header
from reground_core.regions import Region

ACCEPT, KEEP = "reground:accept", "reground:keep"
"""Tags by which a person says that Reground's label is right, or that the detection's own is."""
ANSWERS = {"label": fo.StringField, "status": fo.StringField, "confidence": fo.FloatField, "doubt": fo.FloatField}
ATTRIBUTES = ANSWERS | {"order": fo.IntField, "decided": fo.BooleanField, "seen": fo.StringField}
ORDERED = 100
# An image that cannot be read still goes into the run, which names it among its problems.
UNKNOWN_WH = (1000, 1000)


def label(
    samples: SampleCollection, field: str, out: PathLike, grounder: Grounder | None = None, **options: Any
) -> Run:
    """Name each detection of a dataset or a view. `options` are those of `Grounder.label`."""
    return _run("label", samples, field, Path(out).expanduser(), grounder or Grounder(), options)


def audit(
    samples: SampleCollection, field: str, out: PathLike, grounder: Grounder | None = None, **options: Any
) -> Run:
    """Say how likely each detection's label is to be wrong. `options` are those of `Grounder.audit`."""
    return _run("audit", samples, field, Path(out).expanduser(), grounder or Grounder(), options)


def _run(kind: str, samples: Any, field: str, out: Path, grounder: Grounder, options: dict[str, Any]) -> Run:
    if samples.media_type != "image" or getattr(samples.get_field(field), "document_type", None) is not fo.Detections:
        raise InputError(f"{field!r} is not a field of detections on images")
    pictures, decided, root = _read(samples, field)
    out.mkdir(parents=True, exist_ok=True)
    write_coco(out / "fiftyone.json", pictures)
    run = getattr(grounder, kind)(out / "fiftyone.json", out / "run", images=root, **options)
    for line in list(run.lines()):
        if name := decided.get(line["region_id"]):
            run.decide(line["image"], line["region_id"], name)
    _write(samples, field, run, decided)
    return run


def _read(samples: Any, field: str) -> tuple[list[Picture], dict[str, str], str]:
    """The pictures, the names that people have decided on since the last call, and the pictures' common folder."""
    regions: dict[str, list[Labelled]] = defaultdict(list)
    sizes, decided = {}, {}
    for sample in samples.select_fields(field):
        path = os.path.realpath(sample.filepath)
        for detection in sample[field].detections if sample[field] else ():
            if path not in sizes:
                sizes[path] = _size(path)
            if name := _decision(detection):
                decided[detection.id] = name
            regions[path].append(Labelled(detection.id, _region(detection, sizes[path]), name or detection.label))
    if not regions:
        raise InputError(f"the samples have no detections in {field!r}")
    root = os.path.commonpath([os.path.dirname(path) for path in regions])
    pictures = [Picture(Path(path).relative_to(root).as_posix(), sizes[path], own) for path, own in regions.items()]
    return pictures, decided, root


def _size(path: str) -> tuple[int, int]:
    try:
        return read_header(Path(path)).upright_wh
    except InputError:
        return UNKNOWN_WH


def _decision(detection: Any) -> str | None:
    seen = detection.get_attribute_value("reground_seen", None)
    if KEEP in detection.tags or (seen is not None and seen != (detection.label or "")):
        return detection.label
    return detection.get_attribute_value("reground_label", None) if ACCEPT in detection.tags else None


def _region(detection: Any, size_wh: tuple[int, int]) -> Region:
    box_xywh = [share * length for share, length in zip(detection.bounding_box or (), size_wh * 2, strict=False)]
    if not detection.has_mask or len(box_xywh) != 4:
        return Region(box_xywh=box_xywh)
    return Region(box_xywh=box_xywh, rle=Region.from_mask(detection.to_segmentation(frame_size=size_wh).mask).rle)


def _values(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    order = {line["region_id"]: place for place, line in enumerate(run.to_review(ORDERED), 1)}
    for line in run.lines():
        id, decision = line["region_id"], (line.get("review") or {}).get("label")
        values = {name: line[name] for name in ANSWERS} | {"order": order.get(id), "decided": decision is not None}
        if decision is not None:
            doubt = None if line["doubt"] is None else float(decision != line["given"])
            values |= {"label": decision, "status": "verified", "confidence": 1.0, "doubt": doubt}
        yield id, values | {"seen": decision or line["given"] or "", "differs": decision not in (None, line["given"])}


def _write(samples: Any, field: str, run: Run, decided: dict[str, str]) -> None:
    """Attribute by attribute, so that what a view hides, and what else a detection holds, stays as it is."""
    dataset = samples if isinstance(samples, fo.Dataset) else fo.load_dataset(samples.dataset_name)
    values = dict(_values(run))
    for name, kind in ATTRIBUTES.items():
        dataset.add_sample_field(path := f"{field}.detections.reground_{name}", kind)
        dataset.set_label_values(path, {id: own[name] for id, own in values.items()})
    if labels := {id: own["label"] for id, own in values.items() if id in decided or own["differs"]}:
        dataset.set_label_values(f"{field}.detections.label", labels)
    if decided:
        dataset.select_labels(ids=list(decided), fields=field).untag_labels([ACCEPT, KEEP], field)
