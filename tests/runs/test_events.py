"""The index of a long log of decisions never changes what stands."""

import numpy as np
import pytest

from benchmarks.large_run import write_run
from reground.runs import Run, events
from reground.runs.reviews import Choice
from tests.runs.scenes import editing


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "WORTH_SAVING", 20)
    folder = write_run(tmp_path, "audit", regions=60, classes=3, crowded=0, decisions=30)
    reviews = Run.open(folder).state.reviews
    reviews.decide([Choice(0, "change", "new"), Choice(1, "remove"), Choice(2, "skip"), Choice(3, "remove")], "ann")
    reviews.undo("ann")
    assert (folder / events.INDEX).exists()
    return folder


def standing(reviews):
    return reviews.labels.tolist(), list(map(reviews.standing, range(len(reviews.labels)))), reviews.problems()


def drop_a_line(folder):
    log = folder / "reviews.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[1:]))


def rename_in_place(folder):
    log = folder / "reviews.jsonl"
    log.write_bytes(log.read_bytes().replace(b'"label":"class 1"', b'"label":"class 2"', 1))


def change_the_dataset(folder):
    with editing(folder.parent / "data/instances.json") as document:
        document["annotations"] = document["annotations"][:9:-1]
        for annotation in document["annotations"][:20]:
            annotation["category_id"] = 0


def cut_the_index(folder):
    (folder / events.INDEX).write_bytes((folder / events.INDEX).read_bytes()[:500])


@pytest.mark.parametrize("change", [lambda _: None, drop_a_line, rename_in_place, change_the_dataset, cut_the_index])
def test_the_index_gives_what_the_log_gives(folder, change):
    change(folder)
    indexed = [standing(Run.open(folder).state.reviews) for _ in range(2)]
    (folder / events.INDEX).unlink()
    assert indexed == [standing(Run.open(folder).state.reviews)] * 2


def test_indexed_lines_are_not_matched_again(folder, monkeypatch):
    matched, find = [], events.Matcher.find
    monkeypatch.setattr(events.Matcher, "find", lambda own, made: matched.append(made.author) or find(own, made))
    assert np.count_nonzero(Run.open(folder).state.reviews.labels >= 0) >= 28
    assert matched == ["ann"] * 4


def test_a_log_that_is_mended_during_a_review_is_read_again(folder):
    reviews = Run.open(folder).state.reviews
    drop_a_line(folder)
    reviews.decide([Choice(5, "remove")], "ann")
    assert standing(reviews) == standing(Run.open(folder).state.reviews)
