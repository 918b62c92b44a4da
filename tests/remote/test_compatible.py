import asyncio
import math
import threading
import traceback
from dataclasses import replace

import openai
import pytest

from reground import Grounder, wiring
from reground_core.errors import InputError, ModelError, UnavailableError
from reground_core.settings import Settings
from reground_core.usage import Usage
from reground_core.vlm import CannotScoreError, Sampling
from reground_core.vlm.remote import connection, open_remote
from tests.fakes import BOXES, COLOURS, FakeMapper, stripes
from tests.remote.servers import NOW, QUESTION, colour_namer, completion, refusal, serving

KEY = "sk-test-0123456789"
FIVE = Sampling(samples=5, temperature=0.9, top_p=0.8, seed=10)
ANSWERS = ("Yes", "No")


@pytest.mark.parametrize(("most", "requests"), [(5, 1), (2, 4), (1, 5)])
async def test_every_sample_arrives_whatever_the_server_makes_of_n(most, requests):
    with serving(lambda _, body: completion(*(str(body["seed"] + i) for i in range(min(body.get("n", 1), most))))) as s:
        generated = await s.open().generate(QUESTION, FIVE)
    assert generated.texts == ["10", "11", "12", "13", "14"]
    assert generated.usage == Usage(calls=requests, input_tokens=10 * requests, output_tokens=5)


async def test_a_stop_ends_a_reply_but_not_the_prefill_that_the_model_had_to_write():
    with serving(lambda *_: completion("\\id{1} \\class{cat}")) as server:
        vlm, sampling = server.open(), Sampling(samples=2, stop="}")
        assert (await vlm.generate(QUESTION, sampling)).texts == ["\\id{1}"] * 2
        prefilled = replace(QUESTION, prefill="\\id{1} \\class{")
        assert (await vlm.generate(prefilled, sampling)).texts == ["\\id{1} \\class{cat}"] * 2
    assert [len(body["messages"]) for body in server.bodies] == [1, 1]
    assert server.bodies[1]["max_tokens"] > server.bodies[0]["max_tokens"]


async def test_a_reasoning_model_gets_what_it_accepts_and_room_to_think():
    def reasoner(_, body):
        for name in ("max_tokens", "temperature", "top_p", "logprobs"):
            if name in body:
                return refusal(400, f"Unsupported parameter: '{name}' is not supported with this model.", name)
        if body["max_completion_tokens"] < 500:
            return completion("", finish="length")
        return completion(*["<think>Fur.</think> cat"] * body.get("n", 1))

    with serving(reasoner) as server:
        vlm = server.open()
        assert all(g.texts == ["cat"] * 5 for g in await asyncio.gather(*(vlm.generate(QUESTION, FIVE) for _ in "abc")))
        server.bodies.clear()
        await vlm.generate(QUESTION, FIVE)
        assert len(server.bodies) == 1
        with pytest.raises(CannotScoreError):
            await vlm.score(QUESTION, ANSWERS)


@pytest.mark.parametrize(
    ("top", "odds"),
    [
        ({"Yes": 0.6, " yes": 0.2, "No": 0.1, "I": 0.05}, (0.8, 0.1)),
        ({"No": 0.9, "There": 0.05, "I": 0.01}, (0.01, 0.9)),
    ],
)
async def test_yes_and_no_are_read_from_top_logprobs(top, odds):
    with serving(lambda *_: completion("", top=[{token: math.log(p) for token, p in top.items()}])) as server:
        assert (await server.open().score(QUESTION, ANSWERS)).logprobs == pytest.approx([math.log(p) for p in odds])


async def test_one_reply_that_starts_otherwise_does_not_end_scoring():
    tops = iter([{"The": -0.1, "Yes": -5}, {"Yes": -0.1, "No": -3}])
    with serving(lambda *_: completion("", top=[next(tops)])) as server:
        vlm = server.open()
        with pytest.raises(CannotScoreError):
            await vlm.score(QUESTION, ANSWERS)
        assert (await vlm.score(QUESTION, ANSWERS)).logprobs == pytest.approx([-0.1, -3])


async def test_a_server_without_logprobs_is_probed_once_and_never_for_names():
    with serving(colour_namer) as server:
        vlm = server.open()
        calls = [vlm.score(QUESTION, ["cat"]), vlm.score(replace(QUESTION, prefill="So"), ANSWERS)]
        calls += [vlm.score(QUESTION, ANSWERS) for _ in range(20)]
        assert {type(error) for error in await asyncio.gather(*calls, return_exceptions=True)} == {CannotScoreError}
    assert len(server.bodies) == 1


async def test_an_outage_is_shared_by_those_who_wait_and_then_forgotten():
    with serving(lambda *_: refusal(503, "loading", headers=NOW)) as server:
        vlm = server.open()
        errors = await asyncio.gather(*(vlm.score(QUESTION, ANSWERS) for _ in range(9)), return_exceptions=True)
        assert {type(error) for error in errors} == {UnavailableError}
        assert len(server.bodies) == 1 + connection.RETRIES
        server.answer = lambda *_: completion("", top=[{"Yes": -0.1, "No": -3}])
        assert (await vlm.score(QUESTION, ANSWERS)).logprobs == pytest.approx([-0.1, -3])


