"""Examples for one photo, through each interface. Their classes have names that say nothing of the colours."""

import base64

import pytest
from fastapi.testclient import TestClient

import reground
from reground.api.server import build_app
from reground_core.images import to_png
from reground_core.settings import Settings
from tests.fake_mapper import FakeMapper
from tests.fakes import BOXES, fake_stack, stripes
from tests.front.swatches import CODES, write_swatches

BODY = {"image": base64.b64encode(to_png(stripes())).decode(), "regions": [{"box_xyxy": box} for box in BOXES.values()]}


@pytest.fixture
def mapper():
    return FakeMapper()


@pytest.fixture
def http(tmp_path, mapper):
    write_swatches(tmp_path / "data" / "swatches")
    settings = Settings(runs_dir=tmp_path / "runs", data_dir=tmp_path / "data", cache_dir=tmp_path / "cache")
    with TestClient(
        build_app(settings, fake_stack(mapper=mapper), ["orchestrator"]), base_url="http://localhost"
    ) as http:
        yield http


def labels(result):
    return [region.label for region in result.regions]


def test_a_grounder_learns_names_and_audits_by_examples(fake_vlm, tmp_path, caplog):
    swatches, grounder = write_swatches(tmp_path / "swatches"), reground.Grounder()
    (swatches / CODES[0] / "broken.png").write_bytes(to_png(stripes())[:-200])
    assert labels(grounder.ground(stripes(), BOXES.values(), examples=swatches)) == CODES
    said = [{"box_xyxy": box, "label": CODES[0]} for box in BOXES.values()]
    audited = grounder.ground(stripes(), [*said, [900, 0, 950, 9]], CODES[::-1], [swatches])
    assert [region.doubt > 0.5 for region in audited.regions[:4]] == [False, True, True, True]
    assert audited.regions[4].status == "failed" and caplog.text.count("broken.png") == 1


def test_a_server_finds_examples_in_its_data_folder_and_keeps_them(http, mapper):
    client = reground.Client()
    client._http = http
    assert labels(client.ground(stripes(), BOXES.values(), examples="swatches")) == CODES
    before = mapper.embedded
    answer = http.post("/ground", json=BODY | {"examples": ["swatches"]}).json()
    assert [region["label"] for region in answer["regions"]] == CODES
    assert mapper.embedded - before <= 2 * len(BOXES)


def test_a_server_reads_no_examples_from_elsewhere(http, tmp_path):
    private = write_swatches(tmp_path / "runs" / "private")
    for change in ({"examples": ["../runs/private"]}, {"examples": [str(private)]}, {"kept_examples": "private"}):
        assert http.post("/ground", json=BODY | change).status_code == 422
    app = build_app(Settings(runs_dir=tmp_path / "runs"), fake_stack(), ["orchestrator"])
    with TestClient(app, base_url="http://localhost") as bare:
        assert "REGROUND_DATA_DIR" in bare.post("/ground", json=BODY | {"examples": [str(private)]}).text


def test_a_grounder_runs_datasets_and_a_reviewed_run_teaches(fake_vlm, tmp_path):
    swatches, grounder = write_swatches(tmp_path / "swatches"), reground.Grounder()
    assert grounder.audit(str(swatches), tmp_path / "audit").summary["kind"] == "audit"
    assert grounder.evaluate(swatches, str(tmp_path / "evaluate"), limit=2).summary["regions"] == 2
    run = grounder.label(swatches, out=tmp_path / "label", classes=dict(enumerate(CODES)))
    for line in run.to_review(100):
        run.decide(line["image"], line["region_id"], line["given"])
    assert isinstance(run, reground.Run)
    assert labels(grounder.ground(stripes(), BOXES.values(), examples=run)) == CODES
    with pytest.raises(reground.RegroundError, match="colour"):
        grounder.label(swatches, tmp_path / "other", colour="red")
