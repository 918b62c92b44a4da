"""Exports in the tools that they are for. Run with `-m external` where supervision and ultralytics are installed."""

import os
import subprocess
import sys

import numpy as np
import pytest
import yaml

from reground_core.datasets import NewLabel, open_dataset, write_dataset
from tests.datasets.samples import EVERY_WRITER, SCENES, make
from tests.datasets.test_editing import keys, ring, with_masks

pytestmark = pytest.mark.external

TRAIN = """
import sys, ultralytics.data.utils
from ultralytics import YOLO
ultralytics.data.utils.check_font = lambda *_: None  # It would download one.
model = YOLO(sys.argv[2])
small = dict(epochs=1, imgsz=64, batch=2, workers=0, device="cpu")
model.train(data=sys.argv[1], amp=False, plots=False, pretrained=False, **small)
print("learnt", sum(len(image["cls"]) for image in model.trainer.train_loader.dataset.labels), *model.names.values())
"""


def in_supervision(top, format, split, masks=False):
    import supervision as sv

    if format == "coco":
        file = top / f"annotations/instances_{split}.json"
        return sv.DetectionDataset.from_coco(str(top / "images" / split), str(file), force_masks=masks)
    images = yaml.safe_load((top / "data.yaml").read_text())[split]
    folders = (str(top / images), str(top / images.replace("images", "labels")))
    return sv.DetectionDataset.from_yolo(*folders, str(top / "data.yaml"), force_masks=masks)


def seen(dataset):
    return [
        [(dataset.classes[id], tuple(box)) for id, box in zip(found.class_id, found.xyxy.round().tolist(), strict=True)]
        for _, found in sorted(dataset.annotations.items())
    ]


def two_splits(format, top):
    make(format, top / "train")
    make(format, top / "valid")
    return open_dataset(top)


@pytest.mark.parametrize("target", ["coco", "yolo"])
@pytest.mark.parametrize("format", EVERY_WRITER)
def test_supervision_reads_every_export(tmp_path, format, target):
    import supervision as sv

    dataset, out = two_splits(format, tmp_path / "set"), tmp_path / "out"
    write_dataset(dataset, {keys(dataset)[-1]: NewLabel("fox", 0.9)}, out, format=target)
    if format == target == "coco":
        result = sv.DetectionDataset.from_coco(str(out / "valid/images"), str(out / "valid/annotations/instances.json"))
    else:
        result = in_supervision(out, target, "val")
    assert seen(result) == [SCENES["a.jpg"], [("fox", (0, 0, 20, 10))]]


def test_supervision_reads_voc_as_voc(tmp_path):
    import supervision as sv

    write_dataset(
        open_dataset(make("voc", tmp_path / "set")), {("b.jpg", 1): NewLabel("fox", 0.9)}, out := tmp_path / "out"
    )
    result = sv.DetectionDataset.from_pascal_voc(str(out / "images"), str(out))
    assert [[name for name, _ in image] for image in seen(result)] == [["cat", "dog"], ["fox"]]


@pytest.mark.parametrize("target", ["coco", "yolo"])
def test_supervision_gets_the_masks(tmp_path, target):
    write_dataset(with_masks(tmp_path / "set"), {}, tmp_path / "tasks", format="label-studio")
    write_dataset(open_dataset(tmp_path / "tasks"), {}, tmp_path / "out", format=target)
    mask = np.asarray(min(in_supervision(tmp_path / "out", target, "train", masks=True).annotations.items())[1].mask[0])
    assert (mask & ring()).sum() / (mask | ring()).sum() > (0.8 if target == "yolo" else 0.999)


@pytest.mark.parametrize("model", ["yolo11n.yaml", "yolo11n-seg.yaml"])
def test_ultralytics_trains_on_an_export_that_has_moved(tmp_path, model):
    dataset = with_masks(tmp_path / "set") if "seg" in model else two_splits("yolo", tmp_path / "set")
    write_dataset(dataset, {keys(dataset)[0]: NewLabel("fox", 0.9)}, tmp_path / "out", format="yolo")
    settings = (tmp_path / "out").rename(tmp_path / "moved") / "data.yaml"
    (elsewhere := tmp_path / "elsewhere").mkdir()
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(elsewhere)}
    command = [sys.executable, "-c", TRAIN, settings, model]
    done = subprocess.run(command, cwd=elsewhere, env=os.environ | offline, capture_output=True, text=True)
    assert "learnt 3 cat dog bird fox" in done.stdout and "corrupt image" not in done.stdout, done.stderr
