"""Proposing by generation: the paper's prompts, and the plain question for a cut-out."""

import asyncio
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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


class _Answer(NamedTuple):
    replies: list[str]
    usage: Usage
    named_one: bool
    """The replies are about one region. Otherwise they are about all that the question lists."""


async def write(vlm: VLM, prompts: Prompts, request: ProposeRequest) -> list[Proposal]:
    """Set-of-Mark asks about all regions in one question; every other base asks about each alone."""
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
    values = {
        "view": kind,
        "markup": markup,
        "guided": options.feedback_as != "plain" and options.base != "ranking",
        "classes": [category.described for category in vocabulary],
    }
    template = "revise" if revising else "base" if markup else "name"
    turns: tuple[str, ...] = (prompts.render(template, regions=regions, **values)[0],)
    if request.review and any(subject.answer for subject in subjects):
        marked = "\n".join(f"{r.tag} \\class{{{s.answer or ''}}}" for r, s in zip(regions, subjects, strict=True))
        template, turns = "review", (*turns, marked if markup else first.answer or "", prompts.render("review")[0])

    # Each region has its own random numbers, whatever else is in the request.
    seed = zlib.crc32(repr((options.seed, first.shape.box_xyxy, first.asked)).encode()) >> 2

    async def ask(region: _Told, max_tokens: int) -> _Answer:
        """A small model echoes the markup, so its reply is started for it, up to the place of the name."""
        _, start = prompts.render(template, regions=[region], **values)
        if markup and not start:
            _, start = prompts.render("base", regions=[region], **values)
        # Inside the braces, the first one that closes ends the name.
        in_braces = start.rfind("{") > start.rfind("}")
        stop = "}" if in_braces else None if markup else "\n"
        new_word = in_braces and start[-1].isalpha()
        sampling = Sampling(options.samples, options.temperature, options.top_p, max_tokens, seed, stop, new_word)
        generated = await vlm.generate(Prompt(view, turns, start), sampling)
        continued = start if markup and not generated.whole else ""
        replies = [(continued + text).strip() if text.strip() else "" for text in generated.texts]
        return _Answer(replies, generated.usage, named_one=in_braces and bool(continued))

    try:
        opening = await ask(regions[0], options.max_tokens * len(regions))
        if opening.named_one:
            others = await asyncio.gather(*(ask(region, options.max_tokens) for region in regions[1:]))
        else:
            others = [opening._replace(usage=Usage())] * len(regions[1:])
    except InputError as error:
        return [Proposal(view=kind, declined=str(error))] * len(subjects)
    return [
        Proposal(
            view=kind,
            replies=answer.replies,
            names=[parse_markup(text, region.number, alone) if markup else parse_name(text) for text in answer.replies],
            usage=answer.usage,
        )
        for region, answer in zip(regions, [opening, *others], strict=True)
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
