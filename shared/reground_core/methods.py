"""A method is a preset of the one dialogue loop. `Options` is what a user may say; `Method` is what that means."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reground_core import limits
from reground_core.errors import InputError, explain

MethodName = Literal["ranked", "paper", "paper-som", "one-shot"]
Base = Literal["ranking", "box", "crop", "cutout", "som"]
Feedback = Literal["verifier", "oracle", "oracle-label", "intrinsic", "none"]
FeedbackAs = Literal["plain", "guided", "circle", "som"]
VerifierView = Literal["region", "crop", "cutout", "circle", "circle-crop"]


class Asking(BaseModel):
    """The part of a method that the agent sees."""

    model_config = ConfigDict(frozen=True)

    base: Base
    feedback_as: FeedbackAs = "circle"
    fast: bool = False
    samples: int = Field(1, ge=1, le=16)
    temperature: float = Field(0, ge=0, le=2)
    top_p: float = Field(1, gt=0, le=1)
    max_tokens: int = Field(8, ge=1, le=1024)
    seed: int = Field(0, ge=0, lt=2**31)
    som_alpha: float = Field(0.4, ge=0, le=1)


class Method(Asking):
    method: MethodName
    version: int = 1
    """Raise it in a preset whose fitted weights or rules change: old runs and calibrations then no longer match."""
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


_SAMPLED: dict[str, Any] = {"samples": 5, "temperature": 0.9, "top_p": 0.8, "max_tokens": 64}
PRESETS = {
    "ranked": Method(method="ranked", base="ranking", verifier_view="region", rounds=2),
    "paper": Method(method="paper", base="box", feedback_as="circle", rounds=5, **_SAMPLED),
    "paper-som": Method(method="paper-som", base="som", feedback_as="som", rounds=3, **_SAMPLED),
    "one-shot": Method(method="one-shot", base="cutout", feedback="none"),
}
ROUNDS_WITH_FEEDBACK = 3


class Options(BaseModel):
    """Anything left out comes from the method's preset."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: MethodName | None = Field(None, description="A preset; `ranked` by default")
    fast: bool | None = Field(None, description="`ranked` with less effort")
    feedback: Feedback | None = Field(None, description="Who judges an answer")
    rounds: int | None = Field(None, ge=0, le=limits.ROUNDS, description="Most rounds after round 0")
    threshold: float | None = Field(None, gt=0, le=1, description="The confidence that `verified` takes")
    base: Base | None = Field(None, description="How round 0 shows the region to the agent")
    feedback_as: FeedbackAs | None = Field(None, description="How a rejection is put to the agent")
    verifier_view: VerifierView | None = Field(None, description="What the verifier sees")
    samples: int | None = Field(None, ge=1, le=16, description="Replies that vote")
    temperature: float | None = Field(None, ge=0, le=2, description="Of sampling")
    top_p: float | None = Field(None, gt=0, le=1, description="Of sampling")
    max_tokens: int | None = Field(None, ge=1, le=1024, description="Longest reply, for each region that it names")
    seed: int | None = Field(None, ge=0, lt=2**31, description="Of sampling")
    som_alpha: float | None = Field(None, ge=0, le=1, description="Opacity of Set-of-Mark's tint")

    @classmethod
    def checked(cls, **given: Any) -> Self:
        try:
            return cls(**given)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def chosen(self) -> dict[str, Any]:
        """The options that are set, without any fields that a subclass adds."""
        return self.model_dump(include=set(Options.model_fields), exclude_none=True)

    def resolve(self, defaults: "Options | None" = None) -> Method:
        chosen = (defaults.chosen() if defaults else {}) | self.chosen()
        preset = PRESETS[chosen.get("method", "ranked")]
        method = preset.model_copy(update=chosen)
        if method.fast and not method.ranks:
            raise InputError("fast goes with the ranked method only")
        if method.feedback == "none":
            return method.model_copy(update={"rounds": 0})
        if preset.feedback == "none" and "rounds" not in chosen:
            return method.model_copy(update={"rounds": ROUNDS_WITH_FEEDBACK})
        return method
