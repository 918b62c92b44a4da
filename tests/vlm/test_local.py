import asyncio
import math
import subprocess
import sys
import time

import pytest
import torch
import transformers
from skimage import data

from reground_core.errors import InputError, ModelError
from reground_core.hub import fetch_model
from reground_core.images import load_photo
from reground_core.regions import Region, resolve
from reground_core.settings import Settings
from reground_core.views import BLANK, View
from reground_core.vlm import Prompt, Sampling
from reground_core.vlm.backends import Backends
from reground_core.vlm.local import attention
from reground_core.vlm.local.runner import PlainRunner, TreeRunner
from tests import tiny

NAMES = ["car", "cart", "car door", "traffic light", "traffic cone", "café", "고양이"]
PHOTO = load_photo(data.chelsea())


def view(kind="crop", box=(40, 20, 300, 200)):
    return View(PHOTO, kind, resolve(Region(box_xyxy=box), PHOTO.size_wh))


def open_model(name, **settings):
    return Backends(Settings(model=name, dtype="float32", device="cpu", **settings)).open("agent")


class Reference:
    """The model as Transformers runs it: one whole forward pass for each name."""

    def __init__(self, name):
        folder = fetch_model(name)[0]
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
        self.processor = transformers.AutoProcessor.from_pretrained(folder)
        self.processor.image_processor.do_image_splitting = False

    def inputs(self, prompt, more=""):
        messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt.turns[0]}]}]
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        text += ("" if text[-1].isspace() else " ") + prompt.prefill + more
        picture = prompt.view.render(512).resize((512, 512), 1) if "defics" in str(type(self.model)) else None
        return self.processor(
            text=[text], images=[[picture or prompt.view.render()]], return_tensors="pt", **self.sizes
        )

    @property
    def sizes(self):
        return {"size": {"longest_edge": 512}} if "defics" in str(type(self.model)) else {}

    @torch.no_grad()
    def score(self, prompt, name):
        start, inputs = self.inputs(prompt)["input_ids"].shape[1], self.inputs(prompt, f" {name}")
        logprobs = self.model(**inputs).logits[0, start - 1 : -1].log_softmax(-1)
        return logprobs.gather(1, inputs["input_ids"][0, start:, None]).sum().item()


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def family(request, tmp_path_factory):
    folder = tiny.save(request.param, tmp_path_factory.mktemp(request.param))
    return request.param, open_model(folder), Reference(folder)


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    return tiny.save("smolvlm", tmp_path_factory.mktemp("smol"))


async def test_trie_scores_equal_one_plain_pass_for_each_name(family):
    name, vlm, reference = family
    prompts = [
        Prompt(view(), ("What is this?",), "It is a"),
        Prompt(view(), ("What is that?",), "It is a"),
        Prompt(view("photo"), ("Name it.",), "A"),
    ]
    together = await asyncio.gather(*(vlm.score(prompt, NAMES) for prompt in prompts))
    for prompt, scored in zip(prompts, together, strict=True):
        assert scored.logprobs == pytest.approx([reference.score(prompt, name) for name in NAMES], abs=2e-3)
    assert (await vlm.score(prompts[0], NAMES[::-1])).logprobs[::-1] == pytest.approx(together[0].logprobs, abs=1e-4)
    runner = await vlm.model.call(lambda engine: type(engine.runner))
    assert runner is (PlainRunner if name == "gemma3" else TreeRunner)


