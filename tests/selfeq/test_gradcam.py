import pytest
import torch
import transformers
from skimage import data

from reground_core.images import load_photo
from reground_core.settings import Settings
from reground_trainer.losses import consistency_loss, similarity_loss
from reground_verifier.locate.finder import place
from reground_verifier.locate.gradcam import Trace, grad_cam, scaled
from reground_verifier.locate.models import load_matcher
from reground_verifier.locate.refine import tiles, with_tiles
from tests.selfeq import shapes

PHOTO = load_photo(data.chelsea())


def matcher_of(name):
    return load_matcher(name, Settings(dtype="float32", device="cpu"))


def selfeq_loss(matcher, photo, phrases):
    maps = scaled(grad_cam(matcher.trace(matcher.look(photo), phrases, (0, 1)), differentiable=True).sum(1))
    return similarity_loss(maps[:1], maps[1:]) + consistency_loss(maps[:1], maps[1:], 0.8)


def test_a_map_worked_out_by_hand():
    # Two heads, two tokens of which the second is the phrase's, and three keys of which the last two are the image.
    attention = torch.tensor([[[0.2, 0.4, 0.4], [0.5, 0.25, 0.25]], [[0.2, 0.4, 0.4], [0.1, 0.1, 0.8]]])
    gradient = torch.tensor([[[9.0, 9, 9], [9, 2, -4]], [[9, 9, 9], [9, 1, 0.5]]])
    logits = (attention.requires_grad_() * gradient).sum()[None]
    maps = grad_cam(Trace(logits, [attention], torch.tensor([[0, 1]]), torch.tensor([[1, 2]])))
    assert maps.flatten().tolist() == pytest.approx([(0.5 + 0.1) / 2, (0 + 0.4) / 2])
    assert not maps.requires_grad


def test_gradient_check_through_the_map_of_blip(blip):
    matcher, photo = matcher_of(blip), load_photo(shapes.draw(0)[0])
    matcher.model.double()
    # The head comes after all attention, so it reaches the map through the gradient alone: second order or nothing.
    head, query = matcher.model.itm_head, matcher.blocks[0].crossattention.self.query
    start = head.weight.detach().requires_grad_(), query.bias.detach().requires_grad_()
    del head.weight, query.bias

    def loss(weight, bias):
        head.weight, query.bias = weight, bias
        return selfeq_loss(matcher, photo, ["ring", "cross and bar"])

    assert all(gradient.norm() > 1e-3 for gradient in torch.autograd.grad(loss(*start), start))
    assert torch.autograd.gradcheck(loss, start, fast_mode=True, atol=1e-7, rtol=1e-4)


@pytest.mark.model
@pytest.mark.parametrize("path", ["norm", "layers.0.self_attn.k_proj"])
def test_gradient_check_through_the_map_of_a_vlm(family, path):
    """Its norms compute in float32, so this takes one larger step, along the gradient."""
    matcher = matcher_of(family("llava"))
    weight = matcher.decoder.module.get_submodule(path).weight.requires_grad_()
    [gradient] = torch.autograd.grad(selfeq_loss(matcher, PHOTO, ["cat", "small feline"]), weight)
    start, ends = weight.data.clone(), []
    for step in (1e-3, -1e-3):
        weight.data = start + step * gradient / gradient.norm()
        ends.append(selfeq_loss(matcher, PHOTO, ["cat", "small feline"]).item())
    assert gradient.norm() > 0.01
    assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(gradient.norm().item(), rel=0.03)


