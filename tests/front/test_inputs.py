"""Other libraries' objects, played by objects with their attributes. tests/integrations has the real ones."""

import io
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import reground
from tests.fakes import BOXES, COLOURS, stripes

XYXY = np.array(list(BOXES.values()), np.float32)
CORNERS = XYXY[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 4, 2)
MASKS = np.arange(4)[:, None, None] == np.broadcast_to(np.arange(200) // 50, (80, 200))
NAMES = dict(enumerate(COLOURS))
# The third is blue, and said to be red.
IDS = np.array([0, 1, 0, 3])


def detections(**fields):
    return SimpleNamespace(**{"xyxy": XYXY, "mask": None, "class_id": None, "data": {}} | fields)


def results(**parts):
    boxes = SimpleNamespace(xyxy=torch.tensor(XYXY), cls=torch.tensor(IDS).float(), orig_shape=(80, 200))
    return SimpleNamespace(
        **{"boxes": boxes, "masks": None, "names": NAMES, "orig_shape": (80, 200), "orig_img": 0} | parts
    )


@pytest.fixture
def ground(fake_vlm):
    with reground.Grounder() as grounder:
        yield grounder.ground


@pytest.mark.parametrize(
    "regions",
    [
        torch.tensor(XYXY, requires_grad=True),
        torch.tensor(XYXY).bfloat16(),
        [list(box) for box in torch.tensor(XYXY)],
        torch.tensor(MASKS)[:, None],
        np.where(MASKS, 0.9, 0.01),
        np.where(MASKS, 7.0, -7.0),
        list(CORNERS),
        CORNERS.tolist(),
        list(CORNERS[:, :, None].astype(np.int32)),
        [{"segmentation": mask, "area": 4000, "bbox": [0, 0, 1, 1]} for mask in MASKS],
        {"boxes": torch.tensor(XYXY), "labels": torch.tensor(IDS), "scores": torch.ones(4)},
        detections(),
        detections(xyxy=np.tile([0, 0, 200, 80], (4, 1)), mask=MASKS, class_id=IDS),
        detections(xyxy=np.tile([0, 0, 200, 80], (4, 1)), data={"xyxyxyxy": CORNERS}),
        results().boxes,
        SimpleNamespace(data=torch.zeros(4, 32, 64), xy=list(CORNERS), orig_shape=(80, 200)),
    ],
)
def test_each_form_gives_the_same_regions(ground, regions):
    found = ground(stripes(), regions, list(COLOURS)).regions
    assert [(region.label, list(region.box_xyxy), region.doubt) for region in found] == [
        (*item, None) for item in BOXES.items()
    ]


def test_an_image_may_be_a_tensor(ground):
    pixels = torch.tensor(np.asarray(stripes())).permute(2, 0, 1)
    for image in (pixels, pixels[None] / 255):
        assert [region.label for region in ground(image, XYXY, list(COLOURS)).regions] == list(COLOURS)


@pytest.mark.parametrize(
    ("regions", "classes"),
    [
        (results(), None),
        ([results()], list(COLOURS)),
        (results().boxes, NAMES),
        (detections(class_id=IDS), NAMES),
        (detections(data={"class_name": np.array(["Red", "green", "red", "yellow"])}), list(COLOURS)),
        ([{"box_xyxy": box, "label": NAMES[id]} for box, id in zip(XYXY, IDS, strict=True)], list(COLOURS)),
    ],
)
def test_regions_that_bring_their_labels_are_audited(ground, regions, classes):
    found = ground(stripes(), regions, classes).regions
    assert [region.label for region in found] == list(COLOURS)
    assert [region.doubt > 0.5 for region in found] == [False, False, True, False]


def test_a_label_that_is_no_class_is_not_audited(ground):
    [found] = ground(stripes(), {"box_xyxy": BOXES["red"], "label": "stripe"}, list(COLOURS)).regions
    assert (found.label, found.doubt) == ("red", None) and "'stripe' was not audited" in found.note


@pytest.mark.parametrize(
    ("regions", "cause"),
    [
        ([results(), results()], "2 images"),
        (results(orig_shape=(200, 80)), "are for 80x200 pixels"),
        (results(boxes=None), "no boxes and no masks"),
        (torch.tensor([0, 0, 9, 9]), "list of regions"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_list_of_regions_is_refused(ground, regions, cause):
    with pytest.raises(reground.RegroundError, match=cause):
        ground(stripes(), regions)


def test_a_result_draws_itself_and_is_still_plain_data(ground):
    result = ground(stripes().resize((4000, 1600)), XYXY * 20, list(COLOURS))
    assert Image.open(io.BytesIO(result._repr_jpeg_())).size == result.draw().size == (1024, 410)
    assert (np.asarray(result.draw()).max(2) == 0).any(), "the names are on black tags"
    assert result == reground.Grounding.model_validate_json(result.model_dump_json())
    assert len(pickle.dumps(result)) < 100_000
