"""A GPU gives what the CPU gives."""

import pytest
import torch
from skimage import data

from reground_core.images import load_photo
from reground_core.regions import Region, resolve
from reground_core.settings import Settings
from reground_core.views import View
from reground_core.vlm import Prompt, Sampling
from reground_core.vlm.backends import Backends
from tests import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NAMES = ["car", "cart", "car door", "traffic light"]


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 0.02), (None, 0.5)])
async def test_scores_and_replies(family, dtype, tolerance, tmp_path):
    folder, photo = tiny.save(family, tmp_path), load_photo(data.chelsea())
    cpu, gpu = (
        Backends(Settings(model=folder, device=device, dtype=own)).open("agent")
        for device, own in (("cpu", "float32"), ("cuda", dtype))
    )
    for kind in ("glance", "crop"):
        view = View(photo, kind, resolve(Region(box_xyxy=(40, 20, 300, 200)), photo.size_wh))
        prompt = Prompt(view, ("What is this?",), "It is a")
        expected = (await cpu.score(prompt, NAMES)).logprobs
        assert (await gpu.score(prompt, NAMES)).logprobs == pytest.approx(expected, abs=tolerance)
        assert len((await gpu.generate(prompt, Sampling(samples=2, temperature=0.9, max_tokens=3))).texts) == 2
