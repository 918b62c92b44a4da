import pytest

from reground.learning.blindness import blindness
from reground.results import Check, RegionResult, Round


def result(label, confidence=0.95, yes=0.9):
    rounds = [Round(round=0, label=label, checks=[Check(label=label, yes=yes)])]
    return RegionResult(label=label, status="unsure", confidence=confidence, rounds=rounds)


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ([result("cell")] * 59 + [result("clot")], "59 of 60 answers are 'cell'"),
        ([result("cell", 0.5), result("clot", 0.5)] * 30, "sure of 0 of 60"),
        ([result("cell", yes=0.1), result("clot", yes=0.2), result("cell")] * 20, "dispute 40 of 60"),
    ],
)
def test_each_sign_is_named(results, words):
    assert words in blindness(results)


def test_varied_answers_and_few_answers_raise_no_warning():
    assert blindness([result("cat"), result("dog", 0.5, yes=0.1), result("cat", 0.6)] * 20) is None
    assert blindness([result("cat", 0.1)] * 20) is None
