"""A server's complaints, in the words of real servers and in others."""

import asyncio

import pytest

from reground_core.errors import InputError, ModelError, UnavailableError
from reground_core.vlm import CannotScoreError, Sampling
from reground_core.vlm.remote.connection import RETRIES
from tests.remote.servers import NOW, QUESTION, completion, refusal, serving

ANSWERS = ("Yes", "No")
ODDS = completion("", top=[{"Yes": -0.1, "No": -3}])


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (500, {"message": "image input is not supported - hint: you may need to provide the mmproj"}, ModelError),
        (429, {"message": "You exceeded your current quota.", "code": "insufficient_quota"}, ModelError),
        (400, {"message": "image_url is only supported by certain models."}, ModelError),
        (400, {"message": "m is not a multimodal model"}, ModelError),
        (400, {"message": "invalid model ID"}, ModelError),
        (402, {"message": "Insufficient credits"}, ModelError),
        (403, {"message": "Country not supported"}, ModelError),
        (400, {"message": "Your input image may contain content that is not allowed."}, InputError),
        (400, {"message": "No.", "code": "content_filter", "param": "prompt"}, InputError),
        (400, {"message": "You uploaded an unsupported image.", "code": "image_parse_error"}, InputError),
        (400, {"message": "Height is below 28.", "param": "messages[0].content[0]"}, InputError),
        (403, {"message": "Your input was flagged."}, InputError),
        (413, "Request Entity Too Large", InputError),
        (500, {"message": "Failed to load image or audio file"}, InputError),
        (429, {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}, UnavailableError),
        (503, {"message": "Loading model"}, UnavailableError),
    ],
)
async def test_only_outages_are_tried_again_and_a_declined_picture_fails_alone(status, error, kind):
    with serving(lambda *_: (status, {"error": error}, NOW)) as server:
        vlm = server.open()
        for call in (lambda: vlm.generate(QUESTION, Sampling()), lambda: vlm.score(QUESTION, ANSWERS)):
            server.bodies.clear()
            with pytest.raises(kind, match=str(status)) as caught:
                await call()
            assert caught.value.status == kind.status
            assert len(server.bodies) == 1 + RETRIES * (kind is UnavailableError)
        server.answer = lambda *_: ODDS
        assert (await vlm.score(QUESTION, ANSWERS)).logprobs == pytest.approx([-0.1, -3])


@pytest.mark.parametrize("text", ["", " \n", None, "<think>Hm.</think>"])
async def test_an_empty_reply_is_no_answer(text):
    with serving(lambda *_: completion(text)) as server, pytest.raises(InputError, match="empty reply"):
        await server.open().generate(QUESTION, Sampling(samples=2, temperature=1))


@pytest.mark.parametrize(
    "said",
    [
        "Could not finish the message because max_tokens or model output limit was reached. Please try again.",
        "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got 4 instead.",
    ],
)
async def test_a_model_that_refuses_a_short_limit_gets_a_long_one(said):
    with serving(lambda _, body: completion("Yes") if body["max_tokens"] > 100 else refusal(400, said)) as server:
        vlm = server.open()
        with pytest.raises(CannotScoreError):
            await vlm.score(QUESTION, ANSWERS)
        assert [(await vlm.generate(QUESTION, Sampling(max_tokens=4))).texts for _ in "ab"] == [["Yes"]] * 2
    assert [body["max_tokens"] for body in server.bodies] == [1, 4, 4100, 4100]


@pytest.mark.parametrize(
    "said",
    [
        "Field 'n': Value must be between 1 <= value <= 4, but got 5",
        "Field 'n_cmpl': Value must be between 1 <= value <= 4, but got 5",
        "Only one completion choice is allowed",
    ],
)
async def test_samples_are_asked_one_by_one_where_n_is_limited(said):
    with serving(lambda _, body: refusal(400, said) if "n" in body else completion(str(body["seed"]))) as server:
        vlm = server.open()
        for _ in range(2):
            assert (await vlm.generate(QUESTION, Sampling(samples=5, temperature=1))).texts == list("01234")
    assert sum("n" in body for body in server.bodies) == 1


async def test_a_declined_picture_is_not_blamed_on_n():
    with serving(lambda *_: refusal(400, "Not this one.")) as server:
        vlm = server.open()
        with pytest.raises(InputError, match="Not this one"):
            await vlm.generate(QUESTION, Sampling(samples=3, temperature=1))
        server.answer = lambda _, body: completion(*["cat"] * body["n"])
        assert (await vlm.generate(QUESTION, Sampling(samples=3, temperature=1))).usage.calls == 1


@pytest.mark.parametrize(
    "said",
    [
        "Invalid value for 'top_logprobs': must be less than or equal to 5.",
        "Range of top_logprobs should be [0, 5]",
        "Requested sample logprobs of 20, which is greater than max allowed: 5",
    ],
)
async def test_a_cap_on_top_logprobs_keeps_the_odds(said):
    with serving(lambda _, body: refusal(400, said) if body["top_logprobs"] > 5 else ODDS) as server:
        vlm = server.open()
        for scored in await asyncio.gather(*(vlm.score(QUESTION, ANSWERS) for _ in range(3))):
            assert scored.logprobs == pytest.approx([-0.1, -3])
    assert [body["top_logprobs"] for body in server.bodies] == [20, 5, 5, 5]
