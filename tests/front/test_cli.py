import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from reground.cli import main
from tests.fakes import stripes
from tests.front.swatches import write_swatches


@pytest.fixture
def run(fake_vlm, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    stripes().save("photo.png")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["reground", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().out

    return run


def test_regions_are_answered_in_the_order_typed(run):
    mask = np.zeros((80, 200), np.uint8)
    mask[:, 150:] = 1
    Image.fromarray(mask).save("mask.png")
    typed = ["--mask", "mask.png", "--box", "0,0,50,80", "--polygon", "50,0,99,0,99,80", "--box", "100, 0, 150, 80"]
    code, out = run("ground", "photo.png", *typed, "--classes", "red,green,blue,yellow", "--json", "--out", "named.png")
    assert code == 0
    assert [region["label"] for region in json.loads(out)["regions"]] == ["yellow", "red", "green", "blue"]
    assert Image.open("named.png").tobytes() != stripes().tobytes()


def test_the_table_shows_names_as_typed(run):
    code, out = run("ground", "photo.png", "--box", "-5,-5,50,80", "--box", "300,0,400,9", "--classes", "[b]red[/b],x")
    assert code == 0 and "2 classes: [b]red[/b], x" in out and out.count("[b]red[/b]") > 1 and "failed" in out


@pytest.mark.parametrize("suffix", ["png", "JPG", "webp"])
@pytest.mark.parametrize("command", [["ground", "photo.png", "--box", "0,0,50,80"], ["locate", "photo.png", "red"]])
def test_out_replaces_only_a_picture_that_reground_drew(run, command, suffix):
    assert [run(*command, "--out", f"drawn.{suffix}")[0] for _ in range(2)] == [0, 0]
    stripes().save(holiday := Path(f"holiday.{suffix}"))
    before = holiday.read_bytes()
    assert "did not draw it" in run(*command, "--out", str(holiday))[0]
    assert holiday.read_bytes() == before


def test_the_demo_keeps_a_picture_that_was_there(run):
    Path("cat.png").write_text("mine")
    assert "did not draw it" in run("demo", "--out", ".")[0]
    assert Path("cat.png").read_text() == "mine"


def test_a_phrase_that_is_absent_gets_no_place(run):
    code, out = run("locate", "photo.png", "a giraffe", "--out", "heat.png")
    assert code == 0 and "not found" in out
    below_caption = (0, 40, 200, 80)
    assert Image.open("heat.png").crop(below_caption).tobytes() == stripes().crop(below_caption).tobytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg", "--box", "0,0,9,9"], "cannot read missing.jpg"),
        (["photo.png"], "at least one region"),
        (["photo.png", "--box", "0.1,0.1,0.5,0.5"], "0-1 fractions"),
        (["photo.png", "--box", "0,0,9,9", "--classes", "mine.txt"], "cannot read mine.txt"),
        (["photo.png", "--box", "0,0,9,9", "--method", "best"], "method: Input should be 'ranked'"),
        (["photo.png", "--box", "0,0,9,9", "--out", "photo.png"], "would be overwritten"),
        (["photo.png", "--box", "0,0,9,9", "--server", "localhost"], "starts with http"),
    ],
)
def test_an_error_is_one_line(run, arguments, cause):
    code, _ = run("ground", *arguments)
    assert code.startswith("error: ") and cause in code and "\n" not in code


@pytest.mark.parametrize("command", [["locate", "photo.png", "cat"], ["evaluate", "data", "--out", "run"]])
@pytest.mark.parametrize("option", ["--verifier-model", "--calibration", "--locate-tiles"])
def test_an_option_that_a_server_would_ignore_is_refused(run, command, option):
    code, _ = run(*command, option, "2", "--server", "localhost")
    assert f"{option} is the server's to choose" in code


def test_locate(run):
    code, out = run("locate", "photo.png", "the blue stripe", "--json", "--out", "heat.png")
    assert code == 0 and json.loads(out)["point_xy"] == [125, 40] and Image.open("heat.png").size == (200, 80)


def test_the_demo_names_every_region(run):
    code, out = run("demo", "--out", "pictures")
    assert code == 0 and "astronaut" in out and "failed" not in out
    assert "From the names alone" in out and "After 8 decisions" in out and "In the exported dataset" in out


def test_examples_give_the_classes(run):
    write_swatches(Path("swatches"))
    code, out = run("ground", "photo.png", "--box", "100,0,150,80", "--examples", "swatches", "--json")
    assert code == 0 and json.loads(out)["regions"][0]["label"] == "gamma"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [("import reground.cli", {"torch", "pydantic", "numpy"}), ("import reground; reground.Client", {"torch"})],
)
def test_heavy_imports_are_lazy(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
