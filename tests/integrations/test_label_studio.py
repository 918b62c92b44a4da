"""The ML back end, against a stand-in for Label Studio on this machine."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from fastapi.testclient import TestClient

from reground.api.server import build_app
from reground_core.images import to_png
from reground_core.settings import Settings
from tests.fakes import COLOURS, fake_stack, stripes
from tests.front.swatches import CODES
from tests.integrations import guides

[CONFIG] = guides.blocks("label-studio", "xml")


def picture(number):
    image = stripes()
    image.paste("white", (9 * number, 0, 9 * number + 9, 12))
    return to_png(image)


def box(place, label=None):
    value = {"x": 25 * place, "y": 0, "width": 25, "height": 100, "rotation": 0}
    kind = {"type": "rectangle", "from_name": "box", "value": value}
    if label:
        kind = {"type": "rectanglelabels", "from_name": "label", "value": value | {"rectanglelabels": [label]}}
    return {"id": f"r{place}", "to_name": "image", **kind}


def task(number=0, address=None, **parts):
    return {"id": number, "data": {"image": address or f"/data/upload/{number}"}, "updated_at": "today", **parts}


def config(tag, names, extra=""):
    labels = "".join(f'<{"Choice" if tag == "Choices" else "Label"} value="{name}"/>' for name in names)
    return (
        f'<View><Image name="image" value="$image"/><{tag} name="label" toName="image">{labels}</{tag}>{extra}</View>'
    )


@contextmanager
def stand_in():
    """It wants an access token that was traded for the personal one."""
    state = SimpleNamespace(tasks=[], asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            good = json.loads(self.rfile.read(int(self.headers["content-length"]))) == {"refresh": "a.b.c"}
            self.answer(200 if good else 401, b'{"access": "brief"}')

        def do_GET(self):
            url = urlsplit(self.path)
            query = {name: values[0] for name, values in parse_qs(url.query).items()}
            if self.headers["authorization"] != "Bearer brief":
                self.answer(401)
            elif url.path == "/go":
                self.answer(302, location=query["to"])
            elif url.path == "/api/tasks/":
                size, page = int(query["page_size"]), int(query["page"])
                listed = {"tasks": state.tasks[size * (page - 1) : size * page], "total": len(state.tasks)}
                self.answer(200, json.dumps(listed).encode())
            else:
                number = url.path.rpartition("/")[2]
                self.answer(200, picture(int(number))) if number.isdecimal() else self.answer(404)

        def answer(self, status, body=b"", **headers):
            state.asked.append(self.path)
            self.send_response(status)
            for header in (headers | {"content-length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


@pytest.fixture
def studio():
    with stand_in() as studio:
        yield studio


@pytest.fixture
def predict(studio, tmp_path):
    settings = Settings(runs_dir=tmp_path, label_studio_url=studio.url, label_studio_token="a.b.c", api_key="key")
    with TestClient(build_app(settings, fake_stack(), ["orchestrator"])) as http:

        def predict(*tasks, drawn=None, config=CONFIG):
            params = {"context": drawn and {"result": drawn}}
            body = {"tasks": tasks, "project": "1.99", "label_config": config, "params": params}
            answer = http.post("/label-studio/predict", json=body, auth=("anyone", "key")).json()
            return answer.get("results", answer)

        yield predict


def names(prediction):
    return [name for item in prediction["result"] for name in item["value"].get(item["type"], [])]


def test_a_drawn_box_gets_its_name_and_one_that_fits_no_class_gets_none(predict):
    [prediction] = predict(task(), drawn=[box(2), box(3)])
    blue, yellow = prediction["result"]
    assert blue == box(2, "blue") | {"score": blue["score"]} and blue["score"] > 0.5
    assert yellow["value"]["rectanglelabels"] == [] and prediction["score"] == yellow["score"]


def test_tasks_get_predictions_and_a_bad_one_fails_alone(predict):
    found = [{"model_version": "detector", "result": [box(0, "reject"), box(1)]}]
    good, bare, gone = predict(task(predictions=found), task(1), task(2, "/data/gone", predictions=found))
    assert (names(good), good["model_version"], bare, gone) == (["red", "green"], "reground", [], [])


def test_labels_apart_from_shapes_and_choices_for_the_whole_image(predict):
    apart = config("Labels", COLOURS, '<Rectangle name="box" toName="image"/>')
    [prediction] = predict(task(), drawn=[box(1)], config=apart)
    assert [(item["id"], item["type"]) for item in prediction["result"]] == [("r1", "rectangle"), ("r1", "labels")]
    assert names(prediction) == ["green"]
    assert names(predict(task(), config=config("Choices", COLOURS))[0])[0] in COLOURS
    assert "needs an Image" in predict(task(), config='<View><Text name="t" value="$t"/></View>')["detail"]


def test_submitted_annotations_are_examples_until_they_are_deleted(predict, studio, tmp_path):
    def answer():
        return names(predict(task(20), drawn=list(map(box, range(4))), config=config("RectangleLabels", CODES))[0])

    def annotated(number, codes):
        return task(number, annotations=[{"result": [box(place, code) for place, code in enumerate(codes)]}])

    studio.tasks = [annotated(number, CODES) for number in range(12)]
    assert answer() == CODES
    studio.asked.clear()
    assert answer() == CODES and len(studio.asked) == 2, "one page of tasks, and the picture"
    studio.tasks = [annotated(number, CODES[::-1]) for number in range(12, 16)]
    assert answer() == CODES[::-1] and len(list(tmp_path.rglob("*.jpg"))) == 4


def test_pictures_come_only_from_the_one_address(predict, studio):
    assert names(predict(task(address=f"{studio.url}/go?to=/data/upload/0"), drawn=[box(0)])[0]) == ["red"]
    with stand_in() as other:
        place = other.url.removeprefix("http://")
        for address in (other.url, f"//{place}", f"/go?to={other.url}", f"{studio.url}@{place}"):
            studio.tasks = [task(7, f"{address}/7", annotations=[{"result": [box(0, "red")]}], updated_at=address)]
            assert (
                "only from REGROUND_LABEL_STUDIO_URL" in predict(task(address=f"{address}/0"), drawn=[box(0)])["detail"]
            )
        assert other.asked == []


def test_without_the_setting_there_are_no_routes(tmp_path):
    app = build_app(Settings(runs_dir=tmp_path), fake_stack(), ["orchestrator"])
    assert TestClient(app, base_url="http://localhost").get("/label-studio/health").status_code == 404
