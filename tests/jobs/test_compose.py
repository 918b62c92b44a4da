"""The Compose files, with no Docker engine: Compose resolves them, and their commands run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import typer
import yaml
from PIL import Image
from skimage import data

from reground import Client, cli
from reground_core.settings import Settings
from tests.jobs.processes import ROOT, Cluster, eventually, free_port, require

VARIANTS = [(), ("apart",), ("cuda",), ("vllm",), ("vllm", "locate"), ("apart", "cuda"), ("vllm", "apart")]


def resolved(*variants, folder, **variables):
    """`folder` stands in for the project's, so that no `.env` of the developer's is read."""
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    require(*program, "version")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    shutil.copytree(ROOT / "deploy/compose", folder / "deploy/compose", dirs_exist_ok=True)
    files = ["--file=docker-compose.yml", *(f"--file=deploy/compose/{name}.yml" for name in variants)]
    command = [*program, *files, "--profile=train", "config", "--format=json"]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | variables)
    return json.loads(output)["services"]


def check_command(command, environment):
    """It parses, and it sets only settings that exist."""
    typer.main.get_command(cli.app).commands[command[1]].make_context(command[1], list(command[2:]))
    names = {name.removeprefix("REGROUND_").lower() for name in environment if name.startswith("REGROUND_")}
    assert names <= Settings.model_fields.keys()


@pytest.mark.parametrize("variants", VARIANTS, ids="+".join)
def test_each_variant_is_valid_and_closed(variants, tmp_path):
    services = resolved(*variants, folder=tmp_path)
    published = {
        name: [port["host_ip"] for port in item["ports"]] for name, item in services.items() if "ports" in item
    }
    assert published == {"orchestrator": ["127.0.0.1"]}
    for name, service in services.items():
        assert service["user"].partition(":")[0] in ("1000", "redis")
        assert "healthcheck" in service or name in ("keys", "trainer")
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"])
        if "build" in service:
            assert service["build"]["context"] == str(tmp_path)
            check_command(service["command"], service["environment"])
        for host in re.findall(r"://([a-z]+):", str(service.get("environment"))):
            assert services[host]["networks"].keys() & service["networks"].keys()


@pytest.mark.parametrize("variants", [("apart", "cuda"), ("cuda", "apart"), ("apart", "vllm"), ("vllm", "apart")])
def test_a_verifier_apart_runs_as_the_agent_does(variants, tmp_path):
    services = resolved(*variants, folder=tmp_path)
    for part in ("environment", "build", "deploy", "networks", "depends_on"):
        assert services["verifier"].get(part) == services["models"].get(part)
    assert "verifier" not in resolved(*{*variants} - {"apart"}, folder=tmp_path)


def test_cuda_builds_have_tags_of_their_own(tmp_path):
    services = resolved("cuda", folder=tmp_path)
    built = {name for name, service in services.items() if "args" in service.get("build", {})}
    assert built == {name for name, service in services.items() if service.get("image", "").endswith(":cuda")}
    assert built == {"models", "mapper", "trainer"}


@pytest.mark.parametrize("typed", ["data", "./data", "my data/2027"])
def test_the_data_folder_is_a_folder_however_it_is_written(typed, tmp_path):
    volumes = resolved(folder=tmp_path, REGROUND_DATA_DIR=typed)["worker"]["volumes"]
    [data] = [volume for volume in volumes if volume["target"] == "/data"]
    assert (data["type"], data["source"], data["read_only"]) == ("bind", str(tmp_path / typed), True)


def test_vllm_gets_the_token_and_serves_the_adapter_that_the_verifier_asks_for(tmp_path):
    services = resolved("vllm", folder=tmp_path, REGROUND_ADAPTER="/adapters/my own", HF_TOKEN="made-up")
    assert services["vllm"]["command"][0] == services["models"]["environment"]["REGROUND_MODEL"]
    assert {"--enable-lora", "--lora-modules=/adapters/my own=/adapters/my own"} < {*services["vllm"]["command"]}
    assert {services[name]["environment"]["HF_TOKEN"] for name in ("vllm", "models", "mapper")} == {"made-up"}
    assert "--enable-lora" not in resolved("vllm", folder=tmp_path)["vllm"]["command"]


def test_the_kubernetes_manifests_run_real_commands_and_name_what_exists():
    folder = ROOT / "deploy/kubernetes"
    settings = yaml.safe_load((folder / "kustomization.yaml").read_text())["configMapGenerator"][0]["literals"]
    objects = [item for file in folder.glob("*.yaml") for item in yaml.safe_load_all(file.read_text())]

    def names(kind):
        return {item["metadata"]["name"] for item in objects if item["kind"] == kind}

    assert set(re.findall(r"://([a-z]+):", str(settings))) <= names("Service")
    assert set(re.findall(r"'claimName': '(\w+)'", str(objects))) == names("PersistentVolumeClaim")
    for pod in [item["spec"]["template"]["spec"] for item in objects if item["kind"] in ("Deployment", "Job")]:
        assert pod["securityContext"]["runAsNonRoot"]
        if (command := pod["containers"][0]["command"])[0] == "reground":
            check_command(command, [setting.partition("=")[0] for setting in settings])


@pytest.mark.model
def test_the_cpu_stack_names_a_real_photograph_and_finishes_a_job(tmp_path):
    services = resolved(
        folder=tmp_path,
        REGROUND_MODEL="HuggingFaceTB/SmolVLM-256M-Instruct",
        REGROUND_MAPPER_MODEL="sentence-transformers/all-MiniLM-L6-v2",
    )
    del services["trainer"]
    ports = {name: free_port() for name in services}

    def local(name, text):
        """Volumes become folders, and each container's address a port on loopback."""
        for volume in services[name]["volumes"]:
            (folder := tmp_path / volume["source"]).mkdir(exist_ok=True)
            text = re.sub(rf"(^|(?<= )){volume['target']}\b", str(folder), text)
        text = re.sub(r"://([a-z]+):\d+", lambda url: f"://127.0.0.1:{ports[url[1]]}", text)
        text = re.sub(r"\b(8000|6379)\b", str(ports[name]), text)
        return text.replace("0.0.0.0", "127.0.0.1").replace("$$", "$")

    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def is_healthy(name):
        assert cluster.running[name].poll() is None, cluster.log(name)
        kind, *words = [local(name, word) for word in services[name]["healthcheck"]["test"]]
        return subprocess.run(words, shell=kind == "CMD-SHELL", env=path, capture_output=True).returncode == 0

    def up(name):
        service = services[name]
        if name in cluster.running:
            return
        for other in service.get("depends_on", {}):
            up(other)
        for other, need in service.get("depends_on", {}).items():
            if need["condition"] == "service_healthy":
                eventually(lambda other=other: is_healthy(other), 900, 1)
            else:
                assert cluster.running[other].wait() == 0
        command = [local(name, word) for word in service["command"]] + ["--bind", "127.0.0.1"] * (name == "redis")
        cluster.launch(name, command, path | {k: local(name, v) for k, v in service.get("environment", {}).items()})

    with Cluster(tmp_path) as cluster:
        up("orchestrator")
        eventually(lambda: is_healthy("orchestrator"), pause=1)
        url, box = f"http://127.0.0.1:{ports['orchestrator']}", [0, 0, 451, 300]
        assert httpx.get(f"{url}/jobs").status_code == 401
        assert b"NOAUTH" in subprocess.run(["redis-cli", "-p", str(ports["redis"]), "ping"], capture_output=True).stdout

        Image.fromarray(data.chelsea()).save(tmp_path / "data/chelsea.jpg")
        dataset = {
            "images": [{"id": 1, "file_name": "chelsea.jpg", "width": 451, "height": 300}],
            "categories": [{"id": id, "name": name} for id, name in enumerate(["dog", "cat", "car"])],
            "annotations": [{"id": 7, "image_id": 1, "category_id": 1, "bbox": box}],
        }
        (tmp_path / "data/instances.json").write_text(json.dumps(dataset))
        with Client(url, (tmp_path / "secrets/reground_api_key").read_text()) as client:
            assert client.ground(data.chelsea(), [box], ["cat", "dog", "car"]).regions[0].label == "cat"
            # This method goes through the mapper.
            id = client.submit("evaluate", "instances.json", method="one-shot", feedback="verifier").id
            assert eventually(lambda: client.job(id).state not in ("queued", "running"), 600, 1)
            assert [(line["region_id"], line["label"]) for line in client.results(id)] == [(7, "cat")]
            assert client.job(id).summary["accuracy"] == 1
