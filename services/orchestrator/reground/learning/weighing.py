"""How far to trust each witness, from how well it predicts labels whose pictures it has not seen."""

from dataclasses import dataclass

import numpy as np

from reground.learning.testimony import FEATURES, NAMES, VLM, Testimony, softmax

# Before any label, the names and the VLM count as they do without examples, and the features share this weight.
FEATURES_AT_FIRST = 11.0
# They have all of it only where the names get this share of the labels wrong.
MISNAMED_IN_FULL = 0.7
# The standard deviations of those first guesses.
SPREAD_OF_NAMES, SPREAD_OF_VLM, SPREAD_OF_FEATURES = 0.5, 0.3, 4.0
# The share of wrong labels is guessed as though this many of that many had been found wrong.
WRONG_AT_FIRST = (2, 30)


@dataclass(frozen=True)
class Trust:
    weights: np.ndarray
    """Of the names, the VLM, and each feature."""
    by_words: np.ndarray
    """The same where the features have no say, as for a class without labels."""
    wrong: float
    """The share of the labels that are estimated to be wrong."""

    @classmethod
    def at_first(cls, features: int) -> Trust:
        weights = np.array([1, 1, *[FEATURES_AT_FIRST / features] * features], np.float32)
        return cls(weights, weights * (np.arange(len(weights)) < FEATURES.start), WRONG_AT_FIRST[0] / WRONG_AT_FIRST[1])


def weigh(held_out: Testimony, classes: int, corrected: int) -> Trust:
    """Each row's first class is its label. People have `corrected` some: those were wrong too."""
    witnesses, first = held_out.witnesses().astype(float), Trust.at_first(len(held_out.scores))
    # A label that is alone in its class says nothing about the features.
    witnesses[FEATURES, held_out.support[:, 0] == 0] = 0
    # Until the features can be judged: the better the names do, the less the examples are expected to add.
    misnamed = (np.sum(held_out.names.argmax(1) > 0) + 1) / (len(held_out.names) + 1)
    first.weights[FEATURES] *= np.clip(misnamed / MISNAMED_IN_FULL, np.mean(held_out.support[:, 0] > 0), 1)
    weights, wrong = _likeliest(witnesses, held_out, first.weights, classes, corrected)
    by_words, _ = _likeliest(witnesses[: FEATURES.start], held_out, first.weights[: FEATURES.start], classes, 0, wrong)
    return Trust(weights, np.pad(by_words, (0, len(held_out.scores))), wrong)


def _likeliest(
    witnesses: np.ndarray,
    held_out: Testimony,
    guess: np.ndarray,
    classes: int,
    corrected: int,
    known_wrong: float | None = None,
) -> tuple[np.ndarray, float]:
    """The weights, and the share of wrong labels, by expectation maximisation."""
    barred, guess, features = held_out.barred(), guess.astype(float), len(witnesses[FEATURES])
    barred[:, 0] = 0
    firmness = np.array([SPREAD_OF_NAMES, SPREAD_OF_VLM, *[SPREAD_OF_FEATURES] * features]) ** -2.0
    weights, wrong = guess.copy(), known_wrong or WRONG_AT_FIRST[0] / WRONG_AT_FIRST[1]

    def loss(weights: np.ndarray, counted: np.ndarray) -> float:
        right = softmax(np.tensordot(weights, witnesses, 1) + barred)[:, 0]
        return firmness @ (weights - guess) ** 2 / 2 - counted @ np.log(right + 1e-30)

    for _ in range(30):
        # Where the names mean little to one model, they will mean little to the other.
        guess[VLM] = min(weights[NAMES], 1)
        probabilities = softmax(np.tensordot(weights, witnesses, 1) + barred)
        doubts = doubt(probabilities[:, 0], wrong, classes)
        wrong = known_wrong or min(
            (doubts.sum() + corrected + WRONG_AT_FIRST[0]) / (len(doubts) + WRONG_AT_FIRST[1]), 0.3
        )
        counted = 1 - doubts
        # One step of Newton's method on the labels that are believed, with no weight below 0.
        centred = witnesses - np.einsum("wnk,nk->wn", witnesses, probabilities)[..., None]
        slope = centred[..., 0] @ counted - firmness * (weights - guess)
        spread = (centred * np.sqrt(probabilities * counted[:, None])).reshape(len(weights), -1)
        curvature = spread @ spread.T + np.diag(firmness)
        free = (weights > 0) | (slope > 0)
        step = np.zeros_like(weights)
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        before = loss(weights, counted)
        while loss(np.maximum(weights + step, 0), counted) > before and np.abs(step).max() > 1e-3:
            step /= 2
        weights = np.maximum(weights + step, 0)
        if np.abs(step).max() < 0.01:
            break
    return weights.astype(np.float32), float(wrong)


def doubt(probability: np.ndarray, wrong: float, classes: int) -> np.ndarray:
    """The probability that a label is wrong, from that of its class. No class is less likely for being rare."""
    by_mistake = wrong * (1 - probability) / max(classes - 1, 1)
    return by_mistake / (by_mistake + (1 - wrong) * probability)
