"""Proposing by generation: the paper's prompts, and the plain question for a cut-out."""

import asyncio
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from reground_agent.replies import parse_markup, parse_name
from reground_core.errors import InputError
from reground_core.prompts import Prompts
from reground_core.protocols import Proposal, ProposeRequest, Subject
from reground_core.usage import Usage
from reground_core.views import View, ViewKind
from reground_core.vlm import VLM, Prompt, Sampling


@dataclass(frozen=True)
class _Told:
    """A region, as the templates see it."""

    number: int
    tag: str
    rejected: Sequence[str]
    correction: str | None


async def write(vlm: VLM, prompts: Prompts, request: ProposeRequest) -> list[Proposal]:
    """Set-of-Mark names all regions in one reply; every other base asks about each alone."""
    together = request.options.base == "som"
    groups = [request.subjects] if together else [[subject] for subject in request.subjects]
    answers = await asyncio.gather(*(_write(vlm, prompts, request, group) for group in groups))
    return [proposal for answer in answers for proposal in answer]


async def _write(vlm: VLM, prompts: Prompts, request: ProposeRequest, subjects: Sequence[Subject]) -> list[Proposal]:
    options, first, alone = request.options, subjects[0], len(subjects) == 1
    markup = options.base in ("box", "crop", "som")
    revising = any(subject.rejected or subject.correction for subject in subjects)
    kind = _view(request, revising)
    view = View(request.photo, kind, first.shape, request.marks if kind == "som" else (), options.som_alpha)
    regions = [_Told(s.number, _tag(s, request.photo.size_wh), s.rejected, s.correction) for s in subjects]
    vocabulary = request.vocabulary.categories if request.vocabulary else ()
    question, prefill = prompts.render(
        "revise" if revising else "base" if markup else "name",
        view=kind,
        regions=regions,
        markup=markup,
        guided=options.feedback_as != "plain" and options.base != "ranking",
        classes=[category.described for category in vocabulary],
    )
    turns: tuple[str, ...] = (question,)
    if request.review and any(subject.answer for subject in subjects):
        marked = "\n".join(f"{r.tag} \\class{{{s.answer or ''}}}" for r, s in zip(regions, subjects, strict=True))
        review, prefill = prompts.render("review")
        turns = (question, marked if markup else first.answer or "", review)

    # Each region has its own random numbers, whatever else is in the request.
    seed = zlib.crc32(repr((options.seed, first.shape.box_xyxy, first.asked)).encode()) >> 2
    # Inside the braces, the first one that closes ends the name.
    stop = "}" if alone and prefill.endswith("{") else None if markup else "\n"
    sampling = Sampling(
        options.samples, options.temperature, options.top_p, options.max_tokens * len(subjects), seed, stop
    )
    try:
        generated = await vlm.generate(Prompt(view, turns, prefill), sampling)
    except InputError as error:
        return [Proposal(view=kind, declined=str(error))] * len(subjects)
    replies = [_whole(prefill, text) if markup and text.strip() else text.strip() for text in generated.texts]
    return [
        Proposal(
            view=kind,
            replies=replies,
            names=[parse_markup(reply, subject.number, alone) if markup else parse_name(reply) for reply in replies],
            usage=generated.usage if subject is first else Usage(),
        )
        for subject in subjects
    ]


def _view(request: ProposeRequest, revising: bool) -> ViewKind:
    base, feedback_as = request.options.base, request.options.feedback_as
    if base == "ranking":
        return "cutout" if request.subjects[0].shape.counts else "crop"
    if revising and base != "som" and feedback_as in ("circle", "som"):
        return feedback_as
    return "photo" if base == "box" else base


def _tag(subject: Subject, image_wh: tuple[int, int]) -> str:
    corners = ", ".join(f"{value / side:.2f}" for value, side in zip(subject.shape.box_xyxy, image_wh * 2, strict=True))
    return f"\\id{{{subject.number}}} \\box{{[{corners}]}}"


def _whole(prefill: str, text: str) -> str:
    """A back end that cannot prefill has written the whole reply itself."""
    return text.strip() if "\\class" in text.partition("}")[0] or text.lstrip().startswith("\\id") else prefill + text
