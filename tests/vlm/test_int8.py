import asyncio

import pytest
import torch
from skimage import data
from torch import nn
from transformers import AutoModelForImageTextToText

from reground_core.encoders.service import Encoders
from reground_core.images import load_photo
from reground_core.prompts import Prompts
from reground_core.protocols import LocateRequest
from reground_core.settings import Settings
from reground_core.views import View
from reground_core.vlm import Prompt
from reground_core.vlm.backends import Backends
from reground_core.vlm.local import int8, quantized
from reground_verifier.locate import build_locator
from tests import tiny


def both(width, bias=True):
    torch.manual_seed(0)
    layer = nn.Linear(width, 40, bias).requires_grad_(False)
    return layer, int8.Int8Product(layer, *int8.quantize(layer.weight))


@pytest.mark.parametrize(("width", "bias"), [(192, True), (48, False), (7, True)])
@torch.no_grad()
def test_each_token_keeps_its_precision_whatever_its_neighbours(width, bias):
    layer, product = both(width, bias)
    tokens = torch.randn(2, 4, width) * torch.tensor([0, 1e-3, 1, 1e4])[:, None]
    exact, rounded = layer(tokens), product(tokens)
    assert ((rounded - exact).norm(dim=-1) <= 0.03 * exact.norm(dim=-1)).all()
    torch.testing.assert_close(product(tokens[1, 2:3]), rounded[1, 2:3])


@torch.no_grad()
def test_one_huge_channel_does_not_drown_the_others():
    layer, _ = both(768, bias=False)
    layer.weight[:, 5] = 0
    tokens = torch.randn(8, 768)
    tokens[:, 5] = 40
    rounded = int8.Int8Product(layer, *int8.quantize(layer.weight))(tokens)
    assert (rounded - layer(tokens)).norm() < 0.04 * layer(tokens).norm()


@torch.no_grad()
def test_the_largest_products_do_not_overflow():
    layer, _ = both(64, bias=False)
    # The rotation spreads the first channel evenly, so every integer is at its largest.
    tokens = torch.eye(1, 64)
    layer.weight[:] = tokens
    assert int8.Int8Product(layer, *int8.quantize(layer.weight))(tokens)[0].tolist() == pytest.approx(
        [1] * 40, abs=0.02
    )


def test_gradients_come_from_the_weights_themselves():
    layer, product = both(64)
    tokens = torch.randn(3, 64, requires_grad=True)
    weight = layer.bfloat16().weight.float()
    torch.testing.assert_close(torch.autograd.grad(product(tokens).sum(), tokens)[0], weight.sum(0).expand(3, -1))


def test_the_integers_are_kept_and_a_lost_or_unwritable_file_changes_no_score(tmp_path, monkeypatch):
    folder = tiny.save("smolvlm", tmp_path / "model")
    AutoModelForImageTextToText.from_pretrained(folder, dtype="bfloat16").save_pretrained(folder)
    monkeypatch.setattr(quantized, "pays", lambda *_: True)
    prompt = Prompt(View(load_photo(data.chelsea()), "photo"), ("What is this?",))

    def scores(cache="cache", **given):
        vlm = Backends(Settings(model=folder, device="cpu", cache_dir=tmp_path / cache, **given)).open("agent")
        return asyncio.run(vlm.score(prompt, ["cat", "dog", "cart"])).logprobs

    exact = scores(dtype="float32")
    assert not (tmp_path / "cache").exists()
    first = scores()
    assert first != exact and first == pytest.approx(exact, abs=0.4)
    [file] = (tmp_path / "cache/int8").iterdir()
    file.write_bytes(file.read_bytes()[:-10])
    assert scores() == first
    assert scores(cache="model/config.json") == first
    monkeypatch.delattr(int8, "quantize")
    assert scores() == first


async def test_a_model_in_8_bits_locates_as_in_float32_and_then_scores_as_before(tmp_path, monkeypatch):
    folder = tiny.save("smolvlm", tmp_path)
    AutoModelForImageTextToText.from_pretrained(folder, dtype="bfloat16").save_pretrained(folder)
    monkeypatch.setattr(quantized, "pays", lambda *_: True)
    photo, heats = load_photo(data.chelsea()), []
    for dtype in ("float32", None):
        settings = Settings(model=folder, device="cpu", dtype=dtype, locate_tiles=1, cache_megabytes=0)
        backends, prompt = Backends(settings), Prompt(View(photo, "photo"), ("A cat?",))
        before = await backends.open("agent").score(prompt, ["Yes"])
        [found] = await build_locator(settings, backends, Prompts(), Encoders(settings)).locate(
            LocateRequest(photo=photo, phrases=["cat"])
        )
        heats.append(torch.tensor(found.heat_map).flatten())
        assert await backends.open("agent").score(prompt, ["Yes"]) == before
    assert torch.stack(heats).corrcoef()[0, 1] > 0.95
