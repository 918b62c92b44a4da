"""What the agent, verifier and mapper are asked and what they answer, in one process or over HTTP."""

from collections.abc import Sequence
from typing import Annotated, Protocol

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from reground_core import limits
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.methods import Asking
from reground_core.regions import BoxXYXY, Shape
from reground_core.usage import Usage
from reground_core.views import ViewKind
from reground_core.vocabulary import Vocabulary

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.PHRASE_CHARACTERS)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)


class Identity(Message):
    """What decides a service's answers. Runs and calibrations store it."""

    model: str = Field(description="Name and revision")
    adapter: str | None = None
    prompts: str | None = None


class Subject(Message):
    """A region, and what the agent has been told about it."""

    number: int = Field(description="Its id in prompts and marks")
    shape: Shape
    asked: int = Field(0, description="How often the agent has been asked about it before")
    answer: str | None = Field(None, description="The last answer")
    rejected: tuple[str, ...] = Field((), description="Every answer that was judged wrong")
    correction: str | None = Field(None, description="The class-label oracle's word")
    include: tuple[int, ...] = Field((), description="Classes to score whatever their rank")


class ProposeRequest(Message):
    photo: Photo
    subjects: Sequence[Subject]
    vocabulary: Vocabulary | None = None
    asking: Asking
    review: bool = Field(False, description="Intrinsic self-correction: ask again with no verdict")
    marks: tuple[Mark, ...] = Field((), description="Every region of the image, for Set-of-Mark")


class Proposal(Message):
    """Scores for classes where the agent ranked them; otherwise its replies, for the mapper."""

    view: ViewKind
    ranking: dict[int, float] = Field({}, description="Class index to evidence in nats, best first")
    replies: Sequence[str] = ()
    names: Sequence[str | None] = Field((), description="The name in each reply; None where it did not parse")
    usage: Usage = Usage()


class Claim(Message):
    shape: Shape
    name: str
    description: str | None = None


class JudgeRequest(Message):
    photo: Photo
    claims: Sequence[Claim]
    view: ViewKind


class Verdict(Message):
    logit: float | None = Field(description="Log-odds of yes over no; None where the reply was neither")
    usage: Usage = Usage()


class LocateRequest(Message):
    photo: Photo
    phrases: Sequence[Phrase] = Field(min_length=1, max_length=limits.REGIONS)


class Location(Message):
    """Where a phrase is, in pixels of the upright image."""

    phrase: str
    point_xy: tuple[float, float]
    box_xyxy: BoxXYXY
    present: float = Field(description="The probability that the thing is in the image at all")
    heat_map: Sequence[Sequence[float]] = Field(description="Rows of values from 0 to 1, stretched over the image")


class MapRequest(Message):
    texts: Sequence[str]
    vocabulary: Vocabulary
    top: int = Field(1, ge=1)


class Match(Message):
    category: int
    similarity: float


class AgentService(Protocol):
    async def identify(self) -> Identity: ...

    async def propose(self, request: ProposeRequest) -> list[Proposal]:
        """One for each subject."""
        ...


class VerifierService(Protocol):
    async def identify(self) -> Identity: ...

    async def judge(self, request: JudgeRequest) -> list[Verdict]:
        """One for each claim."""
        ...

    async def locate(self, request: LocateRequest) -> list[Location]:
        """One for each phrase."""
        ...


class MapperService(Protocol):
    async def identify(self) -> Identity: ...

    async def map(self, request: MapRequest) -> list[list[Match]]:
        """The `top` nearest classes of each text, nearest first."""
        ...
