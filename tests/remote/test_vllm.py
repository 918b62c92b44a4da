import asyncio
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from reground_core.errors import ModelError
from reground_core.vlm import CannotScoreError, Sampling
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.remote import vllm as backend
from reground_core.vocabulary import load_vocabulary
from tests.remote.servers import QUESTION, completion, exact, refusal, serving, vllm

PREFILLED = replace(QUESTION, prefill="It is a")
NAMES = ["car", "cart", "car door", "cat", "고양이", "고래", "café table", "7 up", "<image>"]
COCO = load_vocabulary("coco").wordings.texts


@pytest.fixture(scope="module")
def tokenizer():
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    trained = ByteLevelBPETokenizer()
    texts = [f"It is a {name}" for name in COCO]
    trained.train_from_iterator(texts, 1500, min_frequency=1, special_tokens=["<image>", "<end>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer)


@pytest.fixture(params=["Assistant:", "assistant\n"])
def model(request, tokenizer, monkeypatch):
    """Its chat format, and how a server renders a request for it."""

    def template(messages, add_generation_prompt, **_):
        text = ""
        for message in messages:
            parts = [{"text": message["content"]}] if isinstance(message["content"], str) else message["content"]
            start = "User: " if message["role"] == "user" else request.param.replace(":", ": ")
            text += start + "".join(part.get("text", "<image>") for part in parts).strip() + "<end>"
        return text + (request.param if add_generation_prompt else "")

    def render(body):
        text = template(body["messages"], body.get("add_generation_prompt", True)).replace("<image>", "<image>" * 4)
        return tokenizer(text.removesuffix("<end>") if body.get("continue_final_message") else text).input_ids

    chat = ChatFormat(SimpleNamespace(tokenizer=tokenizer, apply_chat_template=template, image_token_id=0))
    monkeypatch.setattr(backend, "load_format", lambda *_: chat)
    return SimpleNamespace(chat=chat, render=render)


@pytest.mark.parametrize("prompt", [QUESTION, PREFILLED, replace(PREFILLED, turns=("What?", "A cat.", "Sure?"))])
async def test_scores_are_exact_also_for_names_that_split_inside_a_character(model, prompt):
    with serving(vllm(model.render)) as server:
        scored = await server.open("vllm").score(prompt, NAMES)
    assert scored.logprobs == pytest.approx(exact(model.chat, prompt, NAMES))
    assert scored.usage.calls == len(server.bodies)
    assert any("prompt_logprobs" in body for body in server.bodies)


async def test_a_large_vocabulary_takes_few_requests_and_keeps_its_best(model):
    with serving(vllm(model.render)) as server:
        scores = (await server.open("vllm").score(PREFILLED, COCO, beam=12)).logprobs
    right = exact(model.chat, PREFILLED, COCO)
    assert all(score in (-math.inf, pytest.approx(want)) for score, want in zip(scores, right, strict=True))
    assert max(scores) == pytest.approx(max(right))
    assert len(server.bodies) <= 6


async def test_generation_continues_the_prefill_with_the_adapter(model):
    with serving(vllm(model.render)) as server:
        vlm = server.open("vllm", adapter="selfeq")
        sampled = await vlm.generate(PREFILLED, Sampling(samples=2, temperature=0.9, seed=7, stop="}"))
        assert sampled.texts == [" sample 7", " sample 8"]
        assert (await vlm.generate(PREFILLED, Sampling(samples=2))).texts == [" sample 0"] * 2
    assert [(body["model"], body["messages"][-1]["content"]) for body in server.bodies] == [("selfeq", "It is a")] * 2


async def test_a_model_or_adapter_that_is_not_served_is_named(model):
    with serving(vllm(model.render)) as server:
        assert await server.open("vllm", adapter="selfeq").identify() == "m"
        with pytest.raises(ModelError, match="serves m, selfeq, not other"):
            await server.open("vllm", adapter="other").identify()


@pytest.mark.parametrize("ignored", ["continue_final_message", "logprob_token_ids", "return_token_ids"])
async def test_a_server_that_ignores_a_field_is_probed_once_and_scores_nothing(model, ignored):
    honest = vllm(model.render)
    with serving(lambda path, body: honest(path, {k: v for k, v in body.items() if k != ignored})) as server:
        vlm = server.open("vllm")
        errors = await asyncio.gather(*(vlm.score(PREFILLED, NAMES[:4]) for _ in range(9)), return_exceptions=True)
    assert {type(error) for error in errors} == {CannotScoreError}
    assert len(server.bodies) == 1


async def test_a_batch_that_is_tokenised_otherwise_scores_nothing(model):
    honest = vllm(model.render)

    def answer(path, body):
        return honest(path, body | {"continue_final_message": not path.endswith("batch")})

    with serving(answer) as server, pytest.raises(CannotScoreError, match="tokenises"):
        await server.open("vllm").score(PREFILLED, ["car door", "cat door"])


@pytest.mark.parametrize("strict", [False, True])
async def test_a_server_that_cannot_prefill_writes_whole_replies(model, strict):
    def answer(_, body):
        if strict and "continue_final_message" in body:
            return refusal(422, "Unexpected fields in the request: {'continue_final_message'}")
        return completion("It is a cat" if len(body["messages"]) == 1 else "Anything else?")

    with serving(answer) as server:
        vlm = server.open("vllm")
        assert [(await vlm.generate(PREFILLED, Sampling())).texts for _ in "ab"] == [["It is a cat"]] * 2
    assert len(server.bodies) == 3
