"""Who says whether a name is right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from reground.dialogue.thread import Candidate, Thread
from reground_core.images import Photo
from reground_core.protocols import Claim, JudgeRequest, Verdict, VerifierService
from reground_core.views import ViewKind

ORACLE_LOGIT = 100.0


class Feedback(Protocol):
    async def judge(self, claims: Sequence[tuple[Thread, Candidate]], view: ViewKind) -> list[Verdict]: ...


@dataclass(frozen=True)
class VerifierFeedback:
    verifier: VerifierService
    photo: Photo

    async def judge(self, claims: Sequence[tuple[Thread, Candidate]], view: ViewKind) -> list[Verdict]:
        asked = [Claim(shape=thread.shape, name=name.wording, description=name.description) for thread, name in claims]
        return await self.verifier.judge(JudgeRequest(photo=self.photo, claims=asked, view=view))


@dataclass(frozen=True)
class Oracle:
    truths: Mapping[int, int | None]
    """The true class of each region, by its number."""

    async def judge(self, claims: Sequence[tuple[Thread, Candidate]], view: ViewKind) -> list[Verdict]:
        return [
            Verdict(logit=ORACLE_LOGIT if name.category == self.truths[thread.number] else -ORACLE_LOGIT)
            for thread, name in claims
        ]
