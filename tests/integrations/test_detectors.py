"""The real thing: `pip install supervision ultralytics`. Ultralytics is AGPL, and for tests only."""

import numpy as np
import pytest
import torch

import reground
from tests.fakes import BOXES, COLOURS, stripes
from tests.integrations import guides

pytestmark = pytest.mark.external
NAMES = dict(enumerate(COLOURS))
# The third is blue, and said to be red.
IDS = [0, 1, 0, 3]


@pytest.fixture(autouse=True)
def offline(fake_vlm, monkeypatch, tmp_path):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def results(kind):
    from ultralytics.engine.results import Results

    scores = [[place, 0.9, id] for place, id in enumerate(IDS, 7)]
    boxes = torch.tensor([box + score for box, score in zip(BOXES.values(), scores, strict=True)])
    # Masks come at the model's input size, with the photo in the middle of its padding.
    padded = torch.zeros(4, 192, 400)
    for mask, (x1, _, x2, _) in zip(padded, BOXES.values(), strict=True):
        mask[16:176, 2 * x1 : 2 * x2] = 1
    turned = torch.tensor([[25 + 50 * place, 40, 80, 50, np.pi / 2, *score] for place, score in enumerate(scores)])
    parts = {"boxes": {"boxes": boxes}, "masks": {"boxes": boxes, "masks": padded}, "obb": {"obb": turned}}[kind]
    return Results(np.asarray(stripes())[..., ::-1], "photo.png", NAMES, **parts)


@pytest.mark.parametrize("kind", ["boxes", "masks", "obb"])
def test_results_and_detections_go_in_and_detections_come_out(kind):
    import supervision as sv

    given = sv.Detections.from_ultralytics(results(kind))
    for source in (results(kind), given):
        back = reground.Grounder().ground(stripes(), source, NAMES).to_detections()
        assert list(back["class_name"]) == list(COLOURS) and list(back.class_id) == list(NAMES)
        assert list(back["doubt"] > 0.5) == [False, False, True, False]
        assert list(back.tracker_id) == [7, 8, 9, 10] and np.allclose(back.xyxy, given.xyxy)
        assert (back.mask is not None, "xyxyxyxy" in back.data) == (kind == "masks", kind == "obb")
        assert kind != "masks" or (back.mask == given.mask).mean() > 0.99
        assert sv.LabelAnnotator().annotate(stripes(), back).tobytes() != stripes().tobytes()


def test_the_parts_of_results():
    whole = results("masks")
    for part in (whole.boxes, whole.boxes.xyxy, whole.masks, whole.masks.xy, results("obb").obb):
        found = reground.Grounder().ground(stripes(), part, list(COLOURS)).regions
        assert [region.label for region in found] == list(COLOURS)
        assert np.allclose([region.box_xyxy for region in found], list(BOXES.values()), atol=1)


def test_a_failed_region_has_no_row_and_nothing_gives_nothing():
    import supervision as sv

    given = sv.Detections(np.array([[900, 0, 950, 9], BOXES["blue"]]), data={"frame": ["a", "b"]})
    back = reground.Grounder().ground(stripes(), given).to_detections()
    assert (list(back["region"]), list(back["frame"]), list(back["class_name"])) == ([1], ["b"], ["blue"])
    assert len(reground.Grounder().ground(stripes(), sv.Detections.empty(), NAMES).to_detections()) == 0


def test_the_guide():
    from ultralytics import YOLO

    torch.manual_seed(0)
    untrained = YOLO("yolo11n.yaml")
    untrained.model.names = {id: NAMES.get(id, f"class {id}") for id in range(80)}
    # Its coarsest cells are made sure that they see the first class.
    untrained.model.model[-1].cv3[-1][-1].bias.data[0] = 5
    untrained.save("best.pt")
    stripes().save("photo.jpg")
    exec("\n".join(guides.blocks("supervision-and-ultralytics")), scope := {})
    assert 0 < len(scope["kept"]) < len(scope["checked"]) == len(scope["result"].regions) == len(scope["finer"])
    assert set(scope["kept"]["class_name"]) == {"red"}
