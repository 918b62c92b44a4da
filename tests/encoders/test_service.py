"""The mapper's vectors, from tiny models with random weights."""

import json
import os
import shutil
import subprocess
import sys

import httpx
import numpy as np
import pytest
from PIL import Image, ImageDraw

from reground_core.encoders.patches import cover, surround
from reground_core.encoders.protocol import CONTRASTIVE, EmbedRequest, TextsRequest
from reground_core.errors import InputError, ModelError
from reground_core.http.app import create_app
from reground_core.http.client import MapperClient
from reground_core.images import load_photo
from reground_core.regions import Region, Shape, resolve
from reground_core.settings import Settings
from reground_mapper.mapper import Mapper
from reground_mapper.router import router

PHOTO = load_photo(Image.fromarray(np.random.default_rng(0).integers(0, 256, (15, 20, 3), np.uint8)).resize((400, 300)))
REGIONS = [
    *(Region(box_xyxy=(10 * step, 5 * step, 150 + 20 * step, 90 + 9 * step)) for step in range(8)),
    Region(box_xyxy=(0, 0, 400, 300)),
    Region(box_xyxy=(399, 299, 400, 300)),
    Region(box_xyxy=(0, 7, 400, 8)),
    Region(polygon=[10, 10, 300, 40, 60, 250]),
    Region.from_mask(np.eye(300, 400)),
]
SHAPES = [resolve(region, PHOTO.size_wh) for region in REGIONS]
REQUEST = EmbedRequest(photo=PHOTO, shapes=SHAPES)


async def test_a_vector_does_not_depend_on_the_other_regions(settings):
    mapper = Mapper(settings)
    together = await mapper.embed(REQUEST)
    assert together.keys() == (await mapper.features()).keys()
    for name, vectors in together.items():
        assert vectors.dtype == np.float16
        assert np.linalg.norm(vectors.astype(float), axis=1) == pytest.approx(1, abs=2e-3)
        assert len(np.unique(vectors, axis=0)) > 8
        for index in (0, 9, 12):
            alone = await mapper.embed(EmbedRequest(photo=PHOTO, shapes=[SHAPES[index]], features=[name]))
            assert alone[name][0] == pytest.approx(vectors[index], abs=1e-3)


async def test_a_mask_is_not_its_box(settings):
    triangle = SHAPES[11]
    shapes = [triangle, resolve(Region(box_xyxy=triangle.box_xyxy), PHOTO.size_wh)]
    found = await Mapper(settings).embed(EmbedRequest(photo=PHOTO, shapes=shapes))
    assert np.array_equal(*found["window"])
    assert not np.allclose(*found[CONTRASTIVE], atol=5e-3)


@pytest.mark.parametrize("shape", SHAPES[7:])
def test_the_cover_adds_up_to_the_area(shape):
    x1, y1, x2, y2 = window = surround(shape, 0.15, PHOTO.size_wh)
    assert cover(shape, window, 12).mean() * (x2 - x1) * (y2 - y1) == pytest.approx(shape.area, rel=0.05)


def test_the_cover_lies_where_the_mask_does():
    inside = np.ones((40, 80), bool)
    inside[20:, :40] = False
    assert cover(Shape.from_mask(inside), (0, 0, 80, 40), 2).tolist() == [1, 1, 0, 1]


async def test_http_gives_what_the_process_does(settings, monkeypatch):
    mapper, app = Mapper(settings), create_app(None)
    app.include_router(router(mapper))
    plain = httpx.AsyncClient
    monkeypatch.setattr(httpx, "AsyncClient", lambda **options: plain(transport=httpx.ASGITransport(app), **options))
    client, texts = MapperClient("http://127.0.0.1", None), TextsRequest(texts=["red", "a thing", "red"])
    assert await client.features() == await mapper.features()
    assert await client.logit_scale() == await mapper.logit_scale()
    np.testing.assert_equal(await client.embed(REQUEST), await mapper.embed(REQUEST))
    np.testing.assert_equal(await client.embed_texts(texts), await mapper.embed_texts(texts))
    assert len((await client.embed(EmbedRequest(photo=PHOTO, shapes=[])))[CONTRASTIVE]) == 0
    with pytest.raises(InputError, match="no feature 'smell'"):
        await client.embed(EmbedRequest(photo=PHOTO, shapes=SHAPES, features=["smell"]))
    with pytest.raises(InputError, match="not inside"):
        await client.embed(EmbedRequest(photo=PHOTO, shapes=[Shape(box_xyxy=(0, 0, 10**6, 10**6), area=1)]))


