"""What the review page asks of the server."""

import asyncio
import io
import os
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from benchmarks.large_run import write_run
from reground.runs import Run
from reground.runs.source import Source
from reground.web.apps import review_app
from reground.web.closeups import OUTLINE, close_up, region_jpeg
from reground.web.dealing import HOLD_SECONDS
from reground.web.messages import PictureRequest
from reground.web.review import Review
from reground_core.regions import Region, resolve
from tests import fakes
from tests.runs.scenes import DATASET, coco, editing, finished, striped
from tests.runs.test_finding import labelled


class Browser:
    """A page of the review in `folder`, with a server of its own."""

    def __init__(self, folder="run", author="ann", key=None, dataset=None):
        self.review, self.author, self.viewer = Review(Path(folder), dataset), author, uuid.uuid4().hex
        self.client = TestClient(review_app(self.review, key), f"http://127.0.0.1/web/runs/{self.review.key}")

    def page(self, **query):
        self.review.follow()
        reply = self.client.post("regions", json={"viewer": self.viewer, "author": self.author, **query})
        return reply.raise_for_status().json()

    def cards(self, **query):
        return {int(card["region_id"]): card for card in self.page(**query)["dealt"]}

    def send(self, *decisions, undo=()):
        return self.client.post("decisions", json={"author": self.author, "decisions": decisions, "undo": undo})


def decision(card, name=None, action="change", **more):
    return {"id": uuid.uuid4().hex, "seen": card["seen"], "action": action, "category": name and {"name": name}, **more}


def decided(folder="run"):
    return {line["region_id"]: line["review"]["label"] for line in Run.open(folder).lines() if "review" in line}


def run(kind="audit", **options):
    return asyncio.run(finished("run", DATASET, kind, **options))


@pytest.fixture
def audited(tmp_path, monkeypatch):
    """Twelve regions, of which 11 is green and labelled red."""
    monkeypatch.chdir(tmp_path)
    coco(changes={11: {"category_id": 1}})
    run()


def test_filters(audited):
    ann = Browser()
    cards = ann.cards()
    assert (next(iter(cards)), len(cards)) == (11, 12)
    assert [cards[11][side]["name"] for side in ("given", "suggested")] == ["red", "green"]
    assert list(ann.cards(answer="differs")) == [11]
    assert sorted(ann.cards(category={"name": "red"})) == [0, 10, 11, 20]
    assert ann.cards(answer="failed") == ann.cards(category={"name": "no such class"}) == {}
    ann.send(decision(cards[2], "blue"), decision(cards[0], action="skip"), decision(cards[3], action="remove"))
    assert (list(ann.cards(show="decided")), list(ann.cards(show="skipped"))) == ([3, 2], [0])
    assert len(ann.cards(show="all")) == 12
    page = ann.page(kept=[cards[2]["id"]], passed=[cards[11]["id"]], count=5)
    assert (page["decided"], page["skipped"], len(page["dealt"]), page["more"]) == (2, 1, 5, 3)
    assert page["kept"][cards[2]["id"]]["decision"]["author"] == "ann"


def test_regions_are_dealt_out_until_their_holder_leaves_or_falls_silent(audited):
    ann, bob = Browser(), Browser(author="bob")
    hers = ann.cards(count=8)
    page = bob.page()
    assert (len(page["dealt"]), page["with_others"], page["others"]) == (4, 8, ["ann"])
    assert not hers.keys() & bob.cards().keys()
    ann.page(kept=[card["id"] for card in hers.values()], count=0, active=False)
    assert len(bob.cards()) == 12
    bob.client.delete(f"viewers/{bob.viewer}")
    assert len(ann.cards()) == 12
    os.utime(f"run/.reviewers/{ann.viewer}.json", (0, time.time() - HOLD_SECONDS - 1))
    assert len(bob.cards()) == 12


def test_a_late_decision_meets_the_newer_one_and_holds_back_no_other(audited):
    ann, bob = Browser(), Browser(author="bob")
    cards = ann.cards()
    ann.send(hers := decision(cards[11], "green"), decision(cards[1], "green"))
    late = decision(cards[11], "blue")
    outcome = bob.send(late, decision(cards[1], "green"), decision(cards[2], "blue")).json()
    assert [(id, met["author"], met["id"]) for id, met in outcome["conflicts"].items()] == [
        (late["id"], "ann", hers["id"])
    ]
    bob.send(decision(cards[11], action="skip"))
    bob.send(undo=[hers["id"], late["id"]])
    assert decided() == {1: "green", 2: "blue", 11: "green"}
    bob.send(late | {"based_on": hers["id"]})
    assert decided()[11] == "blue"
    bob.send(undo=[late["id"]])
    assert decided()[11] == "green"


