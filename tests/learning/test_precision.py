import numpy as np
import pytest

from reground.learning.precision import RISK, Outcome, Tally, checks_needed, judge, risk_of_attempt


def batch(size, checks):
    return np.array([*checks, *[Outcome.OPEN] * (size - len(checks))])


def test_the_checks_that_it_asks_for_are_those_that_it_takes():
    for size in (200, 300, 4000):
        needed = checks_needed(size, 0.95)
        assert 50 < needed < 85
        assert judge(batch(size, [Outcome.RIGHT] * needed), 0.95).proved
        assert judge(batch(size, [Outcome.RIGHT] * (needed - 1)), 0.95).needed == 1


@pytest.mark.parametrize(("size", "errors"), [(200, 7), (300, 12), (1000, 48)])
def test_stopping_at_the_first_proof_is_wrong_no_more_often_than_the_risk(size, errors):
    """Exact: the probability of each count of errors is carried from one check to the next."""
    reached, failed = {0: 1.0}, 0.0
    for checked in range(1, 160):
        following = {}
        for wrong, probability in reached.items():
            rate = (errors - wrong) / (size - checked + 1)
            following[wrong] = following.get(wrong, 0) + probability * (1 - rate)
            following[wrong + 1] = following.get(wrong + 1, 0) + probability * rate
        reached = {}
        for wrong, probability in following.items():
            if wrong > 2 or not probability:
                continue
            if judge(batch(size, [Outcome.WRONG] * wrong + [Outcome.RIGHT] * (checked - wrong)), 0.95).proved:
                failed += probability * (errors - wrong > 0.05 * (size - checked))
            else:
                reached[wrong] = probability
    assert 0 < failed <= risk_of_attempt(0)


def test_all_attempts_together_stay_within_the_risk():
    assert sum(map(risk_of_attempt, range(1000))) <= RISK


def test_decisions_count_only_in_the_random_order():
    verdict = judge(batch(1000, [Outcome.RIGHT, Outcome.OPEN, *[Outcome.RIGHT] * 500]), 0.95)
    assert (verdict.checked, verdict.proved) == (1, False)


def test_a_region_that_is_gone_holds_nothing_up():
    assert judge(batch(1000, [Outcome.GONE, *[Outcome.RIGHT] * 80]), 0.95).proved


def test_a_proof_outlasts_later_decisions_but_not_the_loss_of_a_check():
    outcomes = batch(1000, [Outcome.RIGHT] * checks_needed(1000, 0.95))
    tally = judge(outcomes, 0.95).tally
    outcomes[700:] = Outcome.RIGHT
    assert not judge(outcomes, 0.95).proved
    assert judge(outcomes, 0.95, proved_at=tally).proved
    assert not judge(outcomes, 0.99, proved_at=tally).proved
    outcomes[3] = Outcome.OPEN
    assert not judge(outcomes, 0.95, proved_at=tally).proved


def test_errors_found_later_can_refute_a_proof():
    outcomes = batch(1000, [Outcome.RIGHT] * 80)
    outcomes[100:900:2] = Outcome.WRONG
    outcomes[900:] = Outcome.CHANGED
    assert judge(outcomes, 0.95, proved_at=Tally(0, 920)).proved is False


def test_a_bad_batch_is_given_up_early():
    assert not judge(batch(1000, [Outcome.WRONG]), 0.95).hopeless
    assert judge(batch(1000, [Outcome.WRONG, Outcome.RIGHT] * 4), 0.95).hopeless
