"""The default models, on scikit-image's photographs."""

import pytest
from skimage import data

from reground import Grounder
from reground.evaluation.pointing import is_hit
from reground_core.profiles import locating_weights
from reground_core.settings import DEFAULT_MODEL, Settings


def test_only_the_pair_of_models_that_was_fitted_has_a_witness():
    siglip = Settings().contrastive_model
    assert locating_weights(f"{DEFAULT_MODEL}@abc", f"{siglip}@def")
    assert not locating_weights(DEFAULT_MODEL, "other/siglip") and not locating_weights("other/vlm", siglip)


@pytest.mark.model
def test_present_tells_what_is_there_from_what_is_not():
    with Grounder() as grounder:
        spoon, person, dog = grounder.locate(data.coffee(), ["a silver spoon", "a person", "The dog"])
    assert spoon.present > 0.5 > max(person.present, dog.present)
    assert is_hit(spoon.point_xy, [(320, 60, 430, 330)])
