"""What the review page asks of the server."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from reground.runs import Run, Source
from reground.web.apps import review_app
from reground.web.closeups import OUTLINE, close_up, region_jpeg
from reground.web.review import Review
from reground.web.sheet import PLACES
from reground_core.errors import InputError
from reground_core.regions import Region, resolve
from tests import fakes
from tests.web import scenes


def connect(run, key=None):
    review = Review(run)
    return TestClient(review_app(review, key), base_url=f"http://127.0.0.1/web/runs/{review.key}")


def ids(client, **query):
    return [int(region["region_id"]) for region in client.get("regions", params=query).json()["regions"]]


def number(region_id):
    return region_id // 10 * PLACES + region_id % 10


def decide(client, region_id, action, **to):
    return client.post("decisions", json={"region": number(region_id), "decision": action and {"action": action, **to}})


def test_filters_and_pages(audit):
    client = connect(audit)
    assert ids(client, limit=4) == [31, 52, 0, 1]
    assert ids(client, answer="differs") == [31, 52]
    assert ids(client, category=scenes.CLASSES.index("<b>")) == [31]
    assert ids(client, answer="failed") == []
    decide(client, 52, "keep")
    decide(client, 0, "skip")
    assert (ids(client, show="decided"), ids(client, show="skipped")) == ([52], [0])
    assert ids(client, after=number(52), limit=2) == [1, 2]
    assert ids(client, before=number(3), limit=3) == [31, 1, 2]


def test_a_decision_sent_twice_is_taken_back_at_once(audit):
    client = connect(audit)
    assert [decide(client, 31, action).json()["decided"] for action in ("accept", "accept", None, None)] == [1, 1, 0, 0]


def test_a_label_run_starts_with_the_lowest_confidence_and_follows_a_resume(audit):
    settings = Run.open(audit).settings.model_copy(update={"kind": "label"})
    (audit / "run.json").write_text(settings.model_dump_json())
    run = Run.open(audit)
    late, good = run.result(7), run.result(0)
    late.regions[2].confidence = 0.1
    failed = good.model_copy(deep=True)
    for region in failed.regions:
        region.status, region.confidence = "failed", 0
    run.forget(7)
    run.forget(0)
    run.store(failed)
    client = connect(audit)
    assert not client.get("regions").json()["finished"]
    run.store(late)
    order = ids(client, limit=100)
    assert (order[0], order[-4:]) == (72, [0, 1, 2, 3])
    run.forget(0)
    run.store(good)
    assert (ids(client, answer="failed"), len(ids(client, limit=100))) == ([], scenes.REGIONS)


@pytest.mark.parametrize(
    ("region_id", "action", "to"),
    [
        (9, "accept", {}),
        (-10, "skip", {}),
        (10**30, "skip", {}),
        (0, "change", {}),
        (0, "change", {"category": 5}),
        (0, "change", {"label": "two\nlines"}),
    ],
)
def test_a_bad_decision_is_refused_and_not_stored(audit, region_id, action, to):
    assert decide(connect(audit), region_id, action, **to).status_code == 422
    assert not (audit / "reviews.jsonl").exists()


def test_only_the_page_needs_no_key(audit):
    client = connect(audit, "key")
    for path in ("", "regions", "pictures/0", "results", "http://127.0.0.1/web/about"):
        assert client.get(path).status_code == 401
    assert decide(client, 0, "accept").status_code == 401
    assert "default-src 'none'" in client.get("http://127.0.0.1/").headers["content-security-policy"]
    assert client.get("http://127.0.0.1/static/main.js").headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize("path", ["static/..%2Fpage.py", "static/%2E%2E", "web/runs/my%20audit", "web/runs/%2E"])
def test_no_request_names_a_path(audit, path):
    assert connect(audit).get(f"http://127.0.0.1/{path}").status_code == 404


def test_a_moved_dataset_is_found_and_a_changed_one_refused(audit, dataset, tmp_path):
    moved = shutil.copytree(dataset.parent, tmp_path / "moved") / dataset.name
    Image.new("RGB", (200, 80)).save(moved.with_name("0.png"))
    review = Review(audit, moved)
    assert str(moved) in review.about()["export"]
    assert Image.open(io.BytesIO(region_jpeg(review, number(10), whole=True))).size == (640, 256)
    with pytest.raises(InputError, match=r"0\.png has changed"):
        region_jpeg(review, 0, whole=False)
    moved.write_text(moved.read_text().replace("yellow", "gold"))
    with pytest.raises(InputError, match="have changed"):
        Review(audit, moved)


def test_a_photo_is_decoded_once_for_its_regions(audit, monkeypatch):
    review, reads, read = Review(audit), [], Source.read
    monkeypatch.setattr(Source, "read", lambda source, index: reads.append(index) or read(source, index))
    with ThreadPoolExecutor(4) as pool:
        pictures = list(pool.map(lambda place: region_jpeg(review, number(20 + place), False), range(4)))
    assert (len(set(pictures)), reads) == (4, [2])


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("size_wh", "region"),
    [
        ((200, 80), {"box_xyxy": [0, 0, 200, 80]}),
        ((3000, 2000), {"box_xyxy": [2999, 1999, 3000, 2000]}),
        ((3000, 2000), {"polygon": [0, 0, 3000, 2000, 2999, 2000]}),
        ((12, 3000), {"box_xyxy": [2, 100, 10, 2900]}),
        ((3000, 1), {"box_xyxy": [5, 0, 9, 1]}),
        ((1, 1), {"box_xyxy": [0, 0, 1, 1]}),
    ],
)
def test_any_region_gets_an_outline(size_wh, region, whole):
    picture = close_up(Image.new("RGB", size_wh), resolve(Region(**region), size_wh), whole)
    assert (np.asarray(picture) == OUTLINE).all(-1).any()


def test_the_region_keeps_its_colour_among_darker_surroundings():
    shape = resolve(Region(box_xyxy=fakes.BOXES["green"]), (200, 80))
    picture = close_up(fakes.stripes(), shape, whole=True)
    assert picture.getpixel((240, 128)) == fakes.COLOURS["green"]
    assert picture.getpixel((80, 128)) < fakes.COLOURS["red"]
