import math

import pytest
import torch

from reground_trainer.losses import (
    consistency_loss,
    contrastive_loss,
    match_loss,
    own_places,
    shares,
    similarity_loss,
    taught_loss,
)
from reground_trainer.objective import mixed
from reground_trainer.recipe import Recipe

G = torch.tensor([[[1.0, 0.6], [0.1, 0.0]]])
EQUIVALENT = torch.tensor([[[0.2, 0.4], [0.3, 0.0]]])
FAINT = torch.full((1, 2, 2), 0.1)


def test_similarity():
    assert similarity_loss(G, EQUIVALENT).item() == pytest.approx((0.64 + 0.04 + 0.04) / 4)


def test_consistency():
    # The mask is the top row. G: mean 0.8, deviation 0.2. The other: mean 0.3, deviation 0.1, 0.1 short of k / 2.
    assert consistency_loss(G, EQUIVALENT, 0.8).item() == pytest.approx(0.2 + 0.1 + 0.1)


def test_a_sum_of_exactly_k_is_inside_the_mask():
    assert consistency_loss(torch.tensor([[[0.5, 0]]]), torch.zeros(1, 1, 2), 0.5).item() == pytest.approx(0.25)


def test_each_pair_has_its_own_mask_and_an_empty_one_adds_nothing():
    maps = torch.cat([G, FAINT]).requires_grad_()
    loss = consistency_loss(maps, torch.cat([EQUIVALENT, FAINT]), 0.8)
    loss.backward()
    assert loss.item() == pytest.approx(0.4 / 2)
    assert maps.grad[0].flatten().tolist() == pytest.approx([0.25, -0.25, 0, 0])
    assert not maps.grad[1].any()


def test_a_mask_of_one_cell_has_a_finite_gradient():
    maps = torch.tensor([[[1.0, 0], [0, 0]]], requires_grad=True)
    loss = consistency_loss(maps, maps, 0.8)
    loss.backward()
    assert loss.item() == 0
    assert not maps.grad.any()


def test_the_hard_negative_makes_the_match_loss():
    # Negatives with odds 3 and 1 weigh 3/4 and 1/4.
    loss = match_loss(torch.zeros(1), torch.tensor([math.log(3), 0]))
    assert loss.item() == pytest.approx((math.log(2) + 0.75 * math.log(4) + 0.25 * math.log(2)) / 2)
    assert match_loss(torch.zeros(1), torch.zeros(0)).item() == pytest.approx(math.log(2) / 2)


def test_contrastive():
    assert contrastive_loss(torch.eye(2) * math.log(3), torch.eye(2)).item() == pytest.approx(-math.log(0.75))


def test_the_mix_moves_from_the_paraphrase_losses_to_the_base_loss():
    terms = {"match": 1.0, "paraphrase_match": 2.0, "sim": 3.0, "cst": 4.0}
    terms, recipe = {name: torch.tensor(value) for name, value in terms.items()}, Recipe(objective="selfeq", steps=5)
    assert [mixed(terms, recipe.base_share(step)).item() for step in range(5)] == [9, 7, 5, 3, 1]
    assert Recipe(objective="base", paraphrases=False).base_share(0) == 1


def test_a_place_that_every_phrase_lights_is_nobodys_own():
    dog, cat, absent = torch.tensor([[[1.0, 0, 1.2]], [[0, 1, 1.2]], [[0, 0, 1]]]).requires_grad_()
    places = own_places(torch.stack([dog, cat]), absent[None])
    assert places.argmax(1).tolist() == [0, 1] and not places.requires_grad
    assert places.sum(1).tolist() == pytest.approx([1, 1])


def test_a_taught_map_gains_nothing_by_its_scale_and_loses_by_going_flat():
    places = shares(G)
    assert taught_loss(G * 1e-6, places).item() == pytest.approx(0, abs=1e-6)
    assert taught_loss(FAINT, places).item() == pytest.approx((places * (4 * places).log()).sum().item())
    assert math.isfinite(taught_loss(torch.zeros_like(G), places).item())
