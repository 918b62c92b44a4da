"""Write a large finished run with the store's own classes and synthetic vectors. No model is needed.

python benchmarks/large_run.py FOLDER [--kind label] [--regions 100000] [--classes 100] [--decisions 0]
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from reground.calibration import Setup
from reground.evidence import Evidence
from reground.results import Alternative
from reground.runs import Run, RunSpec
from reground.runs.contents import CONTENTS, read_contents
from reground.runs.folder import SETTINGS
from reground.runs.index import GUESSES, Index
from reground.runs.records import ImageResult, RegionRecord
from reground.runs.reviews import Choice
from reground.runs.settings import DatasetPlace, RunSettings
from reground.runs.snapshot import NAMES, LazySource, Snapshot, evidence_store
from reground.runs.source import Address, Source
from reground.runs.spec import Kind
from reground.runs.work import Stage, results_folder
from reground_core.encoders.likeness import likeness
from reground_core.encoders.protocol import CONTRASTIVE
from reground_core.methods import PRESETS
from reground_core.protocols import Identity

WIDTHS = {CONTRASTIVE: 768, "appearance": 384}
SMALL_WH, LARGE_WH, LARGE_PHOTOS = (320, 240), (6000, 4000), 10
REGIONS_AN_IMAGE = 50
SWAPPED = 0.1
# A region's vector is its class's centre plus so much noise. A name's is the centre plus NAME_NOISE.
NOISE, NAME_NOISE, LOGIT_SCALE = 2.5, 2.5, 100


def write_dataset(folder: Path, kind: Kind, regions: int, classes: int, crowded: int) -> Path:
    """A COCO file. The first photos have 24 megapixels, and the very first has `crowded` regions.

    An annotation's true class is its id modulo `classes`. An audit's labels are that class, with a tenth swapped.
    """
    random = np.random.default_rng(0)
    image_of = np.maximum((np.arange(regions) - crowded) // REGIONS_AN_IMAGE + bool(crowded), 0)
    sizes_wh = [LARGE_WH if crowded and image < LARGE_PHOTOS else SMALL_WH for image in range(image_of[-1] + 1)]
    folder.mkdir(parents=True)
    for image, size_wh in enumerate(sizes_wh):
        colours = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8))
        colours.resize(size_wh, Image.Resampling.BILINEAR).save(folder / f"{image}.jpg")
    shares_xywh = np.hstack([random.uniform(0, 0.9, (regions, 2)), random.uniform(0.03, 0.1, (regions, 2))])
    boxes_xywh = (shares_xywh * np.tile(sizes_wh, 2)[image_of]).round(1).tolist()
    given = np.where(random.random(regions) < SWAPPED, random.integers(0, classes, regions), np.arange(regions))
    document = {
        "images": [{"id": id, "file_name": f"{id}.jpg", "width": w, "height": h} for id, (w, h) in enumerate(sizes_wh)],
        "categories": [{"id": id, "name": f"class {id}"} for id in range(classes)],
        "annotations": [
            {"id": id, "image_id": image, "bbox": box} | ({"category_id": label} if kind == "audit" else {})
            for id, (image, box, label) in enumerate(
                zip(image_of.tolist(), boxes_xywh, (given % classes).tolist(), strict=True)
            )
        ],
    }
    (folder / "instances.json").write_text(json.dumps(document))
    return folder / "instances.json"


def write_run(
    folder: Path,
    kind: Kind = "label",
    regions: int = 100_000,
    classes: int = 100,
    crowded: int = 5000,
    decisions: int = 0,
) -> Path:
    """The dataset goes to `folder/data` and the run, which is returned, to `folder/run`. Decisions are all right."""
    dataset, out = write_dataset(folder / "data", kind, regions, classes, min(crowded, regions)), folder / "run"
    source = Source.open(Address.of(RunSpec(kind=kind, dataset=str(dataset))))
    contents = read_contents(source)
    settings = RunSettings(
        kind=kind,
        dataset=DatasetPlace(path=source.address.path, images=None, format=contents.format),
        selection=source.address.selection,
        vocabulary=contents.classes,
        setup=Setup(agent=Identity(model="synthetic"), verifier=None, method=PRESETS["ranked"]),
        features={name: f"synthetic {name}" for name in WIDTHS},
        threshold=0.8,
    )
    settings.questions = settings.name_questions()
    results_folder(out, settings.questions).mkdir(parents=True)
    (out / SETTINGS).write_text(settings.model_dump_json())
    (out / CONTENTS).write_text(contents.model_dump_json())
    empty = Snapshot(out, settings, contents, Index(out, settings.questions), LazySource(source.address, source))
    _write_results(empty, classes)
    run = Run(out, snapshot=replace(empty, index=empty.index.updated()))
    if decisions:
        rows = np.random.default_rng(1).choice(regions, decisions, replace=False).tolist()
        run.state.reviews.decide([Choice(row, "change", int(contents.ids[row]) % classes) for row in rows], "earlier")
    return out


def _write_results(snapshot: Snapshot, classes: int) -> None:
    random, folder, settings, contents = np.random.default_rng(0), snapshot.folder, snapshot.settings, snapshot.contents

    def near(centres: np.ndarray, noise: float) -> np.ndarray:
        vectors = centres + noise * random.standard_normal(centres.shape, np.float32) / centres.shape[1] ** 0.5
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    centres = {name: near(np.zeros((classes, width)), 1) for name, width in WIDTHS.items()}
    names = (near(centres[CONTRASTIVE], NAME_NOISE) * LOGIT_SCALE).astype(np.float32)
    np.save(results_folder(folder, settings.questions) / NAMES, names)
    stage = Stage(number=1, first=1, questions=settings.questions, tasks=len(contents.images), total=len(contents))
    stage.begin(folder, [])
    for image, file in enumerate(contents.images):
        rows, photo = contents.rows(image), snapshot.photo(image)
        truths = [int(contents.ids[row]) % classes for row in rows]
        vectors = {name: near(own[truths], NOISE).astype(np.float16) for name, own in centres.items()}
        evidence = {
            contents.keys[row]: Evidence({}, {settings.features[name]: own[place] for name, own in vectors.items()})
            for place, row in enumerate(rows)
        }
        evidence_store(folder, settings).add(file.picture, evidence)
        odds = np.exp(vectors[CONTRASTIVE] @ names.T / 2)
        beliefs = odds / odds.sum(1, keepdims=True)
        records = [_record(snapshot, row, own) for row, own in zip(rows, beliefs, strict=True)]
        result = ImageResult(image=file.name, size_wh=photo.size_wh, likeness=likeness(photo), regions=records)
        stage.store(folder, image, len(rows), result)


def _record(snapshot: Snapshot, row: int, beliefs: np.ndarray) -> RegionRecord:
    contents, given = snapshot.contents, int(snapshot.given[row])
    best, *others = (
        Alternative(label=f"class {place}", category=place, confidence=beliefs[place])
        for place in np.argsort(-beliefs)[:GUESSES].tolist()
    )
    audited = {"given": contents.given_name(row), "given_category": given, "doubt": 1 - beliefs[given]}
    return RegionRecord(
        **dict(best),
        **(audited if snapshot.settings.kind == "audit" else {}),
        alternatives=others,
        status="unsure",
        asked=False,
        region_id=contents.ids[row],
        area=contents.areas[row],
        key=contents.keys[row],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in {"kind": "label", "regions": 100_000, "classes": 100, "crowded": 5000, "decisions": 0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    print(write_run(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
