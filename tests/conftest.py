import os

import pytest
from hypothesis import settings

from tests import fakes

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch, request, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("REGROUND_")]:
        monkeypatch.delenv(name)
    # Real models keep the user's cache, where they are converted once.
    if not request.node.get_closest_marker("model"):
        monkeypatch.setenv("REGROUND_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def fake_vlm(monkeypatch):
    """Whatever builds a stack in this process gets the fakes."""
    vlm = fakes.FakeVLM()
    fakes.install(monkeypatch.setattr, vlm)
    return vlm
