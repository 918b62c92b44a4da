"""The loss of one step."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from reground_core.errors import InputError
from reground_core.images import Photo, load_photo
from reground_trainer.examples import Example
from reground_trainer.losses import consistency_loss, contrastive_loss, match_loss, similarity_loss
from reground_trainer.recipe import Recipe
from reground_verifier.locate.gradcam import grad_cam, scaled
from reground_verifier.locate.matchers.base import Matcher
from reground_verifier.locate.matchers.blip import BlipMatcher

BASE = ("match", "contrastive")
TERMS = (*BASE, "paraphrase_match", "paraphrase_contrastive", "sim", "cst")
# ALBEF's and BLIP's starting value. Transformers keeps no learnt one.
TEMPERATURE = 0.07

Terms = dict[str, Tensor]


def mixed(terms: Terms, base_share: float) -> Tensor:
    return torch.stack([(base_share if name in BASE else 1 - base_share) * term for name, term in terms.items()]).sum()


def step_terms(matcher: Matcher, batch: Sequence[Example], layers: Sequence[int], recipe: Recipe) -> Iterator[Terms]:
    """Parts that add up to the batch's mean. Each has a graph of its own, so memory holds one image's at a time."""
    photos = [_photo(example) for example in batch]
    for example, photo in zip(batch, photos, strict=True):
        yield {name: term / len(batch) for name, term in _image_terms(matcher, example, photo, layers, recipe).items()}
    if isinstance(matcher, BlipMatcher):
        yield _contrastive_terms(matcher, batch, photos)


def _image_terms(matcher: Matcher, example: Example, photo: Photo, layers: Sequence[int], recipe: Recipe) -> Terms:
    look, count, pairs = matcher.look(photo), len(example.texts), len(example.equivalents)
    mapped = bool(pairs) and recipe.objective != "base"
    trace = matcher.trace(look, [*example.texts, *example.equivalents, *example.negatives], layers if mapped else ())
    negatives = trace.logits[count + pairs :]
    terms = {"match": match_loss(trace.logits[:count], negatives)}
    if pairs:
        terms["paraphrase_match"] = match_loss(trace.logits[count : count + pairs], negatives)
    if mapped:
        maps = scaled(grad_cam(trace, differentiable=True).sum(1))
        both = maps[:pairs], maps[count : count + pairs]
        if recipe.objective != "cst":
            terms["sim"] = similarity_loss(*both)
        if recipe.objective != "sim":
            terms["cst"] = consistency_loss(*both, recipe.k)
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
