"""`format1` is what `reground train` of release 0.1.0 wrote for the tiny SmolVLM."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText

from reground_core.hub import digest_folder
from reground_core.images import load_photo
from reground_core.settings import Settings
from reground_core.views import View
from reground_core.vlm import Prompt
from reground_core.vlm.backends import Backends
from tests.selfeq import shapes

ADAPTER = Path(__file__).with_name("format1")


async def scores(model, role, **given):
    vlm = Backends(Settings(model=str(model), device="cpu", **given)).open(role)
    prompt = Prompt(View(load_photo(shapes.draw(0)[0]), "photo"), ("A ring?",))
    return (await vlm.score(prompt, ["Yes", "No", "Maybe", "ring"])).logprobs


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-3), (None, 0.4)])
async def test_an_adapter_of_format_1_acts_as_its_weights_merged(family, tmp_path, dtype, error):
    base, merged, lora = family("smolvlm"), tmp_path / "merged", load_file(ADAPTER / "adapter_model.safetensors")
    model = AutoModelForImageTextToText.from_pretrained(base).requires_grad_(False)
    for name in [name for name in lora if ".lora_A" in name]:
        layer = model.get_submodule(name.removeprefix("base_model.model.").partition(".lora_A")[0])
        layer.weight += 2 * lora[name.replace("lora_A", "lora_B")] @ lora[name]
    model.save_pretrained(shutil.copytree(base, merged))

    expected = pytest.approx(await scores(merged, "agent", dtype="float32"), abs=error)
    given = {"adapter": str(ADAPTER), "dtype": dtype, "cache_dir": tmp_path}
    assert await scores(base, "verifier", **given) == expected
    assert await scores(base, "agent", **given) != expected


def test_it_keeps_the_name_that_runs_and_calibrations_know_it_by():
    assert digest_folder(ADAPTER) == "c42b10415aba9f66"
