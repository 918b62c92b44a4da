"""Folders that a release wrote. Their paths were made relative, and nothing else was changed."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from reground.runs import Run, migration, work
from reground_core.errors import InputError
from tests.datasets.samples import put
from tests.runs.scenes import editing, labels, read

FIXTURES = Path(__file__).parent
DECIDED = ["red", "lime", "blue", "yellow", "red", "green", "blue", "yellow"]


@pytest.fixture(autouse=True)
def stored(reground):
    shutil.copytree(FIXTURES / "format1", ".", dirs_exist_ok=True)


def test_a_run_opens_with_its_answers_decisions_and_calibration(reground, fake_vlm):
    before = read("run/results/0000/0000000.4.0.json")["regions"]
    reground("report", "run")
    reground("export", "run", "--out", "named.json", "--calibration", "calibration.json", "--replace")
    assert labels("named.json") == ["red", "navy", "blue", "yellow"]
    lines = list(Run.open("run").lines())
    for name in ("label", "confidence", "status", "given", "region_id"):
        assert [line[name] for line in lines] == [region[name] for region in before]
    assert [line.get("review", {}).get("action") for line in lines] == [None, "change", "skip", None]
    assert read("run/format1/results/0000/0000000.4.0.json")["regions"] == before and not fake_vlm.prompts
    put(Path("run/run.json"), read("run/run.json") | {"format": 3})
    with pytest.raises(InputError, match="format 3"):
        reground("report", "run")


def test_an_audit_resumes_on_a_dataset_that_changed_before_the_upgrade(reground):
    with editing("weekly/annotations.json") as document:
        for item in document["annotations"]:
            item["id"] += 1
    assert len(list(Run.open("audit").lines())) == 8
    reground("audit", "weekly/annotations.json", "--out", "audit")
    reground("export", "audit", "--out", "fixed.json")
    assert labels("fixed.json") == DECIDED


def test_figures_need_no_dataset(reground):
    before = {name: read(f"{name}/summary.json") for name in ("audit", "pointing")}
    shutil.rmtree("weekly")
    for name, figures in (("audit", ["regions", "complete", "calls"]), ("pointing", ["accuracy", "kind", "complete"])):
        summary = Run.open(name).summary
        assert [summary[figure] for figure in figures] == [before[name][figure] for figure in figures]
    assert not Run.open("jobs/0123456789abcdef").summary["complete"]


def test_an_evaluation_goes_on_where_it_stopped(reground):
    reground("evaluate", "weekly/annotations.json", "--phrases", "--locate-tiles", "3", "--out", "pointing")
    reground("evaluate", "weekly/annotations.json", "--method", "one-shot", "--out", "jobs/0123456789abcdef")
    assert read("pointing/summary.json")["accuracy"] == read(FIXTURES / "format1/pointing/summary.json")["accuracy"]
    summary = read("jobs/0123456789abcdef/summary.json")
    assert [summary[name] for name in ("computed", "regions", "failed")] == [4, 8, 0]


def test_a_skip_still_withdraws_the_decision_before_it(reground):
    with open("run/reviews.jsonl", "a") as log:
        log.write('{"image": "0.png", "region_id": 1, "action": "skip"}\n')
    reground("export", "run", "--out", "named.json")
    assert "navy" not in labels("named.json")
    assert list(Run.open("run").lines())[1]["review"]["action"] == "skip"


def test_an_image_that_failed_whole_keeps_its_cause():
    old = Path("audit/results/0000/0000001.4.0.json")
    kept = "region_id", "area", "given", "given_category"
    regions = [{name: region[name] for name in kept} for region in read(old)["regions"]]
    failed = [region | {"status": "failed", "error": "it is cut short"} for region in regions]
    put(old.rename(old.with_name("0000001.4.4.json")), {"index": 1, "image": "1.png", "regions": failed})
    assert Run.open("audit").summary["errors"] == {"it is cut short": 4}


def test_a_kill_at_any_write_damages_nothing(monkeypatch):
    write = migration.write_atomically
    for last in count():
        folder, writes = shutil.copytree("audit", f"audit-{last}"), count()

        def dying(path, content, last=last, writes=writes):
            write(path, content)
            if next(writes) == last:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(migration, "write_atomically", dying), patch.setattr(work, "write_atomically", dying)
            try:
                Run.open(folder)
                break
            except KeyboardInterrupt:
                pass
        run = Run.open(folder)
        run.export(f"{last}.json")
        assert labels(f"{last}.json") == DECIDED and len(list(run.lines())) == 8
    assert last > 6


def test_a_neighbour_that_takes_over_an_id_does_not_take_the_decision(reground):
    with editing("run/results/0000/0000000.4.0.json") as result:
        result["regions"][2]["box_xyxy"] = [60, 0, 110, 80]
    with editing() as document:
        document["annotations"][2] |= {"id": 1, "bbox": [60, 0, 50, 80], "category_id": 2}
        del document["annotations"][1]
    assert "'navy' is not applied" in reground("export", "run", "--out", "named.json")
    assert "navy" not in labels("named.json")
