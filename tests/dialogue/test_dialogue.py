import pytest

from reground_agent.replies import parse_markup, parse_name
from reground_core.errors import InputError
from reground_core.images import load_photo
from reground_core.methods import PRESETS, Options
from reground_core.protocols import Verdict
from reground_core.regions import Region
from reground_core.usage import Usage
from reground_core.vlm import Generated, Scored
from reground_core.vocabulary import load_vocabulary
from tests.fakes import BOXES, COLOURS, FakeMapper, FakeVLM, fake_stack, stripes

PHOTO = load_photo(stripes())


async def ground(stack, colours=("red",), classes=tuple(COLOURS), truths=None, given=None, **options):
    regions = [Region(box_xyxy=BOXES[colour]) for colour in colours]
    vocabulary = load_vocabulary(classes) if classes else None
    grounding = await stack.ground(PHOTO, regions, vocabulary, Options(**options).resolve(), truths=truths, given=given)
    return grounding.regions


def always(stack, logit):
    async def judge(request):
        return [Verdict(logit=logit) for _ in request.claims]

    stack.verifier.judge = judge
    return stack


@pytest.mark.parametrize("can_score", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"fast": True, "feedback": "verifier"}, {"method": "paper"}, {"base": "cutout", "method": "paper"}]
)
async def test_the_verifier_corrects_a_wrong_first_answer(options, can_score):
    red, green = await ground(fake_stack(FakeVLM({"red": "blue"}, can_score=can_score)), ("red", "green"), **options)
    assert (red.rounds[0].label, red.label, red.status) == ("blue", "red", "verified")
    assert (green.label, green.status) == ("green", "verified")
    assert red.alternatives[0].confidence < red.confidence


@pytest.mark.parametrize("method", PRESETS)
async def test_round_0_is_the_answer_with_no_feedback(method):
    stack = fake_stack(FakeVLM({"red": "blue"}))
    [alone], [checked] = [await ground(stack, method=method, feedback=source) for source in ("none", "verifier")]
    assert (alone.label, alone.status, len(alone.rounds)) == (checked.rounds[0].label, "unsure", 1)
    assert not alone.rounds[0].checks


async def test_one_shot_asks_once_and_maps():
    vlm = FakeVLM()
    [result] = await ground(fake_stack(vlm), classes=["Reddish", "Green"], method="one-shot")
    assert (result.label, result.status, len(vlm.prompts)) == ("Reddish", "unsure", 1)


async def test_set_of_mark_names_all_regions_in_one_call():
    vlm = FakeVLM()
    results = await ground(fake_stack(vlm), COLOURS, method="paper-som", feedback="none")
    assert [result.label for result in results] == list(COLOURS)
    assert len(vlm.prompts) == 1 and "red, green, blue, yellow" in vlm.prompts[0].turns[0]


async def test_without_classes_the_answer_is_free_text_and_verified():
    [result] = await ground(fake_stack(FakeVLM({"red": "pink"})), classes=None)
    assert (result.label, result.category, result.status) == ("red", None, "verified")


async def test_a_vocabulary_without_the_class_is_no_match():
    [result] = await ground(fake_stack(), classes=["green", "blue"])
    assert result.status == "no_match" and result.confidence < 0.1


@pytest.mark.parametrize("logit", [-3.0, None])
@pytest.mark.parametrize("method", ["ranked", "paper"])
async def test_running_out_of_rounds_is_never_verified(method, logit):
    [result] = await ground(always(fake_stack(), logit), method=method, rounds=2, threshold=0.001)
    assert result.status != "verified" and 2 <= len(result.rounds) <= 3
    assert all(round.checks for round in result.rounds)


async def test_no_name_is_judged_twice_on_one_view():
    [result] = await ground(always(fake_stack(), -9.0), classes=[*COLOURS, *"abcdef"], rounds=6)
    checks = [(check.label, check.view) for round in result.rounds for check in round.checks]
    assert len(checks) == len(set(checks)) and len({label for label, _ in checks}) > 3


