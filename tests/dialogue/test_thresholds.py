import json

import pytest

from reground.calibration import UNCALIBRATED_THRESHOLD, Calibration, choose_threshold
from reground.pipeline import Pipeline
from reground_agent.agent import Agent
from reground_core.errors import InputError
from reground_core.methods import Options
from reground_core.profiles import profile_of
from reground_core.prompts import Prompts
from reground_core.settings import DEFAULT_MODEL
from reground_core.vocabulary import built_in
from reground_verifier.verifier import Verifier
from tests.fakes import FakeMapper, FakeVLM

COCO = built_in("coco")


async def plan(model=f"{DEFAULT_MODEL}@abc", adapter=None, classes=COCO, prompts=None, calibration=None, **options):
    class Named(FakeVLM):
        async def identify(self):
            return model

    vlm, templates = Named(), Prompts(prompts)
    pipeline = Pipeline(Agent(vlm, templates), Verifier(vlm, templates, adapter), FakeMapper(), calibration=calibration)
    return await pipeline.plan(Options(**options).resolve(), classes)


def format_1(path, method, prompts="29575f339d80529c", **options):
    identity = {"model": f"{DEFAULT_MODEL}@abc", "adapter": None, "prompts": prompts}
    setup = {
        "agent": identity,
        "verifier": identity,
        "method": Options(method=method, **options).resolve().model_dump(),
    }
    setup["method"]["version"] = 1
    figures = {"threshold": 0.66, "precision": 0.9, "coverage": 0.5, "regions": 99}
    path.write_text(json.dumps({"format": 1, "setup": setup, **figures}))
    return path


async def test_a_model_with_no_profile_gets_neutral_weights():
    assert (await plan(model="other/model@abc")).profile != (await plan()).profile
    assert profile_of("other/model@abc").model == "neutral"
    found = await plan(model="other/model@abc")
    assert (found.threshold, found.calibrated) == (UNCALIBRATED_THRESHOLD, False)


async def test_only_the_templates_that_a_method_uses_count(tmp_path):
    (tmp_path / "verify.j2").write_text("Is it {{ name }}?")
    assert (await plan(prompts=tmp_path)).setup == (await plan()).setup
    assert (await plan(prompts=tmp_path, method="paper")).setup != (await plan(method="paper")).setup


async def test_a_format_1_calibration_fits_its_own_runs_and_new_ones_of_the_same_templates(tmp_path):
    for method, prompts in [("ranked", "29575f339d80529c"), ("paper", "29575f339d80529c"), ("one-shot", "0123")]:
        file = format_1(tmp_path / "old.json", method, prompts)
        assert choose_threshold(Calibration.model_validate_json(file.read_text()).setup, file) == (0.66, True)
        with pytest.raises(InputError, match="was made with another"):
            await plan(method=method, calibration=file)
    verified = {"method": "one-shot", "feedback": "verifier"}
    assert (await plan(**verified, calibration=format_1(tmp_path / "old.json", **verified))).threshold == 0.66
