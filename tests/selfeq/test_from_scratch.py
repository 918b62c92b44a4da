"""A tiny BLIP learns drawn shapes from their names alone: it never sees a box."""

import numpy as np
import pytest
from typer.testing import CliRunner

from reground.cli import app
from reground.evaluation.pointing import is_hit
from reground_core.images import load_photo
from reground_core.settings import Settings
from reground_trainer.recipe import Recipe
from reground_trainer.training import train
from reground_verifier.locate.finder import Finder
from reground_verifier.locate.models import load_matcher
from tests.selfeq import shapes

UNSEEN = range(1000, 1040)


def settings(model):
    return Settings(model=str(model), dtype="float32", device="cpu", locate_layers="0,1")


@pytest.fixture(scope="module")
def many_pairs(tmp_path_factory):
    return shapes.write(tmp_path_factory.mktemp("many"), range(200))


@pytest.fixture(scope="module")
def taught(blip, many_pairs, tmp_path_factory):
    """It knows each shape's first name."""
    out = tmp_path_factory.mktemp("taught")
    recipe = Recipe(steps=250, full=True, objective="base", paraphrases=False, learning_rate=2e-3)
    train(many_pairs, out, settings(blip), recipe)
    return out


def measure(model):
    """The hits by first name and by synonym, and the self-consistency."""
    finder, rows = Finder(load_matcher(str(model), settings(model)), (0, 1)), []
    for picture, boxes in map(shapes.draw, UNSEEN):
        found = finder.find(load_photo(picture), [*boxes, *(shapes.NAMES[name] for name in boxes)])
        agreement = np.corrcoef([np.ravel(each.heat_map) for each in found])
        for index, box in enumerate(boxes.values()):
            hits = [is_hit(each.point_xy, [box]) for each in found[index::2]]
            rows.append((*hits, agreement[index, 2 + index] - agreement[index, 3 - index]))
    return np.mean(rows, 0)


def test_it_points_at_the_named_shape(taught):
    # Pointing at either shape would hit half.
    assert measure(taught)[0] > 0.7


def test_tuning_beats_its_control(taught, many_pairs, tmp_path):
    def tuned(seed, **given):
        recipe = Recipe(steps=150, full=True, learning_rate=1e-3, seed=seed, **given)
        train(many_pairs, out := tmp_path / f"{recipe.objective}{seed}", settings(taught), recipe)
        return measure(out)

    ours, control = (np.mean([tuned(seed, **given) for seed in (0, 1)], 0) for given in ({}, {"objective": "base"}))
    assert (ours >= control).all()
    assert ours[1] > measure(taught)[1] + 0.3


def test_choosing_layers(taught, tmp_path):
    shapes.write(tmp_path, UNSEEN)
    (tmp_path / "1000.png").write_bytes(b"")
    command = ["choose-layers", str(tmp_path / "phrases.jsonl"), "--model", str(taught)]
    lines = CliRunner().invoke(app, command, catch_exceptions=False).output.splitlines()
    alone = [float(line.split()[1].rstrip("%")) for line in lines if line.startswith("    ")]
    assert any(line.startswith("left out: 1000.png") for line in lines)
    assert "of the 78 phrases" in lines[-2] and float(lines[-2].split()[2].rstrip("%")) >= max(alone) > 60
    assert str(np.argmax(alone)) in lines[-1].removeprefix("REGROUND_LOCATE_LAYERS=").split(",")
