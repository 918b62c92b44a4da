"""A GPU trains and locates as the CPU does."""

import numpy as np
import pytest
import torch

from reground_core.images import load_photo
from reground_core.settings import Settings
from reground_trainer.recipe import Recipe
from reground_trainer.training import train
from reground_verifier.locate.finder import Finder
from reground_verifier.locate.models import load_matcher
from tests.selfeq import shapes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["smolvlm", "qwen3_vl", "blip"])
def model(request, family, blip):
    return blip if request.param == "blip" else family(request.param)


def test_locating(model):
    photo = load_photo(shapes.draw(0)[0])
    cpu, gpu = (
        Finder(load_matcher(model, Settings(device=device, dtype="float32")), (0, 1)).maps(photo, ["ring", "bar"])
        for device in ("cpu", "cuda")
    )
    assert np.corrcoef(cpu.ravel(), gpu.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("given", [{}, {"full": True}, {"objective": "selfeq"}])
def test_training(model, pairs, tmp_path, given):
    rows, settings = [], Settings(model=model, device="cuda", locate_layers="0,1")
    assert train(pairs, tmp_path, settings, Recipe(steps=2, batch=2, **given), report=rows.append).finished
    assert all(0 < row["loss"] < 100 for row in rows) and list(tmp_path.glob("*.safetensors"))
