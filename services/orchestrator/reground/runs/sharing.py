"""A stack that answers no question twice, for runs that go through the same image one after another."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from cachetools import LRUCache

from reground.stack import Stack
from reground_core.protocols import (
    AgentService,
    Identity,
    JudgeRequest,
    LocateRequest,
    Location,
    Proposal,
    ProposeRequest,
    Verdict,
    VerifierService,
)

# More than are ever in flight.
IMAGES = 32

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")


def sharing(stack: Stack) -> Stack:
    """An answer that is given again keeps its usage, so each run counts what it would have cost alone."""
    return replace(stack, agent=_Agent(stack.agent), verifier=_Verifier(stack.verifier))


class _Memo:
    def __init__(self) -> None:
        self._images: LRUCache[str, dict[Hashable, dict[Any, Any]]] = LRUCache(IMAGES)

    async def recall(
        self,
        image: str,
        context: Hashable,
        questions: Sequence[Question],
        ask: Callable[[list[Question]], Awaitable[list[Answer]]],
    ) -> list[Answer]:
        known = self._images.setdefault(image, {}).setdefault(context, {})
        if new := [question for question in dict.fromkeys(questions) if question not in known]:
            known.update(zip(new, await ask(new), strict=True))
        return [known[question] for question in questions]


@dataclass(frozen=True)
class _Agent:
    agent: AgentService
    memo: _Memo = field(default_factory=_Memo)

    async def identify(self) -> Identity:
        return await self.agent.identify()

    async def propose(self, request: ProposeRequest) -> list[Proposal]:
        asking = request.asking if request.marks else request.asking.model_copy(update={"som_alpha": 0})
        # Set-of-Mark names all its subjects in one reply, so each answer depends on the others.
        company = tuple(request.subjects) if asking.base == "som" else ()
        context = asking, request.review, request.marks, company, request.vocabulary and request.vocabulary.key
        return await self.memo.recall(
            request.photo.key,
            context,
            request.subjects,
            lambda new: self.agent.propose(request.model_copy(update={"subjects": new})),
        )


@dataclass(frozen=True)
class _Verifier:
    verifier: VerifierService
    memo: _Memo = field(default_factory=_Memo)

    async def identify(self) -> Identity:
        return await self.verifier.identify()

    async def judge(self, request: JudgeRequest) -> list[Verdict]:
        return await self.memo.recall(
            request.photo.key,
            request.view,
            request.claims,
            lambda new: self.verifier.judge(request.model_copy(update={"claims": new})),
        )

    async def locate(self, request: LocateRequest) -> list[Location]:
        return await self.verifier.locate(request)
