"""The orchestrator in this process, on the queue in memory."""

import asyncio
import base64
import json
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest

from reground.api.server import build_app
from reground_core.errors import ModelError, RegroundError, UnavailableError
from reground_core.settings import Settings
from tests import fakes
from tests.jobs.faulty import BUGGY, HELD, FaultyVLM
from tests.jobs.processes import CALL, stripes_png, write_stripes

JOB = {"kind": "evaluate", "dataset": "instances.json"}


def marked_call(mark):
    return CALL | {"image": base64.b64encode(stripes_png(mark)).decode()}


@pytest.fixture
def vlm(tmp_path):
    return FaultyVLM(tmp_path)


@pytest.fixture
def serving(tmp_path, vlm):
    @asynccontextmanager
    async def serve(**given):
        settings = Settings(**{"data_dir": tmp_path / "data", "runs_dir": tmp_path / "runs", "stop_seconds": 0} | given)
        app = build_app(settings, fakes.fake_stack(vlm), ["orchestrator"])
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with asyncio.timeout(120), app.router.lifespan_context(app), client:
            yield client

    return serve


async def until(check):
    while not check():
        await asyncio.sleep(0.02)


async def reaches(http, id, check=lambda job: job["state"] not in ("queued", "running")):
    while not check(job := (await http.get(f"/jobs/{id}")).json()):
        await asyncio.sleep(0.05)
    return job


async def submit(http, **options):
    response = await http.post("/jobs", json=JOB | options)
    assert response.status_code == 202, response.text
    return response.json()["id"]


async def lines(http, id):
    return [json.loads(line) for line in (await http.get(f"/jobs/{id}/results")).text.splitlines()]


async def test_ground_and_locate_as_json_and_as_a_form(serving):
    async with serving() as http:
        form = {"regions": json.dumps(CALL["regions"]), "classes": "red,green"}
        for body in ({"json": CALL}, {"data": form, "files": {"image": stripes_png()}}):
            [region] = (await http.post("/ground", **body)).json()["regions"]
            assert (region["label"], region["status"]) == ("green", "verified")
        found = await http.post("/locate", json={"image": CALL["image"], "phrase": "the blue one"})
        assert found.json()["box_xyxy"] == fakes.BOXES["blue"]


async def test_a_nan_fails_its_region_alone(serving):
    body = json.dumps(CALL | {"regions": [{"box_xyxy": [0, 0, float("nan"), 9]}, *CALL["regions"]]})
    async with serving() as http:
        regions = (await http.post("/ground", content=body)).json()["regions"]
    assert [region["status"] for region in regions] == ["failed", "verified"]


async def test_errors_reach_the_caller_with_their_status(serving):
    cases = [
        ({"image": "cat.png"}, 422, "paths are not opened"),
        ({"image": "\ud800"}, 422, "nicode"),
        ({"feedback": "oracle"}, 422, "true labels"),
        ({"classes": ",".join(map(str, range(10_001)))}, 413, "10,000"),
        ({"regions": CALL["regions"] * 1001}, 413, "1,000"),
        ({"model": "someone/else"}, 422, "cannot change the server's model"),
        ({"adapter": "mine"}, 422, "cannot change the server's adapter"),
        ({"prompts": "mine"}, 422, "cannot change the server's prompts"),
        (marked_call(BUGGY), 500, "internal error (ZeroDivisionError)"),
    ]
    async with serving(model="my/model") as http:
        for change, status, cause in cases:
            response = await http.post("/ground", content=json.dumps(CALL | change))
            assert response.status_code == status
            assert cause in response.json()["detail"]
            assert "secret" not in response.text
        assert (await http.post("/ground", json=CALL | {"model": "my/model"})).is_success


async def test_the_servers_defaults_apply_unless_a_request_has_its_own(serving, tmp_path):
    write_stripes(tmp_path / "data", 1)
    async with serving(method="one-shot") as http:
        plain, ranked = [await http.post("/ground", json=CALL | change) for change in ({}, {"method": "ranked"})]
        job = await reaches(http, await submit(http))
    assert plain.json()["regions"][0]["rounds"][0]["checks"] == []
    assert ranked.json()["regions"][0]["rounds"][0]["checks"]
    run = json.loads((tmp_path / "runs" / job["id"] / "run.json").read_text())
    assert run["setup"]["method"]["method"] == "one-shot"


async def test_a_full_queue_answers_429(serving, vlm, tmp_path):
    write_stripes(tmp_path / "data", 1, marked={0: HELD})
    vlm.hold.touch()
    async with serving(queue_limit=1, job_limit=1) as http:
        first = asyncio.create_task(http.post("/ground", json=marked_call(HELD)))
        await until(vlm.holding.exists)
        await submit(http)
        for refused in (await http.post("/ground", json=CALL), await http.post("/jobs", json=JOB)):
            assert refused.status_code == 429
            assert int(refused.headers["retry-after"]) > 0
        vlm.hold.unlink()
        assert (await first).is_success
        assert (await http.post("/ground", json=CALL)).is_success