def test_an_act_that_is_sent_again_does_nothing_more(audited):
    ann = Browser()
    card = ann.cards()[11]
    first = decision(card, "green")
    second = decision(card, "blue", based_on=first["id"])
    for sent in (first, first, second, first):
        ann.send(sent)
    for _ in range(2):
        ann.send(undo=[second["id"]])
    ann.send(second)
    assert (decided(), len(Path("run/reviews.jsonl").read_text().splitlines())) == ({11: "green"}, 3)


@pytest.mark.parametrize("restarted", [False, True])
def test_a_held_decision_reaches_its_region_or_none_in_a_changed_dataset(audited, restarted):
    ann = Browser()
    cards = ann.cards()
    with editing() as document:
        document["annotations"] = [item for item in reversed(document["annotations"]) if item["id"] != 1]
        document["categories"].reverse()
        for item in document["annotations"]:
            item["bbox"][0] += item["id"] == 12
            item["id"] = 100 - item["id"]
    striped(2).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("data/images/2.png")
    if restarted:
        run()
        ann = Browser()
    sent = {id: decision(cards[id], "blue") for id in (0, 1, 12, 20)}
    stranded = ann.send(*sent.values()).json()["stranded"]
    assert decided() == {100: "blue", 88: "blue"}
    assert stranded == ([sent[1]["id"], sent[20]["id"]] if restarted else [])
    page = ann.page(kept=[cards[1]["id"]])
    assert page["kept"] == {cards[1]["id"]: None}
    assert [line.partition(":")[0] for line in page["problems"]] == ["0.png, region 1", "2.png, region 20"]
    assert ann.client.get(f"pictures/{cards[1]['id']}").status_code == 422


def test_the_page_follows_a_run_that_is_run_again(audited):
    ann = Browser()
    version = ann.page()["version"]
    coco(images=4, names=[*fakes.COLOURS, "purple"])
    assert ann.page()["unanswered"] > 0
    run()
    page, about = ann.page(), ann.client.get("").json()
    assert (len(page["dealt"]), page["unanswered"], about["classes"][-1]["name"]) == (16, 0, "purple")
    assert version != page["version"] == about["version"]


def test_a_new_class_is_offered_while_it_is_in_use(audited):
    ann = Browser()
    ann.send(made := decision(ann.cards()[0], "teapot"))
    assert Browser(author="bob").page()["own_classes"] == ["teapot"]
    ann.send(undo=[made["id"]])
    assert ann.page()["own_classes"] == []


def test_an_unreadable_line_is_listed_and_a_resaved_log_is_read(audited):
    ann = Browser()
    cards = ann.cards()
    ann.send(decision(cards[0], "red"), decision(cards[1], "green"))
    first, second = Path("run/reviews.jsonl").read_text().splitlines()
    Path("run/reviews.jsonl").write_text(f"{first}\r\nnot a decision\r\n{second}", "utf-8-sig")
    page = Browser().page()
    assert (page["decided"], page["problems"]) == (2, ["line 2 of reviews.jsonl is not a decision, and is left out"])


def test_review_opens_without_its_dataset_and_finds_it_moved(audited):
    shutil.move("data", "moved")
    ann = Browser()
    card = ann.cards()[11]
    assert "--dataset" in ann.page()["trouble"]
    assert ann.client.get(f"pictures/{card['id']}").status_code == 422
    assert ann.send(decision(card, "green")).json() == {"conflicts": {}, "stranded": []}
    ann = Browser(dataset=Path("moved/annotations.json"))
    assert (ann.page()["trouble"], ann.page()["decided"]) == (None, 1)
    picture = ann.client.get(f"pictures/{card['id']}", params={"whole": True})
    assert Image.open(io.BytesIO(picture.content)).size == (640, 256)


