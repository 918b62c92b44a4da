from pathlib import Path

import pytest

from reground.evaluation.grid import load_grid
from reground.runs import Run
from reground_core.errors import InputError
from tests.runs.scenes import DATASET, coco, read


@pytest.mark.parametrize(
    ("grid", "typed"),
    [
        *((name, []) for name in ("table1", "table2", "table3", "table4", "table5", "feedback")),
        ("table5", ["--method", "paper-som", "--rounds", 3]),
    ],
)
def test_a_grid_gives_what_its_runs_give_alone_for_fewer_calls(reground, fake_vlm, grid, typed):
    coco(images=1)
    fake_vlm.mistakes = {"red": "blue"}
    reground("grid", grid, DATASET, "--out", "grid", "--seeds", 1, *typed)
    together, fake_vlm.prompts = len(fake_vlm.prompts), []
    for name in load_grid(grid).configurations:
        run = Run.open(Path("grid", name, "seed-1"))
        method = run.settings.setup.method.model_dump(exclude={"fast", "threshold", "version"})
        options = [f"--{option.replace('_', '-')}={value}" for option, value in method.items()]
        reground("evaluate", DATASET, "--out", name, *options)
        assert list(run.lines()) == list(Run.open(Path(name)).lines())
    assert together < len(fake_vlm.prompts)


def test_seeds_are_pooled_and_a_grid_resumes(reground, fake_vlm):
    coco()
    fake_vlm.mistakes = {"red": "blue"}
    Path("own.yaml").write_text("seeds: [3, 4]\nconfigurations:\n  alone: {feedback: none}\n  checked: {}\n")
    reground("grid", "own.yaml", DATASET, "--out", "grid")
    checked = read("grid/summary.json")["checked"]
    assert (checked["seeds"], checked["regions"], checked["accuracy"], checked["complete"]) == (2, 24, 1, True)
    assert (checked["less_the_first"]["regions"], checked["less_the_first"]["accuracy"]) == (24, 0.25)
    min(Path("grid/checked/seed-4").glob("results/*/*/*.json")).unlink()
    fake_vlm.prompts = []
    reground("grid", "own.yaml", DATASET, "--out", "grid")
    assert not fake_vlm.prompts and read("grid/summary.json")["checked"]["regions"] == 24
    assert "+25.0 (+25.0 to +25.0)" in reground("report", "grid")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("configurations: {a: {round: 1}}", "configurations.a.round"),
        ("configurations: {../a: {}}", "should match pattern"),
        ("configurations: {a: {seed: 1}}", "under `seeds`"),
        ("configurations: {a: {method: paper, fast: true}}", "fast goes with"),
        ("configurations: [", "does not parse"),
        ("", "is not a grid"),
    ],
)
def test_a_wrong_grid_names_its_cause(reground, text, cause):
    coco(images=1)
    Path("own.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        reground("grid", "own.yaml", DATASET, "--out", "grid")
