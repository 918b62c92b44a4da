"""The loss of one step."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from reground_core.errors import InputError
from reground_core.images import Photo, load_photo
from reground_trainer.examples import Example
from reground_trainer.losses import (
    consistency_loss,
    contrastive_loss,
    match_loss,
    own_places,
    similarity_loss,
    taught_loss,
)
from reground_trainer.recipe import Recipe
from reground_trainer.weights import Student
from reground_verifier.locate.finder import heat_maps
from reground_verifier.locate.gradcam import grad_cam, scaled
from reground_verifier.locate.matchers.base import PreparedImage
from reground_verifier.locate.matchers.blip import BlipMatcher

BASE = ("match", "contrastive", "anchor")
TERMS = (*BASE, "paraphrase_match", "paraphrase_contrastive", "sim", "cst", "taught")
# ALBEF's and BLIP's starting value. Transformers keeps no learnt one.
TEMPERATURE = 0.07
TAUGHT_WEIGHT, ANCHOR_WEIGHT = 0.15, 0.02

Terms = dict[str, Tensor]


def mixed(terms: Terms, base_share: float) -> Tensor:
    weighted = [(base_share if name in BASE else 1 - base_share) * term.cpu() for name, term in terms.items()]
    return torch.stack(weighted).sum()


def step_terms(student: Student, batch: Sequence[Example], recipe: Recipe) -> Iterator[Terms]:
    """Parts that add up to the batch's mean. Each has a graph of its own, so memory holds one image's at a time."""
    photos = [_photo(example) for example in batch]
    for example, photo in zip(batch, photos, strict=True):
        terms = (
            _taught_terms(student, example, photo)
            if recipe.objective == "taught"
            else _paper_terms(student, example, photo, recipe)
        )
        yield {name: term / len(batch) for name, term in terms.items()}
    if isinstance(student.matcher, BlipMatcher):
        yield _contrastive_terms(student.matcher, batch, photos)


def _taught_terms(student: Student, example: Example, photo: Photo) -> Terms:
    """The teacher's map of a phrase, as `locate` makes it, teaches the maps of the phrase and its paraphrase.

    A student that was its own teacher would drift after its mistakes.
    """
    matcher, layers, count, pairs = student.matcher, student.layers, len(example.texts), len(example.equivalents)
    known = [*example.texts, *example.negatives]
    # For each text that is asked, the place in `known` of its teacher.
    teachers = [*range(count), *range(pairs), *range(count, len(known))]
    with student.teacher() as teacher, torch.no_grad():
        seen = teacher.prepare(photo)
        [anchors], [lessons] = heat_maps(teacher, seen, known, layers)
    places = own_places(*lessons.sum(1).split([count, len(example.negatives)]))
    prepared = PreparedImage([matcher.look(photo)], seen.likenesses)
    [logits], [maps] = heat_maps(matcher, prepared, example.asked, layers, trained=True)
    terms = {"taught": TAUGHT_WEIGHT * taught_loss(maps[: count + pairs].sum(1), places[teachers[: count + pairs]])}
    if isinstance(matcher, BlipMatcher):
        return terms | _match_terms(logits, example)
    # A VLM is the verifier too, and a match loss would shift every verdict that it gives.
    return terms | {"anchor": ANCHOR_WEIGHT * huber_loss(logits, anchors[teachers])}


def _paper_terms(student: Student, example: Example, photo: Photo, recipe: Recipe) -> Terms:
    count, pairs = len(example.texts), len(example.equivalents)
    mapped = bool(pairs) and recipe.objective != "base"
    trace = student.matcher.trace(student.matcher.look(photo), example.asked, student.layers if mapped else ())
    terms = _match_terms(trace.logits, example)
    if mapped:
        maps = scaled(grad_cam(trace, differentiable=True).sum(1))
        both = maps[:pairs], maps[count : count + pairs]
        if recipe.objective != "cst":
            terms["sim"] = similarity_loss(*both)
        if recipe.objective != "sim":
            terms["cst"] = consistency_loss(*both, recipe.k)
    return terms


def _match_terms(logits: Tensor, example: Example) -> Terms:
    texts, equivalents, negatives = logits.split([len(example.texts), len(example.equivalents), len(example.negatives)])
    terms = {"match": match_loss(texts, negatives)}
    if example.equivalents:
        terms["paraphrase_match"] = match_loss(equivalents, negatives)
    return terms


def _contrastive_terms(matcher: BlipMatcher, batch: Sequence[Example], photos: Sequence[Photo]) -> Terms:
    looks, terms = [matcher.look(photo) for photo in photos], {}
    true = [example.image.texts for example in batch]
    for name, side in (("contrastive", "texts"), ("paraphrase_contrastive", "equivalents")):
        if texts := list(dict.fromkeys(text for example in batch for text in getattr(example, side))):
            similarities = matcher.similarities(looks, texts) / TEMPERATURE
            matches = similarities.new_tensor([[text in known for text in texts] for known in true])
            terms[name] = contrastive_loss(similarities, matches)
    return terms


def _photo(example: Example) -> Photo:
    try:
        return load_photo(example.image.path)
    except InputError as error:
        raise InputError(f"{example.image.path}: {error}") from None
