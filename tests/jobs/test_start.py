"""What each way to start loads, and how it refuses."""

import socket
import subprocess
import sys

import pytest

from reground.api.server import build_app
from reground_core.settings import Settings
from tests import fakes
from tests.jobs.processes import ROOT


def refusal(*arguments, **environment):
    command = [sys.executable, "-m", "reground", *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=120)
    [line] = [line for line in done.stderr.splitlines() if '"level": "info"' not in line]
    assert done.returncode == 1
    return line


def test_beyond_loopback_needs_a_key():
    assert "set REGROUND_API_KEY" in refusal("serve", "--host", "0.0.0.0", "--port", 0)


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("serve", "--port", taken.getsockname()[1])


def test_a_model_that_cannot_be_loaded():
    assert "no/model" in refusal("serve", "--port", 0, "--model", "no/model", HF_HUB_OFFLINE="1")


def test_a_worker_needs_redis():
    assert "REGROUND_REDIS_URL" in refusal("worker")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        line = refusal("worker", REGROUND_REDIS_URL=f"redis://:hunter2@127.0.0.1:{deaf.getsockname()[1]}")
    assert "cannot use Redis" in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("services", "loaded"),
    [(["orchestrator"], {"agent", "verifier", "mapper"}), (["mapper"], {"mapper"}), (["verifier"], {"verifier"})],
)
async def test_only_what_is_needed_is_loaded(services, loaded, monkeypatch, tmp_path):
    stack, asked = fakes.fake_stack(), set()
    for name in ("agent", "verifier", "mapper"):

        async def warm_up(name: str = name) -> None:
            asked.add(name)

        monkeypatch.setattr(getattr(stack, name), "warm_up", warm_up)
    app = build_app(Settings(runs_dir=tmp_path), stack, services)
    async with app.router.lifespan_context(app):
        assert asked == loaded


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []
