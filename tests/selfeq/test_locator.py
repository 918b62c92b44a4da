import asyncio

import numpy as np
import pytest
import transformers
from PIL import Image
from skimage import data

from reground import Grounder
from reground_core.encoders.service import Encoders
from reground_core.errors import InputError, ModelError
from reground_core.images import load_photo
from reground_core.prompts import Prompts
from reground_core.protocols import LocateRequest
from reground_core.settings import Settings
from reground_core.vlm.backends import Backends
from reground_verifier.locate import PHRASES_AT_ONCE, build_locator
from tests.selfeq import shapes

CAT = data.chelsea()


def locator_of(**given):
    settings = Settings(dtype="float32", device="cpu", **given)
    return build_locator(settings, Backends(settings), Prompts(settings.prompts), Encoders(settings))


def locate(locator, phrases, image=CAT):
    return asyncio.run(locator.locate(LocateRequest(photo=load_photo(image), phrases=phrases)))


def test_building_loads_nothing_and_a_server_alone_cannot_locate(tmp_path):
    served = {"backend": "vllm", "vlm_url": "http://127.0.0.1:1"}
    assert locator_of(**served) is None
    with pytest.raises(ModelError, match=r"no config\.json"):
        locate(locator_of(locate_model=str(tmp_path), **served), ["cat"])


def test_blip_locates_beside_another_verifier(blip):
    phrases = [f"{'ring ' * count}bar" for count in range(PHRASES_AT_ONCE + 2)]
    found = Grounder(locate_model=blip, adapter="the-verifiers", dtype="float32").locate(CAT, [*phrases, "bar"])
    assert [each.phrase for each in found] == [*phrases, "bar"]
    assert found[0] == found[-1]
    [alone] = locate(locator_of(locate_model=blip), phrases[-1:])
    assert np.allclose(alone.heat_map, found[-2].heat_map, atol=0.002)


@pytest.mark.parametrize("layers", ["2", "-1", "one", ",", "0.5"])
def test_wrong_layers_are_named(blip, layers):
    with pytest.raises(InputError, match="from 0 to 1"):
        locate(locator_of(locate_model=blip, locate_layers=layers), ["ring"])


def test_a_blip_without_a_match_head_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no match head"):
        locate(locator_of(locate_model=shapes.save_blip(tmp_path, transformers.BlipModel)), ["ring"])


@pytest.mark.model
def test_a_model_that_cannot_be_traced_is_named(family):
    with pytest.raises(ModelError, match=r"cannot locate with gemma3.*REGROUND_LOCATE_MODEL"):
        locate(locator_of(model=family("gemma3")), ["cat"])


@pytest.mark.model
def test_a_template_without_the_phrase_is_refused(family, tmp_path):
    (tmp_path / "locate.j2").write_text("Is it there?")
    with pytest.raises(InputError, match="must hold"):
        locate(locator_of(model=family("llava"), prompts=tmp_path), ["cat"])


@pytest.mark.model
@pytest.mark.parametrize("name", ["smolvlm", "llava", "qwen3_vl"])
def test_any_image_and_phrase_give_a_place_inside_the_image(family, name):
    locator = locator_of(model=family(name))
    for size_wh in [(1, 1), (12, 3000)]:
        for found in locate(locator, ["a", "?", "고양이", "{{ x }} <image>"], Image.new("RGB", size_wh, "red")):
            (x1, y1, x2, y2), (x, y) = found.box_xyxy, found.point_xy
            assert 0 <= x1 <= x <= x2 <= size_wh[0] and 0 <= y1 <= y <= y2 <= size_wh[1]
            assert 0 <= found.present <= 1
            assert np.min(found.heat_map) == 0 and np.max(found.heat_map) <= 1


@pytest.mark.model
def test_long_phrases_take_a_pass_each_and_longer_ones_are_refused(family):
    locator, tokens = locator_of(model=family("smolvlm"), locate_tiles=3), []
    locate(locator, ["cat"])
    locator._finder._matcher.decoder.module.norm.register_forward_hook(lambda _, __, out: tokens.append(out.shape[1]))
    assert len(locate(locator, [digit * 150 for digit in "1234"])) == 4
    assert 9 * 150 < max(tokens) < 9 * 200
    with pytest.raises(InputError, match="over the limit of 200"):
        locate(locator, ["고양이" * 160])


@pytest.mark.model
def test_further_phrases_need_no_vision_pass(family):
    locator, passes = locator_of(model=family("llava")), []
    locate(locator, ["cat"])
    locator._finder._matcher.model.model.vision_tower.register_forward_hook(lambda *_: passes.append(1))
    locate(locator, ["dog", "eye"])
    assert not passes
    locate(locator, ["dog"], CAT[::-1])
    assert passes == [1]
