"""What a user gets back, in Python, as JSON and in a run folder."""

import math
from typing import Literal

from pydantic import BaseModel, Field

from reground_core.regions import BoxXYXY, Rle
from reground_core.usage import Usage
from reground_core.views import ViewKind

Status = Literal["verified", "unsure", "no_match", "failed"]


class Alternative(BaseModel):
    label: str
    category: int | None = None
    confidence: float


class Check(BaseModel):
    """One question to the feedback source."""

    label: str
    category: int | None = None
    yes: float | None = Field(description="The probability of yes; None where the reply was neither yes nor no")
    view: ViewKind | None = Field(None, description="What the verifier saw; None for an oracle")


class Round(BaseModel):
    round: int
    label: str | None = Field(description="The answer at this round. In round 0 no feedback has touched it")
    category: int | None = None
    agent_view: ViewKind | None = Field(None, description="None where the agent was not asked")
    verifier_view: ViewKind | None = None
    replies: list[str] = Field([], description="What the agent wrote, where it wrote")
    unparsed: int = Field(0, description="Replies that held no name")
    checks: list[Check] = []
    usage: Usage = Usage()


class RegionResult(BaseModel):
    label: str | None = Field(None, description="The class's name as it was given; the best guess unless `failed`")
    category: int | None = Field(None, description="Its place in the class list, from 0")
    class_id: int | str | None = Field(None, description="Its id, where the class list has ids")
    status: Status
    confidence: float = Field(0, description="An estimate of the probability that `label` is right")
    alternatives: list[Alternative] = []
    rounds: list[Round] = []
    box_xyxy: BoxXYXY | None = Field(None, description="The region's bounds, clipped to the image")
    doubt: float | None = Field(None, description="In an audit, how likely the given label is to be wrong")
    note: str | None = None
    error: str | None = None

    def category_at(self, round: int) -> int | None:
        """The answer at a round, which stays the final one once the dialogue has ended."""
        return self.rounds[round].category if round < len(self.rounds) else self.category

    @property
    def approved(self) -> bool:
        """Whether the label's last verdicts on each view add up to yes. With enough confidence, it is `verified`."""
        checks = (check for round in self.rounds for check in round.checks)
        last = {
            check.view: check.yes for check in checks if (check.label, check.category) == (self.label, self.category)
        }
        chances = [yes for yes in last.values() if yes is not None]
        return self.status != "failed" and math.prod(chances) > math.prod(1 - yes for yes in chances)

    @property
    def usage(self) -> Usage:
        return sum((round.usage for round in self.rounds), Usage())


class Grounding(BaseModel):
    regions: list[RegionResult]
    calibrated: bool = Field(description="Whether `verified` uses a threshold made for these models and classes")


class FoundResult(RegionResult):
    score: float = Field(description="An estimate of the probability that the region is a wanted object")
    rle: Rle | None = Field(None, description="Its mask, in COCO's run-length encoding")


class Findings(Grounding):
    regions: list[FoundResult] = Field(description="The likeliest object first")  # type: ignore[assignment]
