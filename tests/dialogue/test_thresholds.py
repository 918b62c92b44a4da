import pytest

from reground.calibration import UNCALIBRATED_THRESHOLD, Setup, choose_threshold
from reground_core.methods import Options
from reground_core.prompts import Prompts
from reground_core.protocols import Identity
from reground_core.settings import DEFAULT_MODEL


def setup(model=f"{DEFAULT_MODEL}@abc", adapter=None, **options):
    agent = Identity(model=model, prompts=Prompts().key)
    verifier = agent.model_copy(update={"adapter": adapter})
    return Setup(agent=agent, verifier=verifier, method=Options(**options).resolve())


@pytest.mark.parametrize("fast", [False, True])
def test_the_shipped_prompts_and_presets_have_a_threshold(fast):
    """If this fails, a template or preset has changed: run `benchmarks/fit.py --thresholds` again."""
    threshold, calibrated = choose_threshold(setup(fast=fast), None)
    assert calibrated and 0.4 <= threshold < 1


@pytest.mark.parametrize(
    "other", [{"model": "other/model@abc"}, {"model": DEFAULT_MODEL}, {"adapter": "a"}, {"rounds": 1}]
)
def test_it_holds_for_nothing_else(other):
    assert choose_threshold(setup(**other), None) == (UNCALIBRATED_THRESHOLD, False)
