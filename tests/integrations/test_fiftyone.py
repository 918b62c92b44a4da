"""The real FiftyOne: `pip install fiftyone`, with MongoDB's `mongod` on PATH."""

import socket
import subprocess

import numpy as np
import pytest

import reground
from tests.fakes import BOXES, COLOURS, stripes
from tests.integrations import guides

pytestmark = pytest.mark.external
WRONG = (2, "blue")


@pytest.fixture(scope="module")
def fo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mongo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["mongod", "--dbpath", folder, "--port", str(port), "--bind_ip", "127.0.0.1", "--nounixsocket"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as mongo, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIFTYONE_DATABASE_URI", f"mongodb://127.0.0.1:{port}")
        patch.setenv("FIFTYONE_DO_NOT_TRACK", "true")
        try:
            import fiftyone

            yield fiftyone
        finally:
            mongo.kill()


@pytest.fixture
def dataset(fo, fake_vlm, tmp_path, monkeypatch):
    """Stripes in two folders. One is said to be red and is blue. The proposals are masks in whole-image boxes."""
    monkeypatch.chdir(tmp_path)
    dataset = fo.Dataset("photos", overwrite=True)
    for number in range(6):
        (path := tmp_path / "ab"[number % 2] / f"{number // 2}.png").parent.mkdir(exist_ok=True)
        picture = stripes()
        picture.paste("white", (30 * number, 0, 30 * number + 12, 12))
        picture.save(path)
        truths, proposals = [], []
        for place, colour in enumerate(BOXES):
            name = "red" if (number, colour) == WRONG else colour
            truths.append(fo.Detection(label=name, bounding_box=[place / 4, 0, 0.25, 1], tags=["mine"], colour=colour))
            mask = np.broadcast_to(np.arange(100) // 25 == place, (40, 100)).copy()
            proposals.append(fo.Detection(bounding_box=[0, 0, 1, 1], mask=mask, confidence=0.25))
        fields = {"ground_truth": fo.Detections(detections=truths), "proposals": fo.Detections(detections=proposals)}
        dataset.add_sample(fo.Sample(filepath=str(path), **fields))
    return dataset


def test_the_guide(dataset):
    exec("\n".join(guides.blocks("fiftyone")), scope := {})
    first = scope["suspects"].first().ground_truth
    assert (first.label, first.reground_label, first["colour"], first.tags) == ("red", "blue", "blue", ["mine"])
    assert first.reground_doubt > 0.5 > scope["suspects"].skip(1).first().ground_truth.reground_doubt
    assert dataset.values("named.detections.label") == [list(COLOURS)] * 6
    assert sum(count for name, count in dataset.count_values("proposals.detections.label").items() if name) == 2
    assert dataset.distinct("proposals.detections.confidence") == [0.25] and not dataset.count_label_tags("proposals")
    assert scope["run"].summary["computed"] == 0


def test_labels_edited_there_teach_the_rest(fo, dataset):
    from reground.integrations.fiftyone import label

    codes = ["alpha", "beta", "gamma", "delta"]
    label(dataset, "proposals", "run", classes=codes)
    for sample in dataset.limit(3):
        for detection, code in zip(sample.proposals.detections, codes, strict=True):
            detection.label = code
        sample.save()
    label(dataset, "proposals", "run", classes=codes)
    assert dataset.values("proposals.detections.reground_label") == [codes] * 6
    assert dataset.values("proposals.detections.label") == [codes] * 3 + [[None] * 4] * 3
    assert dataset.count_values("proposals.detections.reground_decided") == {True: 12, False: 12}


def test_a_view_leaves_what_it_hides_and_a_missing_image_fails_alone(fo, dataset, tmp_path):
    from reground.integrations.fiftyone import audit

    (tmp_path / "a" / "0.png").unlink()
    run = audit(dataset.filter_labels("ground_truth", fo.ViewField("label") != "green"), "ground_truth", "run")
    answers = dataset.values("ground_truth.detections.reground_label")
    assert answers == [[None] * 4] + [["red", None, "blue", "yellow"]] * 5
    assert any("0.png" in problem for problem in run.problems())
    with pytest.raises(reground.RegroundError, match="not a field of detections"):
        audit(dataset, "filepath", "other")
