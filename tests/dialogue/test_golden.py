import re

import pytest
from skimage import data

from reground.calibration import Setup, choose_threshold
from reground.evidence import Evidence
from reground.pipeline import Pipeline
from reground.wiring import build_pipeline
from reground_agent.agent import Agent
from reground_core.images import load_photo
from reground_core.methods import PRESETS, Options
from reground_core.prompts import Prompts
from reground_core.settings import DEFAULT_MODEL, Settings
from reground_core.vocabulary import Vocabulary, built_in
from reground_verifier.verifier import Verifier
from tests.dialogue import golden


@pytest.mark.parametrize("variant", golden.VARIANTS)
async def test_recorded_evidence_gives_the_recorded_answers(variant):
    recorded = golden.Recorded()
    assert await golden.answers(recorded.pipeline, recorded.evidence, variant) == recorded.record["answers"][variant]


async def plan(classes, model=f"{DEFAULT_MODEL}@another", adapter=None, **options):
    class Named:
        async def identify(self):
            return model

    pipeline = Pipeline(Agent(Named(), Prompts()), Verifier(Named(), Prompts(), adapter), golden.Recorded())
    return await pipeline.plan(PRESETS["ranked"].model_copy(update=options), classes)


async def test_a_built_in_threshold_is_calibrated_for_its_own_classes_and_setup_alone():
    """If the first part fails, a template, preset or profile has changed: run `benchmarks/fit.py` again."""
    coco = built_in("coco")
    as_in_a_dataset = Vocabulary.of(category.name for category in built_in("coco-things").categories)
    for classes in (coco, as_in_a_dataset, Vocabulary(categories=coco.categories[::-1])):
        assert (await plan(classes)).calibrated
    stored = Setup.model_validate_json((await plan(coco)).setup.model_dump_json())
    assert choose_threshold(stored, None, coco)[1]
    for classes in (None, golden.CLASSES, built_in("ade20k"), Vocabulary(categories=coco.categories[1:])):
        assert not (await plan(classes)).calibrated
        assert (await plan(classes, threshold=0.7)).calibrated
    for other in ({"model": "other/model@abc"}, {"model": DEFAULT_MODEL}, {"adapter": "a"}, {"rounds": 1}):
        assert not (await plan(coco, **other)).calibrated


@pytest.mark.model
async def test_the_default_models_name_the_golden_regions():
    pipeline, evidence = build_pipeline(Settings()), [Evidence() for _ in golden.REGIONS]
    answers = await golden.answers(pipeline, evidence, "default")
    assert [answer[0] for answer in answers] == [truth for _, truth, _ in golden.REGIONS]
    assert answers[-1][1] == "verified"
    assert (await pipeline.plan(PRESETS["ranked"], built_in("coco"))).calibrated


@pytest.mark.model
@pytest.mark.parametrize("method", ["paper", "paper-som"])
async def test_the_default_model_writes_names_under_the_papers_presets(method):
    photo, regions = load_photo(data.coffee()), [region for _, _, region in golden.REGIONS[:2]]
    chosen = Options(method=method, feedback="none", max_tokens=6).resolve()
    results = (await build_pipeline(Settings()).ground(photo, regions, golden.CLASSES, chosen)).regions
    replies = [reply for result in results for reply in result.rounds[0].replies]
    assert len(replies) == 10 and all(re.search(r"\\class\{the [A-Za-z]", reply) for reply in replies)
    assert all(result.label for result in results)