async def test_a_job_makes_no_model_call_while_an_interactive_one_is_open(serving, vlm, tmp_path):
    write_stripes(tmp_path / "data", 3)
    vlm.hold.touch()
    async with serving(yield_seconds=600) as http:
        call = asyncio.create_task(http.post("/ground", json=marked_call(HELD)))
        await until(vlm.holding.exists)
        id = await submit(http)
        await asyncio.sleep(1)
        assert (await http.get(f"/jobs/{id}")).json()["done"] == 0
        vlm.hold.unlink()
        assert (await call).is_success
        assert (await reaches(http, id))["done"] == 12


async def test_cancel_keeps_the_results_and_resume_finishes(serving, vlm, tmp_path):
    write_stripes(tmp_path / "data", 8, marked=dict.fromkeys(range(2, 8), HELD))
    vlm.hold.touch()
    async with serving() as http:
        id = await submit(http)
        job = await reaches(http, id, lambda job: job["done"] == 8)
        assert (job["state"], job["total"], job["summary"]) == ("running", 32, None)
        assert job["eta_seconds"] > 0
        assert [line["region_id"] for line in await lines(http, id)] == list(range(8))
        # Two images are with the model at once.
        await until(lambda: len(list((tmp_path / "runs" / id).glob("job.attempts.[2-7]"))) == 2)

        assert (await http.post(f"/jobs/{id}/cancel")).json()["state"] == "cancelled"
        vlm.hold.unlink()
        await reaches(http, id, lambda job: job["done"] == 16)
        await asyncio.sleep(0.5)
        assert len(await lines(http, id)) == 16

        assert (await http.post(f"/jobs/{id}/resume")).json()["state"] == "queued"
        job = await reaches(http, id)
        assert (job["state"], job["done"], job["eta_seconds"], job["summary"]["accuracy"]) == ("done", 32, 0, 1)
        assert [line["region_id"] for line in await lines(http, id)] == list(range(32))
        assert (await http.post(f"/jobs/{id}/cancel")).json()["state"] == "done"


async def test_an_idempotency_key_makes_one_job_even_across_a_restart(serving, tmp_path):
    write_stripes(tmp_path / "data", 1)
    options = {"idempotency_key": "night", "classes": [{"name": "red", "synonyms": ["crimson"]}, "green"]}
    async with serving() as http:
        [id] = set(await asyncio.gather(*(submit(http, **options) for _ in range(4))))
    async with serving() as http:
        assert await submit(http, **options) == id
        assert (await http.post("/jobs", json=JOB, headers={"Idempotency-Key": "night"})).status_code == 409
        other = await submit(http)
        assert [job["id"] for job in (await http.get("/jobs")).json()] == [other, id]
        assert (await reaches(http, id))["state"] == "done"


async def test_paths_cannot_leave_the_data_folder(serving, tmp_path):
    write_stripes(tmp_path / "data", 1)
    write_stripes(tmp_path / "private", 1)
    (tmp_path / "private" / "names.txt").write_text("red\ngreen\n")
    (tmp_path / "data" / "link").symlink_to(tmp_path / "private")
    escapes = [
        {"dataset": "../private/instances.json"},
        {"dataset": str(tmp_path / "private")},
        {"dataset": "link/instances.json"},
        {"images": "../private/images"},
        {"classes": "../private/names.txt"},
    ]
    async with serving() as http:
        for escape in escapes:
            response = await http.post("/jobs", json=JOB | escape)
            assert (response.status_code, "outside the data folder" in response.text) == (422, True)
        for odd in ("x" * 5000, "a\0b", "\ud800"):
            for field in ("dataset", "images", "classes"):
                body, headers = json.dumps(JOB | {field: odd}), {"Content-Type": "application/json"}
                assert (await http.post("/jobs", content=body, headers=headers)).status_code == 422
        assert (await http.get("/jobs")).json() == []
        assert (await http.get("/jobs/%2E%2E")).status_code == 404
    async with serving(data_dir=None) as http:
        assert "REGROUND_DATA_DIR" in (await http.post("/jobs", json=JOB)).json()["detail"]


async def test_bad_images_fail_alone_and_resume_tries_them_again(serving, tmp_path):
    write_stripes(tmp_path / "data", 3, marked={0: BUGGY})
    (tmp_path / "data/images/1.png").write_bytes(b"not a picture")
    async with serving() as http:
        id = await submit(http)
        job = await reaches(http, id)
        assert (job["state"], job["done"], job["failed"]) == ("done", 12, 8)
        (tmp_path / "data/images/1.png").write_bytes(stripes_png())
        await http.post(f"/jobs/{id}/resume")
        assert (await reaches(http, id))["summary"]["failed"] == 4


