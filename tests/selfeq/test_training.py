import asyncio
import csv
import itertools
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from typer.testing import CliRunner

from reground.cli import app
from reground_core.encoders.service import Encoders
from reground_core.errors import InputError, ModelError
from reground_core.images import load_photo
from reground_core.prompts import Prompts
from reground_core.protocols import LocateRequest
from reground_core.settings import Settings
from reground_core.views import View
from reground_core.vlm import Prompt
from reground_core.vlm.backends import Backends
from reground_trainer.examples import Examples
from reground_trainer.recipe import Recipe
from reground_trainer.training import train
from reground_verifier.locate import build_locator
from tests.selfeq import shapes

SHORT = {"steps": 4, "batch": 2, "learning_rate": 0.01}


def settings(model, **given):
    return Settings(**{"model": str(model), "dtype": "float32", "device": "cpu", "locate_layers": "0,1"} | given)


def losses(folder):
    with (folder / "losses.csv").open() as file:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]


def changed(before, after):
    old, new = (load_file(Path(folder) / "model.safetensors") for folder in (before, after))
    return {name for name in old if not torch.equal(old[name], new[name])}


def test_a_resumed_run_ends_with_the_same_weights(blip, pairs, tmp_path):
    whole, parts, calls = tmp_path / "whole", tmp_path / "parts", itertools.count(1)
    assert train(pairs, whole, settings(blip), Recipe(**SHORT)).finished
    assert not train(pairs, parts, settings(blip), Recipe(**SHORT), stop=lambda: next(calls) == 2).finished
    assert len(losses(parts)) == 2
    with pytest.raises(InputError, match="trained with seed 0, not 1"):
        train(pairs, parts, settings(blip), Recipe(seed=1, **SHORT))
    with FileLock(parts / ".lock"), pytest.raises(InputError, match="another run"):
        train(pairs, parts, settings(blip), Recipe(**SHORT))
    for _ in range(2):
        assert train(pairs, parts, settings(blip), Recipe(**SHORT)).finished
    assert [row["loss"] for row in losses(parts)] == [row["loss"] for row in losses(whole)]
    assert not changed(whole, parts)
    assert {name.split(".")[-2] for name in changed(blip, whole)} == {"query", "key", "value"}
    assert len(ElementTree.parse(parts / "losses.svg").getroot()) == 6


