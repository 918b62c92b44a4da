import json

import pytest

from reground.wiring import build_pipeline
from reground_core.settings import Settings
from tests.dialogue import golden
from tests.fakes import fake_stack


@pytest.mark.parametrize("variant", ["default", "fast"])
async def test_recorded_scores_give_the_recorded_answers(variant):
    record = json.loads(golden.RECORD.read_text())
    stack = fake_stack(golden.Recorded(record["scores"]))
    assert await golden.answers(stack, fast=variant == "fast") == record["answers"][variant]


@pytest.mark.model
async def test_the_default_model_names_the_golden_regions():
    truths = [answer[0] for answer in json.loads(golden.RECORD.read_text())["answers"]["default"]]
    assert [answer[0] for answer in await golden.answers(build_pipeline(Settings()))] == truths
