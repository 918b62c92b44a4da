"""Real Redis and real processes, which die in the middle of a job."""

import base64
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis

from reground import Client
from reground_core.errors import UnavailableError
from tests import fakes
from tests.jobs.faulty import FATAL, HELD
from tests.jobs.processes import CALL, ROOT, Cluster, eventually, stripes_png, write_stripes

IMAGES = 12
KEY = "open-sesame"
FAULTY = "tests.jobs.faulty"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), lease_seconds=2, api_key=KEY) as cluster:
        write_stripes(cluster.folder / "data", IMAGES, marked=dict.fromkeys(range(4, IMAGES), HELD))
        cluster.redis()
        agent = cluster.start("agent", "serve", "agent", "verifier", module=FAULTY)
        cluster.worker_url = cluster.start("worker", "worker", agent_url=agent, verifier_url=agent)
        # The real command, with no fake: it would fail if it loaded this model.
        cluster.url = cluster.start("orchestrator", "serve", "orchestrator", module="reground", model="/no/model")
        cluster.ready(agent, cluster.worker_url, cluster.url)
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster.url, KEY) as client:
        yield client


@pytest.fixture
def hold(cluster):
    (cluster.folder / "data/holding").unlink(missing_ok=True)
    hold = cluster.folder / "data/hold"
    hold.touch()
    yield hold
    hold.unlink(missing_ok=True)


def start_held_job(client, hold):
    id = client.submit("evaluate", "instances.json").id
    eventually(lambda: client.job(id).done and hold.with_name("holding").exists())
    return id


def finished(client, id):
    return eventually(lambda: (job := client.job(id)).state not in ("queued", "running") and job)


def empty_redis(cluster):
    with redis.Redis.from_url(cluster.settings["redis_url"]) as store:
        store.flushall()


@pytest.mark.parametrize("victim", ["worker", "orchestrator", "agent", "redis", "the content of redis"])
def test_a_job_finishes_with_every_region_once(cluster, client, hold, victim):
    id = start_held_job(client, hold)
    if victim in cluster.running:
        cluster.kill(victim)
        if victim == "agent":
            assert "cannot reach" in eventually(lambda: client.job(id).waiting)
        if victim == "redis":
            with pytest.raises(UnavailableError, match="Redis"):
                client.ground(fakes.stripes(), [fakes.BOXES["red"]])
            assert httpx.get(f"{cluster.url}/health").status_code == 503
        cluster.restart(victim)
    else:
        empty_redis(cluster)
    hold.unlink()
    cluster.ready(cluster.url)

    job = finished(client, id)
    assert (job.state, job.done, job.failed, job.summary["accuracy"]) == ("done", 4 * IMAGES, 0, 1)
    assert [line["region_id"] for line in client.results(id)] == list(range(4 * IMAGES))
    assert client.ground(fakes.stripes(), [fakes.BOXES["red"]], "red,blue").regions[0].label == "red"


@pytest.mark.parametrize("victim", ["worker", "the content of redis"])
def test_an_open_call_is_answered_all_the_same(cluster, client, hold, victim):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.ground, stripes_png(HELD), [fakes.BOXES["blue"]], "red,blue")
        eventually(hold.with_name("holding").exists)
        if victim == "worker":
            cluster.running["worker"].terminate()
            eventually(lambda: '"stopping"' in cluster.log("worker"))
        else:
            empty_redis(cluster)
        hold.unlink()
        assert call.result().regions[0].label == "blue"
    if victim == "worker":
        assert cluster.running["worker"].wait() == 0
        with pytest.raises(UnavailableError, match="no worker is running"):
            client.ground(fakes.stripes(), [fakes.BOXES["red"]])
        cluster.restart("worker")
        cluster.ready(cluster.worker_url)


def test_one_id_follows_a_call_through_the_logs_which_hold_no_key_or_image(cluster):
    with httpx.Client(headers={"Authorization": f"Bearer {KEY}"}) as http:
        response = http.post(f"{cluster.url}/ground", json=CALL, headers={"X-Request-ID": "follow-me"})
        assert (response.status_code, response.headers["x-request-id"]) == (200, "follow-me")
        for name in ("orchestrator", "worker", "agent"):
            log = eventually(lambda name=name: "follow-me" in cluster.log(name) and cluster.log(name))
            assert "follow-me" in [json.loads(line).get("request_id") for line in log.splitlines()]
            assert KEY not in log
            assert base64.b64encode(b"\x89PNG\r\n").decode() not in log
        assert 'seconds_count{method="POST",route="/ground",status="200"}' in http.get(f"{cluster.url}/metrics").text
        assert (
            'reground_regions_total{source="call",status="verified"}' in http.get(f"{cluster.worker_url}/metrics").text
        )


def test_ctrl_c_leaves_the_job_running_and_says_how_to_follow_it(cluster, hold, tmp_path):
    command, key = [sys.executable, "-m", "reground"], {"REGROUND_API_KEY": KEY}
    audit = ["audit", "instances.json", "--method", "paper", "--server", cluster.url, "--out", tmp_path / "out"]
    process = cluster.launch("cli", [*command, *audit], key)
    eventually(lambda: hold.with_name("holding").exists() and "job " in cluster.log("cli"))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    hold.unlink()
    again = cluster.log("cli").partition("To follow it again: reground ")[2].split()
    subprocess.run([*command, *again], env=key, cwd=ROOT, check=True)
    assert json.loads((tmp_path / "out/summary.json").read_text())["regions"] == 4 * IMAGES
    assert len((tmp_path / "out/results.jsonl").read_text().splitlines()) == 4 * IMAGES
    assert (tmp_path / "out/suspects.csv").read_text().startswith("image,region_id,given,suggested,score")


@pytest.mark.parametrize("victim", ["worker", "models"])
def test_an_image_that_keeps_killing_a_process_fails_alone(tmp_path, victim):
    write_stripes(tmp_path / "data", 6, marked={2: FATAL})
    with Cluster(tmp_path, lease_seconds=1) as cluster:
        cluster.redis()
        if victim == "worker":
            cluster.start("worker", "worker", module=FAULTY)
        else:
            models = cluster.start("models", "serve", "agent", "verifier", module=FAULTY)
            for name in ("one", "other"):
                cluster.start(name, "worker", agent_url=models, verifier_url=models)
        cluster.ready(url := cluster.start("orchestrator", "serve", "orchestrator"))
        with Client(url) as client:
            id, deaths = client.submit("evaluate", "instances.json").id, []

            def revive():
                if (code := cluster.running[victim].poll()) is not None:
                    deaths.append(code)
                    cluster.restart(victim)
                return client.job(id).state == "done"

            eventually(revive)
            failures = [(line["image"], line["error"]) for line in client.results(id) if line["status"] == "failed"]
    assert failures == [("2.png", "it ended a worker or model 3 times")] * 4
    assert deaths == [-signal.SIGKILL] * 3