@pytest.mark.model
@pytest.mark.parametrize(("name", "side"), [("llava", 4), ("qwen3_vl", 4), ("smolvlm", 8)])
def test_packed_phrases_give_the_maps_of_the_models_own_forward_pass(family, name, side):
    phrases = ["a striped cat", "dog", "red <image> door"]
    matcher = matcher_of(family(name))
    trace = matcher.trace(matcher.look(PHOTO), phrases, (0, 1))
    maps = grad_cam(trace)
    assert maps.shape == (3, 2, side, side)

    model = transformers.AutoModelForImageTextToText.from_pretrained(family(name), attn_implementation="eager")
    processor, tokenizer = matcher.processor, matcher.processor.tokenizer
    content = [{"type": "image"}, {"type": "text", "text": "Is there any dog in the image?"}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    sizes = {"size": {"longest_edge": 512}} if name == "smolvlm" else {}
    square = PHOTO.pixels.resize((512, 512), 1, reducing_gap=3)
    inputs = processor(text=[text], images=[[square]], return_tensors="pt", **sizes)
    output, ids = model(**inputs, output_attentions=True), inputs["input_ids"][0]
    yes, no = (tokenizer.encode(word if text[-1].isspace() else f" {word}")[0] for word in ("Yes", "No"))
    logit = output.logits[0, -1, yes] - output.logits[0, -1, no]
    [gradient] = torch.autograd.grad(logit, output.attentions[0])
    word = ids.tolist().index(tokenizer.encode(" dog")[0])
    expected = (output.attentions[0] * gradient.relu())[0, :, word, ids == processor.image_token_id].mean(0)
    assert trace.logits[1].item() == pytest.approx(logit.item(), abs=1e-3)
    torch.testing.assert_close(maps[1, 0].flatten(), expected, rtol=1e-2, atol=expected.max().item() / 1000)


def test_blips_score_is_its_match_head_whatever_the_padding(blip):
    matcher, (picture, _) = matcher_of(blip), shapes.draw(0)
    look = matcher.look(load_photo(picture))
    padded, alone = (matcher.trace(look, phrases, (0, 1)) for phrases in (["ring", "cross and bar"], ["ring"]))
    no, yes = matcher.model(**matcher.processor(picture, "ring", return_tensors="pt")).itm_score[0]
    assert padded.logits[0].item() == pytest.approx((yes - no).item(), abs=1e-5)
    torch.testing.assert_close(grad_cam(padded)[0], grad_cam(alone)[0])


def test_the_point_and_box_are_in_pixels_around_the_highest_peak():
    heat = torch.zeros(8, 8)
    heat[1, 6], heat[6, 1] = 3e-6, 2e-6
    found = place("x", heat, (800, 80), 0.5)
    assert found.point_xy == pytest.approx((650, 15), abs=2)
    assert found.box_xyxy == pytest.approx((600, 10, 700, 20), abs=15)
    assert (found.heat_map[1][6], found.heat_map[6][1], found.heat_map[0][0]) == (1, 0.667, 0)


def test_a_flat_map_gives_the_centre_and_the_whole_image():
    found = place("x", torch.full((8, 8), 0.3), (100, 50), 0.5)
    assert found.point_xy == pytest.approx((50, 25), abs=0.5)
    assert found.box_xyxy == (0, 0, 100, 50)


def test_tiles_overlap_by_half_and_none_is_empty():
    assert tiles((8, 4), 3)[:4] == [(0, 0, 4, 2), (2, 0, 6, 2), (4, 0, 8, 2), (0, 1, 4, 3)]
    assert set(tiles((1, 1), 3)) == {(0, 0, 1, 1)}


def test_the_tile_that_matches_best_decides_between_two_places():
    whole, tiled, logits = torch.zeros(2, 8, 8), torch.zeros(9, 2, 8, 8), torch.zeros(9, 2)
    # The top right tile is hottest in its own top right corner, and the bottom left one in its bottom left.
    tiled[2, :, 0, 7], tiled[6, :, 7, 0] = 1, 1
    logits[2, 0], logits[6, 1] = 3, 3
    heats = with_tiles(whole, tiled, logits)
    assert [divmod(int(heat.argmax()), 16) for heat in heats] == [(0, 15), (15, 0)]
    assert heats[0, 15, 0].item() == pytest.approx(torch.e**-3)


@pytest.mark.model
def test_packed_tiles_give_the_maps_of_each_alone(family):
    matcher, phrases = matcher_of(family("smolvlm")), ["a striped cat", "dog"]
    packed = matcher.trace(matcher.tiles(PHOTO, 2).looks[0], phrases, (0, 1))
    maps, tower = grad_cam(packed), matcher.encoder.patches
    for index, window in enumerate(tiles(PHOTO.size_wh, 2)):
        alone = matcher.trace(matcher._read(tower.tokens(tower.grid(PHOTO, window))), phrases, (0, 1))
        expected, own = grad_cam(alone), slice(2 * index, 2 * index + 2)
        torch.testing.assert_close(packed.logits[own], alone.logits, rtol=0, atol=1e-4)
        torch.testing.assert_close(maps[own], expected, rtol=1e-2, atol=expected.max().item() / 1000)
