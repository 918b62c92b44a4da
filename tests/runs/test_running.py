import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

from reground.runs import Run, RunSpec
from reground.runs.flight import PixelBudget
from reground.runs.folder import exclusively
from reground.runs.following import Inputs, choose_method
from reground_core.datasets import open_dataset
from reground_core.errors import InputError, ModelError, UnavailableError
from reground_core.settings import Settings
from reground_core.usage import Usage
from reground_core.vlm import Generated
from tests.datasets.samples import put
from tests.fakes import FakeVLM, fake_stack
from tests.runs.scenes import CLASSES, DATASET, coco, editing, finished, read, sam, sheet


def test_evaluate_counts_crowds_small_regions_and_failures(reground, fake_vlm):
    coco(images=4, changes={0: {"iscrowd": 1}, 1: {"area": 5}, 2: {"bbox": [900, 900, 5, 5]}})
    Path("data/images/1.png").write_bytes(Path("data/images/1.png").read_bytes()[:80])
    Path("data/images/2.png").unlink()
    fake_vlm.mistakes = {"yellow": "green"}
    printed = reground("evaluate", DATASET, "--min-area", 10, "--out", "run")
    summary = read("run/summary.json")
    assert summary["left_out"] == {"crowd": 1, "small": 1}
    assert (summary["regions"], summary["failed"], summary["accuracy"]) == (14, 9, 5 / 14)
    assert summary["accuracy_by_round"][0] == 3 / 14 and summary["accuracy_by_round"][-1] == 5 / 14
    assert (summary["wrong_to_right"], summary["right_to_wrong"]) == (2, 0)
    assert "2.png: the image file is missing" in printed
    assert "0.png, region 2" in Path("run/problems.txt").read_text()
    progress = Run.open(Path("run")).progress()
    assert (progress.done, progress.total, progress.failed, progress.complete) == (14, 14, 9, True)


def test_an_image_that_failed_whole_is_tried_again(reground):
    coco()
    Path("data/images/1.png").rename("aside.png")
    reground("evaluate", DATASET, "--out", "run")
    before = read("run/summary.json")
    Path("aside.png").rename("data/images/1.png")
    reground("evaluate", DATASET, "--out", "run")
    after = read("run/summary.json")
    assert (before["failed"], after["failed"], after["accuracy"]) == (4, 0, 1)
    assert after["seconds"] > before["seconds"] > 0


def test_a_run_in_which_everything_fails_is_an_error(reground):
    coco(images=1)
    Path("data/images/0.png").write_text("no image")
    with pytest.raises(InputError, match="every region failed: the file is not an image"):
        reground("label", DATASET, "--out", "run")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--rounds", 1], "rounds"),
        (["--limit", 2], "limit"),
        (["--threshold", 0.3], "threshold"),
        (["--boxes-only"], "boxes_only"),
        (["--classes", "red,blue"], "classes"),
        (["--phrases"], "phrases"),
    ],
)
def test_changed_settings_are_refused_by_name(reground, change, named):
    coco()
    reground("evaluate", DATASET, "--out", "run")
    with pytest.raises(InputError, match=rf"{named} \(was"):
        reground("evaluate", DATASET, "--out", "run", *change)


def test_changed_inputs_are_refused_and_moved_ones_are_not(reground, fake_vlm):
    coco()
    reground("evaluate", DATASET, "--out", "run")
    fake_vlm.prompts = []
    shutil.copytree("data", "moved", copy_function=shutil.copyfile)
    reground("evaluate", "moved/annotations.json", "--out", "run")
    assert not fake_vlm.prompts
    assert Run.open(Path("run")).settings.dataset.path == Path("moved/annotations.json").absolute()

    put(Path("moved/images/1.png"), Image.new("RGB", (200, 80)))
    with pytest.raises(InputError, match=r"the image 1\.png has changed"):
        reground("evaluate", "moved/annotations.json", "--out", "run")
    coco("moved", changes={0: {"category_id": 2}})
    with pytest.raises(InputError, match="annotations"):
        reground("evaluate", "moved/annotations.json", "--out", "run")
    assert "100.0%" in reground("report", "run")


def test_a_folder_in_other_use_is_refused(reground):
    coco()
    with pytest.raises(InputError, match="not empty and is not a run"):
        reground("audit", DATASET, "--out", "data")
    assert sorted(os.listdir("data")) == ["annotations.json", "images"]
    with exclusively(Path("run")), pytest.raises(InputError, match="another command"):
        reground("audit", DATASET, "--out", "run")


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes(reground, how, code):
    coco(images=30)
    environment = os.environ | {
        "FAKE_LATENCY": "0.05",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
    }
    command = [sys.executable, "-m", "tests.fakes", "evaluate", DATASET, "--out", "run"]
    # A shell starts a background job with Ctrl-C ignored, and children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, env=environment, preexec_fn=heed) as process:
        while process.poll() is None and not list(Path().glob("run/results/*/*/*.json")):
            time.sleep(0.01)
        process.send_signal(how)
    assert process.returncode == code
    kept = {file: file.read_bytes() for file in Path().glob("run/results/*/*/*.json")}
    assert 0 < len(kept) < 30
    assert "Resuming" in reground("evaluate", DATASET, "--out", "run")
    reground("evaluate", DATASET, "--out", "whole")
    assert all(file.read_bytes() == content for file, content in kept.items())
    assert list(Run.open(Path("run")).lines()) == list(Run.open(Path("whole")).lines())


