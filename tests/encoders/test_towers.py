"""Our towers against Transformers' own, in each runtime."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from reground_core.encoders.dinov2 import Dinov2Images, open_dinov2
from reground_core.encoders.floating import FloatRunner
from reground_core.encoders.runners import start_runner
from reground_core.encoders.siglip import SiglipImages, SiglipTexts, open_siglip
from reground_core.encoders.tokens import load_tokenizer

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RUNTIMES = {
    "float32": ({"dtype": "float32"}, 1e-4),
    "int8": ({}, 0.06),
    "cuda": pytest.param(({"device": "cuda"}, 0.03), marks=CUDA),
}


@pytest.fixture(params=RUNTIMES.values(), ids=RUNTIMES)
def runtime(request, settings):
    changes, tolerance = request.param
    return partial(start_runner, settings.model_copy(update=changes)), tolerance


def error(ours, theirs):
    return np.linalg.norm(ours - theirs.detach().numpy()) / theirs.norm().item()


def picture(patcher, side):
    """Noise as our patches, and as Transformers takes it."""
    pixels = np.random.default_rng(0).integers(0, 256, (side * 4, side * 4, 3), np.uint8)
    patches = patcher.cut(Image.fromarray(pixels), (0, 0, side * 4, side * 4), side)
    return patches[None], torch.tensor((pixels.transpose(2, 0, 1) - patcher.mean) / patcher.std)[None]


@pytest.mark.parametrize("side", [14, 9])
def test_siglip_images(siglip, runtime, side):
    (model, folder), (start, tolerance) = siglip, runtime
    ours = SiglipImages(open_siglip(str(folder)), start)
    patches, values = picture(ours.patcher, side)
    theirs, tokens = model.vision_model(values, interpolate_pos_encoding=True), ours.tokens(patches, side)
    assert error(tokens, theirs.last_hidden_state) < tolerance
    assert error(ours.pool(tokens), theirs.pooler_output) < tolerance


def test_siglip_texts_are_lower_cased_padded_and_cut(siglip, runtime):
    (model, folder), (start, tolerance) = siglip, runtime
    ours = SiglipTexts(open_siglip(str(folder)), start).embed(["A Red thing", "green " * 20, ""])
    ids = torch.tensor([[3, 4, 6, 1, 0, 0, 0, 0], [5] * 7 + [1], [1] + [0] * 7])
    assert error(ours, model.text_model(ids).pooler_output) < tolerance


@pytest.mark.parametrize("side", [20, 8])
def test_dinov2(dinov2, runtime, side):
    (model, folder), (start, tolerance) = dinov2, runtime
    ours = Dinov2Images(open_dinov2(str(folder)), start)
    patches, values = picture(ours.patcher, side)
    assert error(ours.tokens(patches, side), model(values).last_hidden_state) < tolerance


@pytest.mark.model
def test_both_files_of_the_real_tokenizer_agree(tmp_path):
    checkpoint = open_siglip("google/siglip2-base-patch16-224")
    quick = load_tokenizer(checkpoint, 64)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(checkpoint.folder / name)
    checkpoint.folder = tmp_path
    slow = load_tokenizer(checkpoint, 64)
    for text in ("A photo of a Cat.", "白细胞", "красная  клетка 🙂", "<eos>", "", "long " * 99):
        assert quick(text) == slow(text)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_number_formats_of_a_gpu(dinov2, dtype):
    ours = Dinov2Images(open_dinov2(str(dinov2[1])), lambda transformer: FloatRunner(transformer, "cpu", dtype))
    patches, values = picture(ours.patcher, 8)
    assert error(ours.tokens(patches, 8), dinov2[0](values).last_hidden_state) < 0.03
