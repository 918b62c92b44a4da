"""A method is a preset of the one dialogue loop. `Options` is what a user may say; `Method` is what that means."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reground_core import limits
from reground_core.errors import InputError, explain

MethodName = Literal["ranked", "paper", "paper-som", "one-shot"]
Base = Literal["ranking", "box", "crop", "cutout", "som"]
Feedback = Literal["verifier", "oracle", "oracle-label", "intrinsic", "none"]
FeedbackAs = Literal["plain", "guided", "circle", "som"]
VerifierView = Literal["region", "crop", "cutout", "circle", "circle-crop"]

Samples = Annotated[int, Field(ge=1, le=16)]
Temperature = Annotated[float, Field(ge=0, le=2)]
TopP = Annotated[float, Field(gt=0, le=1)]
MaxTokens = Annotated[int, Field(ge=1, le=1024)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Opacity = Annotated[float, Field(ge=0, le=1)]


class AgentOptions(BaseModel):
    """The part of a method that the agent sees."""

    model_config = ConfigDict(frozen=True)

    base: Base
    feedback_as: FeedbackAs = "circle"
    samples: Samples = 1
    temperature: Temperature = 0.0
    top_p: TopP = 1.0
    max_tokens: MaxTokens = 8
    seed: Seed = 0
    som_alpha: Opacity = 0.4


class Method(AgentOptions):
    method: MethodName
    version: int = 1
    """Raise it in a preset whose rules change: earlier calibrations then no longer match."""
    fast: bool = False
    feedback: Feedback = "verifier"
    verifier_view: VerifierView = "crop"
    rounds: int = 0
    threshold: float | None = None

    @property
    def ranks(self) -> bool:
        return self.base == "ranking"

    @property
    def has_oracle(self) -> bool:
        return self.feedback in ("oracle", "oracle-label")

    @property
    def uses_marks(self) -> bool:
        return "som" in (self.base, self.feedback_as)

    def check_oracle(self, truths_known: bool) -> None:
        if self.has_oracle and not truths_known:
            raise InputError("an oracle needs the true labels, so it goes with evaluate only")


_SAMPLED: dict[str, Any] = {"samples": 5, "temperature": 0.9, "top_p": 0.8, "max_tokens": 64}
PRESETS = {
    "ranked": Method(method="ranked", version=2, base="ranking", verifier_view="region", rounds=2),
    "paper": Method(method="paper", version=2, base="box", feedback_as="circle", rounds=5, **_SAMPLED),
    "paper-som": Method(method="paper-som", version=2, base="som", feedback_as="som", rounds=3, **_SAMPLED),
    "one-shot": Method(method="one-shot", base="cutout", feedback="none"),
}
ROUNDS_WITH_FEEDBACK = 3


class Options(BaseModel):
    """Anything left out comes from the method's preset."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: MethodName | None = Field(None, description="A preset; `ranked` by default")
    fast: bool | None = Field(None, description="`ranked` from the contrastive model alone; it verifies nothing")
    feedback: Feedback | None = Field(None, description="Who judges an answer")
    rounds: int | None = Field(None, ge=0, le=limits.ROUNDS, description="Most rounds after round 0")
    threshold: float | None = Field(None, gt=0, le=1, description="The confidence that `verified` takes")
    base: Base | None = Field(None, description="How round 0 shows the region to the agent")
    feedback_as: FeedbackAs | None = Field(None, description="How a rejection is put to the agent")
    verifier_view: VerifierView | None = Field(None, description="What the verifier sees")
    samples: Samples | None = Field(None, description="Replies that vote")
    temperature: Temperature | None = Field(None, description="Of sampling")
    top_p: TopP | None = Field(None, description="Of sampling")
    max_tokens: MaxTokens | None = Field(None, description="Longest reply, for each region that it names")
    seed: Seed | None = Field(None, description="Of sampling")
    som_alpha: Opacity | None = Field(None, description="Opacity of Set-of-Mark's tint")

    @classmethod
    def checked(cls, **given: Any) -> Self:
        try:
            return cls(**given)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def chosen(self) -> dict[str, Any]:
        """The options that are set, without any fields that a subclass adds."""
        return self.model_dump(include=set(Options.model_fields), exclude_none=True)

    def resolve(self, defaults: Options | None = None) -> Method:
        chosen = (defaults.chosen() if defaults else {}) | self.chosen()
        preset = PRESETS[chosen.get("method", "ranked")]
        method = preset.model_copy(update=({"feedback": "none"} if chosen.get("fast") else {}) | chosen)
        if method.fast and not method.ranks:
            raise InputError("fast goes with the ranked method only")
        if method.feedback == "none":
            return method.model_copy(update={"rounds": 0})
        if preset.feedback == "none" and "rounds" not in chosen:
            return method.model_copy(update={"rounds": ROUNDS_WITH_FEEDBACK})
        return method