@pytest.mark.parametrize("error", [UnavailableError, ModelError])
async def test_an_outage_uses_up_no_region(tmp_path, error):
    class Down(FakeVLM):
        async def score(self, *_, **__):
            raise error("down")

    with pytest.raises(error):
        await finished(tmp_path / "run", coco(tmp_path / "data"), stack=fake_stack(Down()))
    assert Run.open(tmp_path / "run").progress().done == 0


@pytest.mark.parametrize("kind", ["label", "evaluate"])
@pytest.mark.parametrize("images", [1, 40])
async def test_a_model_that_says_nothing_stops_the_run_and_is_asked_again(tmp_path, kind, images):
    class Mute(FakeVLM):
        async def generate(self, prompt, sampling):
            await self._look(prompt)
            return Generated([""] * sampling.samples, Usage(calls=1))

    dataset, mute = coco(tmp_path / "data", images), Mute(can_score=False)
    with pytest.raises(ModelError, match="no usable reply"):
        await finished(tmp_path / "run", dataset, kind, fake_stack(mute), method="one-shot")
    assert len(mute.prompts) < 60
    summary = (await finished(tmp_path / "run", dataset, kind, method="one-shot")).summary
    assert (summary["failed"], summary["regions"]) == (0, 4 * images)
    if kind == "label":
        with pytest.raises(ModelError, match="no usable reply"):
            grown = coco(tmp_path / "data", images + 15)
            await finished(tmp_path / "run", grown, kind, fake_stack(mute), method="one-shot")


@pytest.mark.parametrize("kind", ["label", "evaluate"])
async def test_a_declined_picture_fails_alone_in_every_command(tmp_path, kind):
    class Prudish(FakeVLM):
        async def _look(self, prompt):
            if prompt.view.photo.pixels.getpixel((0, 0)) == (0, 0, 0) and prompt.view.kind != "blank":
                raise InputError("this picture is declined")
            return await super()._look(prompt)

    dataset = coco(tmp_path / "data", 8)
    with editing(dataset) as document:
        crowd = [{"id": 100 + at, "image_id": 0, "category_id": 1, "bbox": [at, 0, 20, 20]} for at in range(21)]
        document["annotations"] += crowd
    for _ in range(2):
        run = await finished(tmp_path / "run", dataset, kind, fake_stack(Prudish()), method="one-shot")
        assert (run.summary["errors"], run.summary["regions"]) == ({"this picture is declined": 25}, 53)


async def test_images_in_flight_are_bounded_by_their_pixels():
    budget, held, most = PixelBudget(), [], []

    async def hold(pixels):
        async with budget.holding(pixels):
            held.append(pixels)
            most.append(sum(held))
            await asyncio.sleep(0.01)
            held.remove(pixels)

    await asyncio.gather(*map(hold, [10**6, 10**6, 10**8, 6 * 10**7, 6 * 10**7, 10**6]))
    assert most == [10**6, 2 * 10**6, 10**8, 6 * 10**7, 6 * 10**7, 61 * 10**6]


async def test_an_image_that_two_workers_finish_counts_once(tmp_path):
    run = await finished(tmp_path / "run", coco(tmp_path / "data"))
    first = min(run.folder.glob("results/*/*/0000001.*.json"))
    shutil.copyfile(first, first.with_name("0000001.4.4.json"))
    assert (run.progress().done, run.progress().failed, len(list(run.lines()))) == (12, 0, 12)


@pytest.mark.parametrize("method", ["ranked", "paper", "paper-som"])
async def test_an_oracle_never_turns_a_right_answer_wrong(tmp_path, method):
    dataset = coco(tmp_path / "data", changes={1: {"category_id": 1}})
    for feedback in ("oracle", "oracle-label"):
        stack = fake_stack(FakeVLM({"red": "blue"}))
        run = await finished(tmp_path / feedback, dataset, stack=stack, method=method, feedback=feedback)
        summary = run.summary
        assert summary["right_to_wrong"] == 0 < summary["accuracy_by_round"][0] < 1
        assert summary["accuracy_by_round"] == sorted(summary["accuracy_by_round"])
        assert summary["feedback"]["f1"] == 1


