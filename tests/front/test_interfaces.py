import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient

import reground
from reground.api.server import build_app
from reground_core.images import to_png
from reground_core.settings import Settings
from tests.fakes import BOXES, COLOURS, fake_stack, stripes

PNG = to_png(stripes())
BODY = {"image": base64.b64encode(PNG).decode(), "regions": [{"box_xyxy": BOXES["red"]}], "classes": list(COLOURS)}


@pytest.fixture
def http(tmp_path):
    app = build_app(Settings(runs_dir=tmp_path / "runs"), fake_stack(), ["orchestrator"])
    with TestClient(app, base_url="http://localhost") as client:
        yield client


@pytest.fixture(params=["Grounder", "Client"])
def interface(request, fake_vlm):
    with getattr(reground, request.param)() as interface:
        if request.param == "Client":
            interface._http = request.getfixturevalue("http")
        yield interface


def labels(response):
    assert response.status_code == 200, response.text
    return [region["label"] for region in response.json()["regions"]]


def test_python_takes_any_form_of_image_and_region(interface, tmp_path):
    (tmp_path / "photo.png").write_bytes(PNG)
    mask = np.zeros((80, 200), bool)
    mask[:, 150:] = True
    regions = [
        BOXES["red"],
        np.array(BOXES["green"]),
        {"box_xywh": np.array([100.0, 0, 50, 80])},
        mask,
        {"mask": mask},
        reground.Region(polygon=[0, 0, 40, 0, 40, 70]),
        [float("nan"), 0, 9, 9],
    ]
    for image in (tmp_path / "photo.png", str(tmp_path / "photo.png"), PNG, stripes(), np.asarray(stripes())):
        results = interface.ground(image, regions, list(COLOURS)).regions
        assert [result.label for result in results] == ["red", "green", "blue", "yellow", "yellow", "red", None]


def test_python_options_errors_and_locate(interface):
    [result] = interface.ground(PNG, np.array([BOXES["red"]]), "red,green", method="one-shot").regions
    assert (result.label, result.status) == ("red", "unsure")
    assert interface.locate(PNG, "[the] blue one").point_xy == (125, 40)
    assert [found.phrase for found in interface.locate(PNG, ["red", "green"])] == ["red", "green"]
    for call, cause in [
        (lambda: interface.ground(PNG, BOXES["red"]), "list of regions"),
        (lambda: interface.ground(PNG, [BOXES["red"]] * 1001), "limit of 1,000"),
        (lambda: interface.ground(PNG, [BOXES["red"]], colour="red"), "colour"),
        (lambda: interface.ground(PNG, [BOXES["red"]], feedback="oracle"), "true labels"),
        (lambda: interface.locate(PNG, " "), "phrase"),
    ]:
        with pytest.raises(reground.RegroundError, match=cause):
            call()


def test_a_grounder_works_from_threads_and_inside_an_event_loop(fake_vlm):
    grounder = reground.Grounder()

    async def notebook_cell(colour):
        return grounder.ground(PNG, [BOXES[colour]], list(COLOURS)).regions[0].label

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda colour: asyncio.run(notebook_cell(colour)), COLOURS)) == list(COLOURS)


def test_json_and_forms_agree(http):
    assert labels(http.post("/ground", json=BODY)) == ["red"]
    assert labels(http.post("/ground", content=json.dumps(BODY))) == ["red"]
    mask = stripes().point(lambda value: 255 * (value == 220)).getchannel("B")
    form = {"regions": json.dumps(BODY["regions"]), "classes": "red,green,blue", "rounds": "1"}
    assert labels(http.post("/ground", data=form, files={"image": PNG, "mask": to_png(mask)})) == ["red", "blue"]
    assert "multipart/form-data" in json.dumps(http.get("/openapi.json").json()["paths"]["/ground"])


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"image": "http://127.0.0.1:9/a.png"}, 422, "not fetched"),
        ({"image": "aGVsbG8="}, 422, "not an image"),
        ({"regions": [{"box": [0, 0, 9, 9]}]}, 422, "regions.0.box"),
        ({"regions": [{"box_xyxy": [0, 0, 9, 9]}] * 1001}, 413, "1,000"),
        ({"classes": [f"c{number}" for number in range(10_001)]}, 413, "10,000"),
        ({"classes": ["cat", "cat"]}, 422, "two classes are named 'cat'"),
        ({"classes": []}, 422, "empty"),
        ({"image": "A" * 50_000_004}, 413, "50 MB"),
    ],
)
def test_bad_requests_are_4xx_with_the_cause(http, change, status, cause):
    response = http.post("/ground", json=BODY | change)
    assert response.status_code == status and cause in response.json()["detail"]
