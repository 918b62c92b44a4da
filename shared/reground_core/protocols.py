"""What the agent, verifier and mapper are asked and what they answer, in one process or over HTTP."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from reground_core import limits
from reground_core.encoders.protocol import EncoderService
from reground_core.images import Photo
from reground_core.marks import Mark
from reground_core.methods import AgentOptions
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
    prompts: dict[str, str] | str | None = Field(None, description="Each template's hash; in format 1, one for all")

    def using(self, templates: Iterable[str]) -> Self:
        """Without the templates that play no part."""
        if not isinstance(self.prompts, dict):
            return self
        used = set(templates)
        return self.model_copy(
            update={"prompts": {name: self.prompts[name] for name in sorted(used & set(self.prompts))}}
        )


class Sentence(Message):
    """A way to score names: as the end of a template's reply about a view."""

    view: ViewKind
    template: str


class Subject(Message):
    """A region, and what the agent has been told about it."""

    number: int = Field(description="Its id in prompts and marks")
    shape: Shape
    asked: int = Field(0, description="How often the agent has been asked about it before")
    answer: str | None = Field(None, description="The last answer")
    rejected: tuple[str, ...] = Field((), description="Every answer that was judged wrong")
    correction: str | None = Field(None, description="The class-label oracle's word")
    wordings: tuple[str, ...] = Field((), description="The names to score")


class ProposeRequest(Message):
    photo: Photo
    subjects: Sequence[Subject]
    vocabulary: Vocabulary | None = Field(None, description="The classes to list in a prompt that asks for a name")
    options: AgentOptions
    sentences: tuple[Sentence, ...] = Field((), description="To score with; with none, the agent writes a name")
    review: bool = Field(False, description="Intrinsic self-correction: ask again with no verdict")
    marks: tuple[Mark, ...] = Field((), description="Every region of the image, for Set-of-Mark")


class Proposal(Message):
    """Scores where the agent could score; otherwise its replies, for the mapper."""

    view: ViewKind
    scores: Sequence[Sequence[tuple[float, float]]] = Field(
        (), description="For each sentence and wording, the log-probability with the image and with none"
    )
    replies: Sequence[str] = ()
    names: Sequence[str | None] = Field((), description="The name in each reply; None where it did not parse")
    declined: str | None = Field(None, description="Why the model would not take this region")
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
    leaning: float = Field(0, description="The same log-odds with no image, which say nothing about the region")
    reply: str | None = Field(None, description="What the verifier wrote, where it could not score")
    declined: str | None = Field(None, description="Why the model would not take this region")
    usage: Usage = Usage()

    def less_leaning(self, largest: float) -> float | None:
        return None if self.logit is None else self.logit - min(max(self.leaning, -largest), largest)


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


class MapperService(EncoderService, Protocol):
    async def identify(self) -> Identity: ...

    async def map(self, request: MapRequest) -> list[list[Match]]:
        """The `top` nearest classes of each text, nearest first."""
        ...