def test_found_regions_and_bad_boxes_are_flagged_until_they_are_settled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labelled(5)
    with editing() as document:
        by_id = {item["id"]: item for item in document["annotations"]}
        document["annotations"].remove(by_id[12])
        document["annotations"].append(by_id[20] | {"id": 99})
        by_id[31]["bbox"] = [60, 20, 30, 16]
    run(missing=True)
    ann, bob = Browser(), Browser(author="bob")
    assert ann.page()["flagged"] == {"found": 1, "loose": 1, "duplicate": 1}
    [found], [loose], [twice] = (ann.page(answer=flag)["dealt"] for flag in ("found", "loose", "duplicate"))
    assert (found["image"], loose["better"], twice["repeats"]["region_id"]) == ("1.png", [60, 20, 90, 60], "20")
    for card, query in ((found, {}), (loose, {"other": loose["better"]}), (loose, {"moved": loose["better"]})):
        assert ann.client.get(f"pictures/{card['id']}", params=query).status_code == 200

    ann.send(decision(found, "blue"), moved := decision(loose, action="move", to_xyxy=loose["better"]))
    [met] = bob.send(decision(loose, action="move", to_xyxy=[0, 0, 9, 9])).json()["conflicts"].values()
    assert met["id"] == moved["id"]
    # The other of the two is removed, and so this one must stay.
    ann.review.run.remove("2.png", 20)
    assert ann.page()["flagged"] == {"found": 0, "loose": 0, "duplicate": 0}
    photo = ann.client.get("boxes", params={"image": "3.png"}).json()
    assert (photo["previous"], photo["next"], photo["boxes"][1]["box_xyxy"]) == ("2.png", "4.png", loose["better"])


def test_sheets_teach_and_the_offered_order_ends_in_a_proof(tmp_path):
    ann = Browser(write_run(tmp_path, regions=600, classes=4, crowded=0))

    def answer(cards):
        ann.send(*(decision(card, f"class {int(card['region_id']) % 4}") for card in cards)).raise_for_status()

    sheet = ann.page(sheet=True, count=10)
    assert [card["suggested"] for card in sheet["dealt"]] == [sheet["dealt"][0]["suggested"]] * 10
    answer(sheet["dealt"])
    assert {card["suggested"]["name"] for card in ann.cards(sheet=True, category={"name": "class 2"}).values()} == {
        "class 2"
    }
    while (page := ann.page())["proof"]["state"] != "proved":
        assert page["dealt"]
        answer(page["dealt"])
    assert page["proof"]["exportable"] == ann.review.run.state.answers.proved().sum() > 0


@pytest.mark.parametrize(
    "wrong", [{"category": None}, {"category": {"name": "two\nlines"}}, {"seen": "{}"}, {"id": ""}, {"action": "undo"}]
)
def test_a_bad_decision_is_refused_and_not_stored(audited, wrong):
    ann = Browser()
    assert ann.send(decision(ann.cards()[0], "red") | wrong).status_code == 422
    assert not Path("run/reviews.jsonl").exists()


def test_only_the_page_needs_no_key(audited):
    client = Browser(key="key").client
    for path in ("", "pictures/0", "results", "http://127.0.0.1/web/about"):
        assert client.get(path).status_code == 401
    assert client.post("decisions").status_code == client.post("regions").status_code == 401
    assert "default-src 'none'" in client.get("http://127.0.0.1/").headers["content-security-policy"]
    assert client.get("http://127.0.0.1/static/main.js").headers["content-type"].startswith("text/javascript")


def test_no_request_names_a_path(audited):
    client = Browser().client
    for path in ("static/..%2Fpage.py", "static/%2E%2E", "web/runs/run", "web/runs/%2E"):
        assert client.get(f"http://127.0.0.1/{path}").status_code == 404
    assert client.post("regions", json={"viewer": "../run", "author": "ann"}).status_code == 422


def test_a_photo_is_decoded_once_for_its_regions(audited, monkeypatch):
    ann, reads, read = Browser(), [], Source.read
    ids = [card["id"] for card in ann.cards().values() if card["image"] == "2.png"]
    monkeypatch.setattr(Source, "read", lambda source, entry: reads.append(entry.name) or read(source, entry))
    with ThreadPoolExecutor(4) as pool:
        pictures = list(pool.map(lambda id: region_jpeg(ann.review.cards, id, PictureRequest()), ids))
    assert (len(set(pictures)), reads) == (4, ["2.png"])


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