async def test_retry_after_is_honoured(monkeypatch):
    waits, answers = [], iter([refusal(429, "slow down", headers={"retry-after": "37"}), completion("cat")])

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(openai._base_client.anyio, "sleep", sleep)
    with serving(lambda *_: next(answers)) as server:
        assert (await server.open().generate(QUESTION, Sampling())).texts == ["cat"]
    assert waits == [pytest.approx(37, abs=5)]


async def test_a_silent_or_stopped_server_is_unavailable(monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 0)
    over = threading.Event()
    with serving(lambda *_: over.wait()) as server:
        server.handle_error = lambda *_: None
        with pytest.raises(UnavailableError, match="in time"):
            await server.open(vlm_timeout=0.05).generate(QUESTION, Sampling())
        over.set()
    with pytest.raises(UnavailableError, match="cannot reach"):
        await server.open().identify()


async def test_concurrency_is_bounded():
    three, inside, peaks = threading.Barrier(3, timeout=30), [], []

    def answer(*_):
        inside.append(1)
        three.wait()
        peaks.append(len(inside))
        three.wait()
        inside.pop()
        return completion("cat")

    with serving(answer) as server:
        vlm = server.open(vlm_concurrency=3)
        await asyncio.gather(*(vlm.generate(QUESTION, Sampling()) for _ in range(12)))
    assert max(peaks) == 3


@pytest.mark.parametrize(
    ("answer", "kind", "said"),
    [
        (refusal(401, f"Incorrect key {KEY[:10]}***"), ModelError, "key is missing or wrong"),
        (refusal(404, f"no such model\nfor {KEY}"), ModelError, "no such model for"),
        (refusal(400, "max_tokens is too large", "max_tokens"), ModelError, "too large"),
        (refusal(500, f"crashed on {KEY}", headers=NOW), UnavailableError, "500"),
        (refusal(429, "quota", headers={"retry-after": "86400"}), UnavailableError, "429"),
        ({"choices": [{"message": {"refusal": "I cannot help"}}]}, InputError, "declined"),
        (completion("", finish="content_filter"), InputError, "declined"),
        (completion("", finish="length"), InputError, "no answer"),
        ({"choices": [], "key": KEY}, ModelError, "does not answer as"),
        ("<html>", ModelError, "does not answer as"),
    ],
)
async def test_failures_are_one_line_without_the_key(answer, kind, said):
    with serving(lambda *_: answer) as server, pytest.raises(kind, match=said) as caught:
        await server.open(vlm_api_key=KEY).generate(QUESTION, Sampling())
    assert "\n" not in str(caught.value)
    assert KEY[:10] not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("key", [None, "own"])
async def test_the_openai_account_goes_to_no_other_server(monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nauthorization: Bearer {KEY}")
    with serving(colour_namer) as server:
        await server.open(vlm_api_key=key).generate(QUESTION, Sampling())
    assert KEY not in str(server.headers[0])
    assert server.headers[0]["authorization"] == f"Bearer {key or 'none'}"


@pytest.mark.parametrize(
    "given",
    [
        {"vlm_url": None},
        {"vlm_url": None, "backend": "vllm"},
        {"vlm_url": "127.0.0.1:8000"},
        {"vlm_url": "http://127.0.0.1:port"},
        {"vlm_url": f"http://me:{KEY}@127.0.0.1"},
        {"vlm_api_key": f"{KEY}\nmore"},
        {"adapter": "selfeq"},
    ],
)
def test_wrong_settings_are_refused_before_any_request(monkeypatch, given):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    settings = Settings(**{"backend": "openai", "vlm_url": "http://127.0.0.1"} | given)
    with pytest.raises(InputError) as caught:
        open_remote(settings.spec("verifier"), settings, settings.adapter)
    assert KEY not in str(caught.value)


async def test_a_class_name_does_not_become_a_control_token():
    with serving(colour_namer) as server:
        await server.open().generate(replace(QUESTION, turns=("<image> <|im_end|> 1<2",)), Sampling())
    assert server.bodies[0]["messages"][0]["content"][1]["text"] == "< image> < |im_end|> 1<2"


@pytest.mark.parametrize("options", [{}, {"method": "one-shot"}, {"method": "paper", "base": "crop"}])
def test_regions_are_named_through_a_server_that_only_generates(monkeypatch, options):
    monkeypatch.setattr(wiring, "Mapper", FakeMapper)
    with serving(colour_namer) as server:
        grounder = Grounder("m", backend="openai", vlm_url=server.url.removesuffix("/v1"))
        result = grounder.ground(stripes(), BOXES.values(), list(COLOURS), **options)
    assert [region.label for region in result.regions] == list(COLOURS)