async def test_known_texts_need_no_model(settings):
    first = await Mapper(settings).embed_texts(TextsRequest(texts=["red", "green"]))
    shutil.rmtree(settings.cache_dir / "encoders")
    again = await Mapper(settings).embed_texts(TextsRequest(texts=["green", "red"]))
    assert np.array_equal(again[::-1], first)
    assert not (settings.cache_dir / "encoders").exists()


async def test_a_cache_that_is_damaged_or_cannot_be_written_changes_nothing(settings, tmp_path):
    expected = await Mapper(settings).embed(REQUEST)
    for graph in (tmp_path / "encoders").iterdir():
        graph.write_bytes(graph.read_bytes()[:1000])
    np.testing.assert_equal(await Mapper(settings).embed(REQUEST), expected)
    np.testing.assert_equal(await Mapper(settings.model_copy(update={"cache_dir": graph})).embed(REQUEST), expected)


def test_the_cpu_needs_neither_torch_nor_the_sentence_model(settings):
    program = """
import asyncio, sys
from reground_core.encoders.protocol import TextsRequest
from reground_mapper.mapper import Mapper, Settings
mapper = Mapper(Settings())
for call in (mapper.identify(), mapper.warm_up(), mapper.embed_texts(TextsRequest(texts=["red"]))):
    asyncio.run(call)
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    names = ("contrastive_model", "visual_model", "cache_dir", "device")
    given = {f"REGROUND_{name.upper()}": str(getattr(settings, name)) for name in names}
    given |= {"REGROUND_MAPPER_MODEL": "no/such-model", "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | given, check=True)


async def test_weights_in_bfloat16_and_in_shards(settings, dinov2, tmp_path):
    import torch

    folder = tmp_path / "sharded"
    type(dinov2[0]).from_pretrained(dinov2[1], dtype=torch.bfloat16).save_pretrained(folder, max_shard_size="60KB")
    shutil.copy(dinov2[1] / "preprocessor_config.json", folder)
    other, mapper = Mapper(settings.model_copy(update={"visual_model": str(folder)})), Mapper(settings)
    assert (await other.features())["visual"] != (await mapper.features())["visual"]
    assert (await other.embed(REQUEST))["visual"] == pytest.approx((await mapper.embed(REQUEST))["visual"], abs=0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "clip"}, "type 'clip', where DINOv2"),
        ({"use_swiglu_ffn": True}, "SwiGLU"),
        ({"hidden_act": "relu"}, "activation 'relu'"),
        ({"num_hidden_layers": 4}, "no tensor encoder.layer.3"),
    ],
)
async def test_another_architecture_is_refused(settings, dinov2, tmp_path, change, message):
    folder = shutil.copytree(dinov2[1], tmp_path / "other")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(ModelError, match=message):
        await Mapper(settings.model_copy(update={"visual_model": str(folder)})).warm_up()


@pytest.mark.model
async def test_the_real_models_tell_a_ring_from_what_it_surrounds():
    image = Image.new("RGB", (300, 300), "green")
    ImageDraw.Draw(image).ellipse((70, 70, 230, 230), "red")
    red = np.asarray(image)[..., 0] > 0
    shapes = [Shape.from_mask(red), Shape.from_mask(~red)]
    mapper = Mapper(Settings())
    found = await mapper.embed(EmbedRequest(photo=load_photo(image), shapes=shapes))
    names = await mapper.embed_texts(TextsRequest(texts=["a red circle.", "a green background.", "a dog."]))
    assert (found[CONTRASTIVE] @ names.T).argmax(1).tolist() == [0, 1]
    assert found["surface"][0] @ found["surface"][1] < 0.95
