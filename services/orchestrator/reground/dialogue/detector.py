"""A detector as a witness: where it found the region, it also said which class it took it for."""

import numpy as np

from reground.evidence import Evidence
from reground_core.finding import Found
from reground_core.vocabulary import Vocabulary

KEY = "detector "
# The weight of its log-probabilities, and the probability of a class that it did not name.
WEIGHT, UNMENTIONED = 2.0, 0.001


def evidence(found: Found) -> Evidence:
    return Evidence(said={KEY + wording: chance for wording, chance in found.names.items()})


def with_detector(logprobs: np.ndarray, known: Evidence, vocabulary: Vocabulary) -> np.ndarray:
    """Each class's log-probability, after what a detector said of the region, if one did."""
    if not any(key.startswith(KEY) for key in known.said):
        return logprobs
    chances = [known.said.get(KEY + category.wordings[0], UNMENTIONED) for category in vocabulary.categories]
    total = logprobs + WEIGHT * np.log(np.array(chances, float).clip(UNMENTIONED))
    return total - np.logaddexp.reduce(total)