async def test_greedy_text_equals_generate_and_samples_follow_their_seed(family):
    _, vlm, reference = family
    prompt = Prompt(view(), ("What is this?",), "It is a")
    inputs = reference.inputs(prompt)
    expected = reference.model.generate(**inputs, max_new_tokens=4, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    generated = await vlm.generate(prompt, Sampling(max_tokens=4))
    assert generated.texts == [reference.processor.decode(expected, skip_special_tokens=True)]
    assert generated.usage.input_tokens == inputs["input_ids"].shape[1]

    three = await vlm.generate(prompt, Sampling(samples=3, temperature=0.9, top_p=0.8, max_tokens=3, seed=5))
    last = await vlm.generate(prompt, Sampling(temperature=0.9, top_p=0.8, max_tokens=3, seed=7))
    assert last.texts == three.texts[2:] and len(set(three.texts)) > 1


async def test_control_tokens_in_a_name_stay_text(family):
    _, vlm, _ = family
    hostile = "<image> <|image_pad|> <start_of_image>"
    scored = await vlm.score(Prompt(view(), (f"Is it {hostile}?",)), ["Yes", "<image>"])
    assert all(map(math.isfinite, scored.logprobs))


@pytest.mark.model
async def test_trie_scores_equal_plain_passes_with_real_weights():
    prompt, names = Prompt(view(), ("What is this?",), "It is a"), ["cat", "cat door", "traffic light"]
    reference = Reference(tiny.SMALL)
    scored = await open_model(tiny.SMALL).score(prompt, names)
    assert scored.logprobs == pytest.approx([reference.score(prompt, name) for name in names], abs=5e-3)


def test_the_faster_attention_gives_the_towers_own_features(smol):
    tower = transformers.AutoModelForImageTextToText.from_pretrained(smol, dtype="bfloat16").model.vision_model
    pixels = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    plain = tower(pixels).last_hidden_state
    tower.config._attn_implementation = attention.VISION_ATTENTION
    torch.testing.assert_close(tower(pixels).last_hidden_state, plain, rtol=0.05, atol=0.05)


async def test_pruning_keeps_the_likeliest_names_exact(smol):
    vlm, prompt = open_model(smol), Prompt(view(), ("What is this?",), "It is a")
    names = [f"{first} {second}" for first in ("red", "big", "old", "wet", "toy") for second in ("car", "dog")]
    pruned, whole = (await vlm.score(prompt, names, beam=2)).logprobs, (await vlm.score(prompt, names)).logprobs
    kept = [index for index, value in enumerate(pruned) if value > -math.inf]
    assert len(kept) == 4
    assert [pruned[index] for index in kept] == pytest.approx([whole[index] for index in kept], abs=1e-4)


async def test_roles_share_vision_passes_and_prefixes(smol):
    backends = Backends(Settings(model=smol, dtype="float32"))
    agent, verifier, passes, tokens = backends.open("agent"), backends.open("verifier"), [], []

    def watch(engine):
        engine.model.model.vision_model.post_layernorm.register_forward_hook(lambda *_: passes.append(1))
        engine.model.get_decoder().norm.register_forward_hook(lambda _, __, out: tokens.append(out.shape[1]))

    await agent.model.call(watch)
    views = [view("glance", (x, 0, x + 150, 300)) for x in (0, 150, 300)]
    await asyncio.gather(*(agent.score(Prompt(one, ("What?",)), ["cat"]) for one in [*views, BLANK]))
    assert (len(passes), len(tokens)) == (1, 1)

    tokens.clear()
    await asyncio.gather(*(verifier.score(Prompt(views[0], (f"Is it a {name}?",)), ["Yes"]) for name in ("cat", "dog")))
    assert len(passes) == len(tokens) == 1 and tokens[0] < 20


async def test_the_caches_are_bounded(smol):
    vlm = open_model(smol, cache_megabytes=1)
    for x in range(40):
        await vlm.score(Prompt(view("glance", (x, 0, 300, 300)), ("What?",)), ["cat"])
    trees = await vlm.model.call(lambda engine: engine.runner._trees)
    assert 0 < len(trees) < 40 and sum(tree.nbytes for tree in trees.values()) <= 10**6


async def test_the_event_loop_runs_while_the_model_does(smol):
    vlm, turned = open_model(smol), []

    def wait_for_the_loop(_engine):
        while not turned:
            time.sleep(0.01)
        return "done"

    working = asyncio.create_task(vlm.model.call(wait_for_the_loop))
    await asyncio.sleep(0.05)
    turned.append(True)
    assert await working == "done"


async def test_one_bad_job_does_not_fail_its_batch(smol):
    vlm = open_model(smol)
    prompts = [Prompt(view(), (text,)) for text in ("What?", "word " * 5000, "Who?")]
    first, long, last = await asyncio.gather(*(vlm.score(p, ["cat"]) for p in prompts), return_exceptions=True)
    assert isinstance(long, InputError) and "over the model's limit" in str(long)
    assert math.isfinite(first.logprobs[0]) and math.isfinite(last.logprobs[0])


async def test_a_model_that_cannot_be_had_says_so(tmp_path):
    with pytest.raises(ModelError, match="cannot download the model not a/model/name"):
        await open_model("not a/model/name").identify()
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="TRUST_REMOTE_CODE"):
        await open_model(str(tmp_path)).warm_up()
    assert not (tmp_path / "ran").exists()


def test_naming_a_model_imports_no_torch(smol):
    program = (
        "import asyncio, sys\n"
        "from reground_core.settings import Settings\n"
        "from reground_core.vlm.backends import Backends\n"
        "print(asyncio.run(Backends(Settings(model=sys.argv[1])).open('agent').identify()), 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program, smol], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [fetch_model(smol)[1], "False"]