@pytest.mark.parametrize(
    ("kind", "method", "feedback", "leaks"),
    [
        ("evaluate", "ranked", "verifier", False),
        ("evaluate", "paper", "intrinsic", False),
        ("evaluate", "paper-som", "verifier", False),
        ("evaluate", "one-shot", "none", False),
        ("label", "ranked", "verifier", False),
        ("evaluate", "paper", "oracle", True),
    ],
)
async def test_the_labels_reach_a_model_only_through_an_oracle(tmp_path, kind, method, feedback, leaks):
    asked = []
    for name, changes in (("true", {}), ("swapped", {0: {"category_id": 3}, 1: {"category_id": 4}})):
        vlm, dataset = FakeVLM({"red": "blue"}), coco(tmp_path / name, images=1, changes=changes)
        options = {"method": method, "feedback": feedback, "classes": CLASSES}
        await finished(tmp_path / f"run-{name}", dataset, kind, fake_stack(vlm), **options)
        asked.append(sorted(repr((prompt.view.key, prompt.turns, prompt.prefill)) for prompt in vlm.prompts))
    assert asked[0] and (asked[0] != asked[1]) == leaks


@pytest.mark.parametrize(("options", "entries"), [({"rounds": 0}, 1), ({"feedback": "none"}, 1), ({"rounds": 4}, 5)])
async def test_the_last_round_is_the_accuracy(tmp_path, options, entries):
    stack = fake_stack(FakeVLM({"red": "blue"}))
    summary = (await finished(tmp_path / "run", coco(tmp_path / "data"), stack=stack, **options)).summary
    assert len(summary["accuracy_by_round"]) == entries
    assert summary["accuracy_by_round"][-1] == summary["accuracy"]


def test_an_audit_lists_the_wrong_label_first_and_keeps_text_as_text(reground):
    coco(names=[*CLASSES, "=1+1"], changes={12: {"category_id": 5}, 0: {"iscrowd": 1}, 1: {"bbox": [900, 9, 5, 5]}})
    reground("audit", DATASET, "--out", "run")
    rows = sheet("run/suspects.csv")
    assert len(rows) == 12
    assert list(rows[0].values())[:4] == ["1.png", "12", "'=1+1", "blue"]
    assert float(rows[0]["score"]) > 0.5 > float(rows[1]["score"])
    assert (rows[-1]["region_id"], rows[-1]["score"]) == ("1", "")


def test_a_file_name_that_is_not_text_is_refused_by_name(reground):
    sam(images=1)
    for folder, suffix in (("masks", "json"), ("photos", "png")):
        Path(folder, f"0.{suffix}").rename(os.fsdecode(f"{folder}/caf\xe9.{suffix}".encode("latin-1")))
    with pytest.raises(InputError, match=r"caf.*is not UTF-8"):
        reground("label", "masks", "--images", "photos", "--out", "run")


def test_a_class_that_is_not_offered_counts_as_wrong(reground):
    coco()
    reground("evaluate", DATASET, "--classes", "Blue,green,yellow", "--out", "run")
    assert {row["name"]: row["accuracy"] for row in read("run/summary.json")["by_class"]} == {
        "Blue": 1,
        "green": 1,
        "yellow": 1,
        "red": 0,
    }


async def test_selection(tmp_path):
    triangle = {"bbox": None, "segmentation": [[10, 10, 40, 10, 10, 30]]}
    dataset = str(coco(tmp_path / "data", images=5, changes={10: triangle, 11: triangle | {"bbox": [5, 5, 60, 60]}}))
    run = await finished(tmp_path / "run", dataset, "label", image_ids=["4.png", 1, "3"], limit=2, boxes_only=True)
    lines = list(run.lines())
    assert [line["image"] for line in lines] == ["1.png"] * 4 + ["3.png"] * 4
    assert [line["box_xyxy"] for line in lines[:2]] == [[10, 10, 40, 30], [5, 5, 65, 65]]
    assert run.summary["left_out"] == {"in images that were not selected": 12}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image_ids": [7]}, "no image with the id or name 7"),
        ({"min_area": 1e9}, "left out: 12 small"),
        ({"split": "val"}, "split"),
        ({"classes": "cat,dog"}, "none of the classes"),
        ({"dataset": "../outside/annotations.json"}, "outside the data folder"),
        ({"images": "../outside/images"}, "outside the data folder"),
        ({"classes": "../outside/annotations.json"}, "outside the data folder"),
        ({"kind": "label", "feedback": "oracle"}, "an oracle needs the true labels"),
    ],
)
def test_a_wrong_request_names_its_cause(tmp_path, options, cause):
    coco(tmp_path / "root"), coco(tmp_path / "outside")
    with pytest.raises(InputError, match=cause):
        spec = RunSpec.checked(**{"kind": "evaluate", "dataset": "annotations.json"} | options)
        choose_method(Inputs.read(spec, tmp_path / "run", tmp_path / "root").spec, Settings(), "coco", None)


@pytest.mark.parametrize(
    ("classes", "options", "alpha"),
    [(150, {}, 0.2), (4, {}, 0.4), (150, {"som_alpha": 0.7}, 0.7), (150, {"method": "ranked"}, 0.4)],
)
def test_set_of_mark_is_fainter_on_ade20k(tmp_path, classes, options, alpha):
    dataset = coco(tmp_path, names=["wall", *(f"class {number}" for number in range(1, classes))])
    spec = RunSpec(**{"kind": "evaluate", "dataset": str(dataset), "method": "paper-som"} | options)
    assert choose_method(spec, Settings(), "coco", open_dataset(dataset).vocabulary).som_alpha == alpha
