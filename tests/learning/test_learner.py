from dataclasses import replace

import numpy as np
import pytest

from reground.learning import learner as module
from reground.learning.learner import Learner
from reground.learning.order import most_teaching
from reground.learning.ridge import Ridge
from reground.learning.rows import NO_CLASS
from reground.learning.testimony import VLM
from tests.learning.worlds import World, unit


def right(predictions, truths):
    return (predictions.classes[:, 0] == truths).mean()


def believe(rows, classes):
    rows.beliefs.classes[:, 0], rows.beliefs.probabilities[:, 0] = classes, 0.9


@pytest.mark.parametrize(("count", "held"), [(30, 6), (200, 6), (200, 90)])
def test_holding_a_picture_out_equals_a_fit_without_it(count, held):
    world = World()
    vectors, labels = world.scatter(count).astype(np.float32), world.truths(count)
    parts = [(slice(0, 9), slice(0, held))]
    without = Ridge(vectors, labels, 5).predict(vectors[:9], vectors[:held], labels[:held], parts)
    refit = Ridge(vectors[held:], labels[held:], 5).predict(vectors[:9], vectors[:0], labels[:0], [])
    for got, wanted in zip(without, refit, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_without_labels_the_answers_are_those_of_the_names_and_the_vlm():
    world = World(named=True)
    regions = world.rows(truths := world.truths(50))
    assert right(Learner(regions, world.names).predictions, truths) > 0.9
    believe(regions, 3)
    predictions = Learner(regions, world.names).predictions
    assert (predictions.classes[:, 0] == 3).mean() > 0.9


@pytest.mark.parametrize(("each", "least"), [(1, 0.6), (5, 0.97)])
def test_examples_overrule_names_that_mean_nothing(each, least):
    world = World()
    learner = Learner(world.rows(truths := world.truths(300)), world.names, world.examples(each))
    assert right(learner.predictions, truths) > least


def test_the_feature_that_predicts_the_labels_gets_the_weight():
    world = World()
    learner = Learner(world.rows([0]), world.names, world.examples(8))
    learner.refresh()
    assert learner.trust.weights[3] > 3 * learner.trust.weights[2]


@pytest.mark.parametrize("knows", [True, False])
def test_the_vlm_is_weighed_like_any_witness(knows):
    world = World(noise=4)
    examples = world.examples(12)
    believe(examples, examples.labels if knows else world.truths(60))
    learner = Learner(world.rows([0]), world.names, examples)
    learner.refresh()
    assert (learner.trust.weights[VLM] > 0.3) == knows


def test_a_class_without_examples_can_win():
    world = World(named=True)
    learner = Learner(world.rows(truths := world.truths(300)), world.names, world.examples(5, [0, 1, 2]))
    assert (learner.predictions.classes[truths > 2, 0] == truths[truths > 2]).mean() > 0.9


def test_a_class_whose_name_says_nothing_is_learnt_beside_well_named_ones():
    world = World(classes=10, named=True)
    world.names[0] = -world.names.mean(0)
    learner = Learner(world.rows(truths := world.truths(300)), world.names, world.examples(5))
    assert (learner.predictions.classes[truths == 0, 0] == 0).mean() > 0.9


def test_a_region_unlike_every_example_is_not_forced_into_a_class():
    world = World(classes=2)
    regions = world.rows(world.truths(100))
    for vectors in regions.vectors.values():
        vectors[:10] = unit(world.scatter(10))
    predictions = Learner(regions, world.names, world.examples(5)).predictions
    assert predictions.strange.tolist() == [True] * 10 + [False] * 90
    assert predictions.probabilities[:10].max() < 0.5


def test_examples_never_inform_their_own_picture():
    world = World(noise=6)
    examples = world.rows(world.truths(40), world.truths(40))
    regions = replace(examples, labels=np.full(40, NO_CLASS))
    learner = Learner(regions, world.names, examples)
    assert right(learner.predictions, examples.labels) < 0.45
    np.testing.assert_array_equal(learner.predict(regions).classes[:, 0], learner.predictions.classes[:, 0])
    assert right(learner.predict(replace(regions, pictures=regions.pictures + 999)), examples.labels) > 0.6


def test_probabilities_are_about_as_high_as_the_answers_are_right():
    world = World(noise=3)
    predictions = Learner(world.rows(truths := world.truths(900)), world.names, world.examples(20)).predictions
    assert predictions.probabilities[:, 0].mean() == pytest.approx(right(predictions, truths), abs=0.1)


def test_decisions_teach_within_one_picture_and_can_be_taken_back():
    world = World()
    learner = Learner(world.rows(truths := world.truths(200), a_picture=200), world.names)
    before = learner.predictions
    for row in range(30):
        learner.decide(row, truths[row])
    assert right(learner.predictions, truths) > 0.95
    for row in range(30):
        learner.decide(row, NO_CLASS)
    np.testing.assert_array_equal(learner.predictions.probabilities, before.probabilities)


@pytest.mark.parametrize("classes", [3, 20])
def test_updating_shortlists_agrees_with_fitting_again(classes, monkeypatch):
    world = World(classes + 1)
    regions = world.rows(truths := world.truths(400))
    quick, exact = (Learner(regions, world.names[:classes]) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(module, "SMALL", 0)
        for row in range(150):
            quick.decide(row, (truths[row] + 1) % classes if row == 7 else truths[row])
            exact.decide(row, truths[row])
            if row % 5 == 0:
                quick.refresh()
        quick.decide(7, truths[7])
        updated = quick.predictions
    assert (updated.classes[:, 0] == exact.predictions.classes[:, 0]).mean() > 0.98
    assert np.abs(updated.probabilities[:, 0] - exact.predictions.probabilities[:, 0]).mean() < 0.02
    assert (updated.classes[truths == classes, 0] == classes).mean() > 0.9


def test_the_first_questions_cover_the_classes():
    world = World(classes=8)
    learner = Learner(world.rows(truths := world.random.choice(8, 800, p=[0.65, *[0.05] * 7])), world.names)
    asked = most_teaching(learner, np.arange(800), 24)
    assert len(set(asked)) == 24
    assert len(set(truths[asked])) == 8


@pytest.mark.parametrize(("count", "a_picture"), [(30, 3), (30, 30), (40, 20), (600, 6)])
def test_an_audit_finds_swapped_labels_and_spares_the_rest(count, a_picture):
    world = World(classes=3, noise=0.7)
    truths = np.arange(count) % 3
    swapped = np.arange(count) % 10 == 0
    labels = np.where(swapped, (truths + 1) % 3, truths)
    doubts = Learner(world.rows(truths, labels, a_picture), world.names).predictions.doubts
    assert doubts[swapped].min() > np.quantile(doubts[~swapped], 0.95)
    assert (doubts[~swapped] > 0.5).sum() < swapped.sum() / 2
    assert (Learner(world.rows(truths, truths, a_picture), world.names).predictions.doubts > 0.5).sum() == 0


def test_a_rare_class_is_no_suspect_unless_its_name_speaks_against_it():
    truths = np.array([3, *[0, 1, 2] * 30, 4, *[0, 1, 2] * 30, 4])
    world = World()
    assert Learner(world.rows(truths, truths), world.names).predictions.doubts[truths > 2].max() < 0.2
    world = World(named=True)
    doubts = Learner(world.rows([0, *truths[1:]], truths), world.names).predictions.doubts
    assert doubts.argmax() == 0
