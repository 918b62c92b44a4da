"""No question is put twice, and no broken model looks like agreement."""

import json

import pytest

from reground.evidence import Evidence
from reground_core.errors import InputError
from reground_core.images import load_photo
from reground_core.methods import Options
from reground_core.regions import Region, resolve
from reground_core.usage import Usage
from reground_core.vlm import Generated
from reground_core.vocabulary import load_vocabulary
from tests.fakes import BOXES, COLOURS, FakeMapper, FakeVLM, colour_of, fake_stack, stripes

PHOTO = load_photo(stripes())
SHAPES = [resolve(Region(box_xyxy=BOXES[colour]), PHOTO.size_wh) for colour in ("red", "green")]


async def ground(vlm, evidence, classes=tuple(COLOURS), mapper=None, given=None, ask=None, **options):
    vocabulary, method = classes and load_vocabulary(classes), Options(**options).resolve()
    pipeline = fake_stack(vlm, mapper)
    return (await pipeline.ground(PHOTO, SHAPES, vocabulary, method, evidence=evidence, given=given, ask=ask)).regions


@pytest.mark.parametrize("can_score", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"fast": True}, {"classes": None}, {"given": [2, 1]}, {"method": "paper"}, {"method": "paper-som"}],
)
async def test_stored_evidence_gives_the_same_results_with_no_model(options, can_score):
    evidence = [Evidence(), Evidence()]
    first = await ground(FakeVLM({"red": "blue"}, can_score=can_score), evidence, **options)
    stored = [Evidence(json.loads(json.dumps(known.said)), known.vectors) for known in evidence]
    silent, mapper = FakeVLM(), FakeMapper()
    silent.score = silent.generate = mapper.map = mapper.embed = None
    assert await ground(silent, stored, mapper=mapper, **options) == first
    for threshold in (0.01, 1):
        again = await ground(silent, stored, mapper=mapper, threshold=threshold, **options)
        assert [result.confidence for result in again] == [result.confidence for result in first]
        assert all((r.status == "verified") == (r.approved and r.confidence >= threshold) for r in again)


async def test_changed_classes_ask_only_about_what_is_new():
    class Listing(FakeVLM):
        async def score(self, prompt, continuations, beam=None):
            names.update(continuations)
            return await super().score(prompt, continuations, beam)

    evidence, names = [Evidence(), Evidence()], set()
    await ground(Listing(), evidence, ["red", "green", "blue", "red door"])
    names.clear()
    red, green = await ground(Listing(), evidence, ["red door", "green", "red"])
    assert (red.category, green.category, names) == (2, 1, set())
    await ground(Listing(), evidence, ["dark red", "red door", "green", "red"])
    assert {"dark red"} <= names <= {"dark red", "Yes", "No"}


async def test_only_missing_vectors_are_made():
    pipeline, evidence = fake_stack(), [Evidence(), Evidence()]
    await pipeline.embed(PHOTO, SHAPES[:1], evidence[:1])
    await pipeline.embed(PHOTO, SHAPES, evidence)
    identity = (await pipeline.mapper.features())["contrastive"]
    names = await pipeline.name_vectors(load_vocabulary(COLOURS))
    assert pipeline.mapper.embedded == 2
    assert [(names @ known.vectors[identity]).argmax() for known in evidence] == [0, 1]


@pytest.mark.parametrize("given", [None, [0, 1]])
@pytest.mark.parametrize("method", ["ranked", "paper"])
@pytest.mark.parametrize(
    ("role", "reply", "cause"),
    [("both", "", "replies were empty"), ("verifier", " ", "replies were empty"), ("verifier", "Maybe", "'Maybe'")],
)
async def test_a_region_with_no_usable_reply_fails_and_is_asked_again(role, reply, cause, method, given):
    class Broken(FakeVLM):
        async def generate(self, prompt, sampling):
            if role == "both" or prompt.turns[0].startswith("Is "):
                return Generated([reply] * sampling.samples, Usage())
            return await super().generate(prompt, sampling)

    evidence = [Evidence(), Evidence()]
    for result in await ground(Broken(can_score=False), evidence, method=method, given=given):
        assert (result.status, result.label, result.doubt, result.approved) == ("failed", None, None, False)
        assert cause in result.error
    mended = await ground(FakeVLM(can_score=False), evidence, method=method, given=given)
    assert [result.status for result in mended] == ["verified"] * 2


@pytest.mark.parametrize("given", [None, [0, 1]])
@pytest.mark.parametrize("can_score", [True, False])
async def test_a_view_that_a_server_declines_fails_alone(can_score, given):
    class Choosy(FakeVLM):
        async def _look(self, prompt):
            if colour_of(prompt.view) == "red":
                raise InputError("the server declined the picture")
            return await super()._look(prompt)

    red, green = await ground(Choosy(can_score=can_score), None, given=given)
    assert (red.status, red.error, green.status) == ("failed", "the server declined the picture", "verified")