@pytest.mark.parametrize(
    ("error", "field"), [(UnavailableError, "waiting"), (RegroundError, "waiting"), (ModelError, "error")]
)
async def test_trouble_with_a_model_uses_up_no_region(serving, vlm, tmp_path, monkeypatch, error, field):
    async def refuse(*_):
        raise error("the model's server says no")

    write_stripes(tmp_path / "data", 2)
    async with serving() as http:
        monkeypatch.setattr(vlm, "score", refuse)
        id = await submit(http)
        job = await reaches(http, id, lambda job: job[field])
        assert (job[field], job["done"]) == ("the model's server says no", 0)
        assert job["state"] == ("running" if field == "waiting" else "failed")
        monkeypatch.undo()
        await http.post(f"/jobs/{id}/resume")
        job = await reaches(http, id)
        assert (job["state"], job["failed"], job[field]) == ("done", 0, None)


async def test_resume_refuses_changed_annotations(serving, vlm, tmp_path):
    write_stripes(tmp_path / "data", 3, marked=dict.fromkeys(range(3), HELD))
    vlm.hold.touch()
    async with serving() as http:
        id = await submit(http)
        await until(vlm.holding.exists)
        await http.post(f"/jobs/{id}/cancel")
        vlm.hold.unlink()
        labels = tmp_path / "data/instances.json"
        labels.write_text(labels.read_text().replace("4000", "4001"))
        await http.post(f"/jobs/{id}/resume")
        job = await reaches(http, id)
    assert (job["state"], "annotations" in job["error"]) == ("failed", True)


async def test_a_resumed_job_follows_its_dataset(serving, tmp_path):
    write_stripes(tmp_path / "data", 2)
    async with serving() as http:
        id = await submit(http, kind="audit")
        assert (await reaches(http, id))["summary"]["computed"] == 8
        shutil.rmtree(tmp_path / "data")
        write_stripes(tmp_path / "data", 3)
        await http.post(f"/jobs/{id}/resume")
        job = await reaches(http, id)
    assert (job["state"], job["done"], job["total"], job["summary"]["computed"]) == ("done", 12, 12, 4)


async def test_a_job_in_which_every_region_failed_has_failed(serving, tmp_path):
    write_stripes(tmp_path / "data", 1)
    (tmp_path / "data/images/0.png").write_bytes(b"not a picture")
    async with serving() as http:
        job = await reaches(http, await submit(http))
    assert job["state"] == "failed" and "every region failed: the file is not an image" in job["error"]


async def test_a_job_of_format_1_goes_on(serving, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "runs/format1", tmp_path / "old")
    async with serving(data_dir=tmp_path / "old/weekly", runs_dir=tmp_path / "old/jobs") as http:
        job = await reaches(http, "0123456789abcdef")
    assert (job["state"], job["error"], job["done"], job["summary"]["computed"]) == ("done", None, 8, 4)


async def test_trouble_with_the_runs_folder_is_named(serving, tmp_path):
    write_stripes(tmp_path / "data", 1)
    async with serving() as http:
        job = await reaches(http, await submit(http))
        (tmp_path / "runs" / job["id"] / "run.json").write_text("{")
        assert "run.json is damaged" in (await http.get("/jobs")).json()[0]["error"]
    async with serving(runs_dir=tmp_path / "data/instances.json") as http:
        assert "cannot write to the runs folder" in (await http.post("/jobs", json=JOB)).json()["detail"]


async def test_the_pointing_game_is_a_job_too(serving, tmp_path):
    write_stripes(tmp_path / "data", 2)
    async with serving() as http:
        assert (await reaches(http, await submit(http, phrases=True)))["summary"]["accuracy"] == 1


async def test_the_guard(serving):
    async with serving() as http:
        for headers in ({"Origin": "http://other.test"}, {"Host": "other.test"}):
            assert (await http.post("/ground", json=CALL, headers=headers)).status_code == 403

        async def endless():
            while True:
                yield b" " * 10**7

        for body in (b" " * 50_000_001, endless()):
            assert "50 MB" in (await http.post("/ground", content=body)).json()["detail"]
    async with serving(api_key="sesame") as http:
        assert (await http.get("/health")).is_success
        for path in ("/jobs", "/metrics"):
            assert (await http.get(path)).status_code == 401
            assert (await http.get(path, headers={"Authorization": "Bearer wrong"})).status_code == 401
            assert (await http.get(path, headers={"Authorization": "Bearer sesame"})).is_success