async def test_names_that_share_a_start_can_each_win():
    for colour, classes in [("red", ["red door", "red"]), ("green", ["gree", "green"])]:
        [result] = await ground(fake_stack(), [colour], classes, feedback="none")
        assert result.label == colour


async def test_descriptions_and_synonyms_reach_the_models():
    vlm = FakeVLM()
    classes = [{"name": "C17", "id": 17, "synonyms": ["red"], "description": "deep red paint"}, "green"]
    [result] = await ground(fake_stack(vlm), classes=classes)
    assert (result.label, result.class_id, result.status) == ("C17", 17, "verified")
    assert any("deep red paint" in prompt.turns[0] for prompt in vlm.prompts)


async def test_a_bad_region_fails_alone():
    regions = [Region(box_xyxy=box) for box in ([900, 0, 950, 10], BOXES["blue"])]
    bad, good = (await fake_stack().ground(PHOTO, regions, load_vocabulary(COLOURS), PRESETS["ranked"])).regions
    assert (bad.status, good.label) == ("failed", "blue") and "outside" in bad.error


async def test_a_reply_that_does_not_parse_is_counted_and_never_mapped():
    class Echo(FakeVLM):
        async def generate(self, prompt, sampling):
            return Generated(["\\id{1} \\class{your answer here}"] * sampling.samples, Usage())

    [result] = await ground(fake_stack(Echo()), method="paper", rounds=1)
    assert (result.label, result.status, [round.unparsed for round in result.rounds]) == (None, "failed", [5, 5])


@pytest.mark.parametrize(
    ("feedback_as", "view", "guided"),
    [("plain", "photo", False), ("guided", "photo", True), ("circle", "circle", True), ("som", "som", True)],
)
async def test_the_ways_to_put_feedback(feedback_as, view, guided):
    vlm = FakeVLM({"red": "blue"})
    await ground(fake_stack(vlm), method="paper", feedback="oracle", feedback_as=feedback_as, truths=[0])
    base, revision = vlm.prompts
    assert "\\id{1} \\box{[0.00, 0.00, 0.25, 1.00]}" in base.turns[0] and 'not "blue"' in revision.turns[0]
    assert (revision.view.kind, "expert's report" in revision.prefill) == (view, guided)
    assert revision.prefill.endswith("\\class{the")


async def test_only_the_label_oracle_tells_the_agent_the_truth():
    for feedback, told in [("oracle", False), ("oracle-label", True)]:
        vlm = FakeVLM({"green": "blue"})
        await ground(fake_stack(vlm), ["green"], method="paper", feedback=feedback, truths=[1])
        assert ("green" in vlm.prompts[-1].turns[0]) == told
    with pytest.raises(InputError, match="needs the true labels"):
        await ground(fake_stack(), feedback="oracle")


async def test_intrinsic_feedback_continues_the_chat_with_no_verdict():
    vlm = FakeVLM()
    [result] = await ground(fake_stack(vlm), method="paper", feedback="intrinsic", rounds=2)
    assert [len(prompt.turns) for prompt in vlm.prompts] == [1, 3, 3] and result.status == "unsure"


async def test_an_audit_spends_little_on_a_label_that_is_plainly_right():
    right, wrong = await ground(fake_stack(), ("red", "green"), given=[0, 2])
    assert (right.label, right.usage.calls, right.status) == ("red", 1, "verified")
    assert (wrong.rounds[0].label, wrong.label) == ("blue", "green")
    assert right.doubt < 0.1 and wrong.doubt > 0.9


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        (" A cat.", "cat"),
        ("It is a fire hydrant. It is red.", "fire hydrant"),
        ('**"Dog"**\nbecause', "dog"),
        ("notebook", "notebook"),
        *(
            (reply, None)
            for reply in ("", "0.13", "No.", "not a wall", "The object is not a cat", "I'm sorry, I can't", "\\id{2")
        ),
    ],
)
def test_plain_replies(reply, name):
    assert parse_name(reply) == name


