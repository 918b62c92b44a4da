"""A profile holds one model's fitted weights and thresholds. `benchmarks/fit.py` writes the files beside this one."""

from functools import cache
from importlib import resources

from pydantic import BaseModel, ConfigDict

from reground_core.digests import digest
from reground_core.protocols import Sentence
from reground_core.views import ViewKind


class Fitted(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class WeighedSentence(Sentence):
    """A class's evidence is `seen` times its log-probability, plus `unseen` times that with no image."""

    seen: float
    unseen: float


class Weights(Fitted):
    """A name's utility is a weighted sum, and its belief the softmax of that, with "none of these" at 0."""

    masks: tuple[WeighedSentence, ...]
    boxes: tuple[WeighedSentence, ...]
    agent: float
    views: dict[ViewKind, tuple[float, float]]
    """For each view that the verifier takes, in order: the weight of its log-odds, and their neutral value."""
    offset: float
    background: float
    """For a background class, which the verifier finds behind anything."""
    settled: float
    """The confidence that ends the dialogue."""


class Threshold(Fitted):
    setup: str
    classes: tuple[str, ...]
    threshold: float
    precision: float
    coverage: float
    regions: int


class Profile(Fitted):
    model: str
    per_cosine: float
    written: float
    """For a name that was written or given, not scored: its evidence, which falls with the mapper's cosine."""
    largest_leaning: float
    """A model that is sure of "no" with no image is right: taking all of that off would make any name a yes."""
    other_view: tuple[float, float]
    outline: tuple[float, ...]
    """The log-odds that a mask is background, as weights of its `background_signs`."""
    default: Weights
    fast: Weights
    thresholds: tuple[Threshold, ...] = ()

    def weights(self, fast: bool) -> Weights:
        return self.fast if fast else self.default

    @property
    def key(self) -> str:
        """A hash of all that moves a confidence."""
        return digest(self.model_dump(exclude={"thresholds"}))


def profile_of(model: str) -> Profile:
    """For `owner/name[@revision]`. A model with no profile gets neutral weights, not another model's."""
    return _shipped().get(model.partition("@")[0], _shipped()["neutral"])


@cache
def _shipped() -> dict[str, Profile]:
    files = [file for file in resources.files(__name__).iterdir() if file.name.endswith(".json")]
    return {profile.model: profile for profile in (Profile.model_validate_json(file.read_bytes()) for file in files)}