def test_a_resumed_run_has_its_teacher_back(blip, pairs, tmp_path):
    recipe, calls = Recipe(full=True, **SHORT), itertools.count(1)
    train(pairs, tmp_path / "whole", settings(blip), recipe)
    for _ in range(2):
        train(pairs, tmp_path / "parts", settings(blip), recipe, stop=lambda: next(calls) == 2)
    assert not changed(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize(
    ("switches", "terms"),
    [
        ([], {"paraphrase_match", "taught"}),
        (["--text", "captions", "--fraction", "0.5"], {"paraphrase_match", "taught"}),
        (["--objective", "selfeq"], {"paraphrase_match", "sim", "cst"}),
        (["--objective", "sim"], {"paraphrase_match", "sim"}),
        (["--objective", "cst"], {"paraphrase_match", "cst"}),
        (["--objective", "base"], {"paraphrase_match"}),
        (["--objective", "base", "--no-paraphrases", "--full"], set()),
    ],
)
def test_ablations(blip, pairs, tmp_path, switches, terms):
    command = ["train", str(pairs), "--out", str(tmp_path), "--model", blip, "--steps", "1", "--device", "cpu"]
    result = CliRunner().invoke(app, [*command, *switches], catch_exceptions=False)
    assert "step 1/1" in result.output and f"REGROUND_LOCATE_MODEL={tmp_path}" in result.output
    assert losses(tmp_path)[0].keys() & {"paraphrase_match", "sim", "cst", "taught"} == terms


@pytest.mark.model
def test_two_processes_train_as_one_with_their_joint_batch(family, pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("REGROUND_DTYPE", "float32")
    command = ["train", str(pairs), "--model", family("llava"), "--steps", "2", "--device", "cpu", "--out"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "-m"]
    subprocess.run([*launch, "reground", *command, tmp_path / "two", "--batch", "1"], check=True, timeout=300)
    CliRunner().invoke(app, [*command, str(tmp_path / "one"), "--batch", "2"], catch_exceptions=False)
    one, two = (load_file(tmp_path / name / "adapter_model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=2e-5, rtol=0)


def test_examples(pairs):
    examples = Examples(pairs, Recipe())
    epoch = [examples[number] for number in range(8)]
    assert len({example.image.path for example in epoch}) == 8
    for example in epoch:
        assert [shapes.NAMES[text] for text in example.texts] == example.equivalents
        assert not {*example.negatives} & {*example.texts, *example.equivalents}
    assert {text for example in epoch for text in example.negatives} & {*shapes.NAMES.values()}
    quarter, half = ({image.path for image in Examples(pairs, Recipe(fraction=share)).images} for share in (0.25, 0.5))
    assert (len(quarter), len(half)) == (2, 4) and quarter < half


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "two or more images"),
        (["{"], "line 1: Invalid JSON"),
        ([{"image": "0.png", "phrase": " ", "paraphrases": []}], "line 1: phrase"),
        ([{"image": "gone.png", "phrase": "a", "paraphrases": ["b"]}], "no image .*gone.png"),
        ([{"image": f"{n}.png", "phrase": "a", "paraphrases": []} for n in "01"], "no paraphrases"),
        ([{"image": name, "phrase": "a", "paraphrases": ["b"]} for name in ("0.png", "pairs.jsonl")], "not an image"),
    ],
)
def test_bad_pairs_are_named(blip, tmp_path, lines, cause):
    pairs = shapes.write(tmp_path, range(2))
    pairs.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
    with pytest.raises(InputError, match=cause):
        train(pairs, tmp_path / "out", settings(blip), Recipe(**SHORT))


def test_no_other_folder_is_written_into(blip, pairs):
    with pytest.raises(InputError, match="not empty"):
        train(pairs, Path(blip), settings(blip), Recipe(full=True, **SHORT))


def test_a_run_that_diverges_saves_no_model(blip, pairs, tmp_path):
    with pytest.raises(ModelError, match="lower --learning-rate"):
        train(pairs, tmp_path, settings(blip), Recipe(steps=9, learning_rate=1e30, full=True))
    assert not list(tmp_path.glob("*.safetensors"))


@pytest.mark.model
@pytest.mark.parametrize(("name", "dtype"), [("smolvlm", "float32"), ("qwen3_vl", "bfloat16")])
def test_all_weights_make_a_model_that_loads(family, pairs, tmp_path, name, dtype):
    train(pairs, tmp_path, settings(family(name), dtype=dtype), Recipe(full=True, steps=2, batch=1))
    names = " ".join(changed(family(name), tmp_path))
    assert "patch_embed" in names and "q_proj" in names
    given = settings(tmp_path)
    request = LocateRequest(photo=load_photo(shapes.draw(0)[0]), phrases=["ring"])
    assert (
        np.max(
            asyncio.run(build_locator(given, Backends(given), Prompts(), Encoders(given)).locate(request))[0].heat_map
        )
        == 1
    )


@pytest.mark.model
@pytest.mark.parametrize("name", ["smolvlm", "qwen3_vl"])
async def test_an_adapter_changes_the_verifier_and_never_the_agent(family, pairs, tmp_path, name):
    train(pairs, tmp_path, settings(family(name)), Recipe(**SHORT))
    assert json.loads((tmp_path / "adapter_config.json").read_text())["base_model_name_or_path"] == family(name)
    photo = load_photo(shapes.draw(0)[0])

    async def ask(backends, locator, role):
        if role == "locator":
            return np.ravel((await locator.locate(LocateRequest(photo=photo, phrases=["ring"])))[0].heat_map)
        return (await backends.open(role).score(Prompt(View(photo, "photo"), ("A ring?",)), ["Yes", "No"])).logprobs

    def stack(**given):
        backends = Backends(chosen := settings(family(name), **given))
        return backends, build_locator(chosen, backends, Prompts(), Encoders(chosen))

    roles = ["agent", "verifier", "locator"]
    plain = {role: await ask(*stack(), role) for role in roles}
    uncached = {role: await ask(*stack(adapter=str(tmp_path)), role) for role in roles}
    assert [np.allclose(plain[role], uncached[role], atol=1e-3) for role in roles] == [True, False, False]
    shared, turns = stack(adapter=str(tmp_path)), ["agent", "locator", "agent", "verifier", "locator", "verifier"]
    one_by_one = [await ask(*shared, role) for role in turns]
    at_once = await asyncio.gather(*(ask(*shared, role) for role in turns))
    for role, answer in zip(turns * 2, [*one_by_one, *at_once], strict=True):
        assert np.allclose(answer, uncached[role], atol=1e-3)