@pytest.mark.parametrize(
    ("reply", "alone", "name"),
    [
        ("\\id{1} \\class{sky} \\id{2} \\box{[0.1, 0.2]} \\class{Wall}", False, "wall"),
        ("\\id{1} \\class{sky}", True, None),
        ("\\class{sky}", True, "sky"),
        ("\\class{sky}", False, None),
        ("your answer is \\class{number}.", True, None),
        ("\\class{class name}", True, None),
        ("\\class{name tag}", True, "name tag"),
        ("\\id{2} \\box{[0.1, 0.2]} \\id{3} \\class{sky}", False, None),
        ("[1] sky\n[2]: wall", False, "wall"),
        ("The image shows a wall.", True, None),
    ],
)
def test_marked_up_replies(reply, alone, name):
    assert parse_markup(reply, 2, alone) == name


async def test_a_model_that_is_sure_of_no_without_an_image_does_not_turn_a_no_into_a_yes():
    class Sure(FakeVLM):
        async def score(self, prompt, continuations, beam=None):
            if prompt.view.kind == "blank" and tuple(continuations) == ("Yes", "No"):
                return Scored([-25.0, 0.0], Usage())
            return await super().score(prompt, continuations, beam)

    [result] = await ground(fake_stack(Sure()), classes=["green", "blue"])
    assert result.status == "no_match"


@pytest.mark.parametrize("can_score", [True, False])
async def test_the_agent_mends_the_contrastive_model_where_it_is_in_doubt(can_score):
    pipeline = fake_stack(FakeVLM(can_score=can_score), FakeMapper(mistakes={"red": "blue"}))
    assert [result.label for result in await ground(pipeline, ("red", "green"), fast=True)] == ["blue", "green"]
    red, green = await ground(pipeline, ("red", "green"), feedback="none")
    assert (red.label, green.label, green.usage.calls) == ("red", "green", 0)


async def test_an_agent_that_would_say_none_of_the_names_has_no_vote():
    class Lost(FakeVLM):
        async def score(self, prompt, continuations, beam=None):
            scores = [-30.0 if (text == "red") != (prompt.view.kind == "blank") else -45.0 for text in continuations]
            return Scored(scores, Usage(calls=1))

    pipeline = fake_stack(Lost(), FakeMapper(mistakes={"red": "blue"}))
    [alone], [heard] = await ground(pipeline, fast=True), await ground(pipeline, feedback="none")
    assert heard.usage.calls and (heard.label, heard.confidence) == (alone.label, pytest.approx(alone.confidence))


async def test_fast_needs_no_vlm_and_verifies_nothing():
    pipeline = fake_stack()
    pipeline.agent = pipeline.verifier = None
    red, green = await ground(pipeline, ("red", "green"), fast=True, threshold=0.01)
    assert (red.label, green.label, red.status) == ("red", "green", "unsure") and red.confidence > 0.9
    right, wrong = await ground(pipeline, ("red", "green"), fast=True, given=[0, 2])
    assert (wrong.rounds[0].label, wrong.label) == ("blue", "green") and right.doubt < 0.1 < 0.9 < wrong.doubt


@pytest.mark.parametrize("given", [None, [0, 2]])
async def test_a_region_that_may_not_ask_gets_the_contrastive_answer(given):
    vlm, regions = FakeVLM(), [Region(box_xyxy=BOXES[colour]) for colour in ("red", "green")]
    vocabulary, method = load_vocabulary(COLOURS), PRESETS["ranked"]
    red, green = (
        await fake_stack(vlm).ground(PHOTO, regions, vocabulary, method, given=given, ask=[True, False])
    ).regions
    assert (red.status, green.label, green.status, green.usage.calls) == ("verified", "green", "unsure", 0)
    assert all(prompt.view.shape is None or prompt.view.shape.box_xyxy[0] == 0 for prompt in vlm.prompts)
