"""Who says whether a name is right: the verifier, which `Witnesses` hears, or an oracle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from reground.dialogue.state import Candidate, RegionState
from reground_core.protocols import Verdict
from reground_core.views import ViewKind

ORACLE_LOGIT = 100.0


class Feedback(Protocol):
    async def judge(self, claims: Sequence[tuple[RegionState, Candidate]], view: ViewKind) -> list[Verdict | None]: ...


@dataclass(frozen=True)
class Oracle:
    truths: Mapping[int, int | None]
    """The true class of each region, by its number."""

    async def judge(self, claims: Sequence[tuple[RegionState, Candidate]], view: ViewKind) -> list[Verdict | None]:
        return [
            Verdict(logit=ORACLE_LOGIT if name.category == self.truths[region.number] else -ORACLE_LOGIT)
            for region, name in claims
        ]
