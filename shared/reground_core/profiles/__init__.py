"""A profile holds one model's fitted weights and thresholds. `benchmarks/fit.py` writes the files beside this one."""

from functools import cache
from importlib import resources

from pydantic import BaseModel, ConfigDict

from reground_core.protocols import Sentence
from reground_core.views import ViewKind


class Fitted(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ContrastiveWeights(Fitted):
    caption: str
    """The text that stands for a wording, which replaces `{}`. A mean over several captions named no more right."""
    any_wording: float
    main_wording: float
    """The weights of a class's logits: of all its wordings together, and of its main one."""
    outline: tuple[float, ...]
    """The log-odds that a mask is background, as weights of its `background_signs`."""
    listed: tuple[float, float]
    """The log-odds that the region's class is in the list at all: a constant, and the weight of the best logit."""


class WeighedSentence(Sentence):
    """A class's evidence is `seen` times its log-probability, plus `unseen` times that with no image."""

    seen: float
    unseen: float


class AgentWeights(Fitted):
    sure: float
    """The agent is not asked while one name has this belief."""
    shortlist: int
    reach: float
    """It scores at most `shortlist` classes, which lie within `reach` nats of the contrastive model's best."""
    contrastive: float
    """The weight of the contrastive model's log-probability beside the agent's evidence."""
    masks: tuple[WeighedSentence, ...]
    boxes: tuple[WeighedSentence, ...]
    floor: float
    """Log-probabilities level off here, so that among names which the model would never say, it has no vote."""
    written: float
    per_cosine: float
    """The evidence for a name that the agent wrote, and how fast it falls with the mapper's cosine."""


class VerifierWeights(Fitted):
    """A name's utility is a weighted sum, and its belief the softmax of that, with "none of these" at 0."""

    proposal: float
    """The weight of the name's log-probability before any verdict."""
    views: dict[ViewKind, tuple[float, float]]
    """For each view that the verifier takes, in order: the weight of its log-odds, and their neutral value."""
    other_view: tuple[float, float]
    offset: float
    background: float
    """For a background class, which the verifier finds behind anything."""
    lost_below: float
    """Where the agent's log-probability of all the listed names is this, a verdict counts half, and below it less."""
    largest_leaning: float
    """A model that is sure of "no" with no image is right: taking all of that off would make any name a yes."""
    worth_checking: float
    """It is not asked about a name with less than this share of the best one's belief."""
    settled: float
    """The confidence at which an accepted name ends the dialogue."""


class LocatingWeights(Fitted):
    """For one VLM beside one contrastive model. All that they weigh are log-odds."""

    contrastive_model: str
    caption: str
    heat: float
    """The heat map is multiplied by each patch's odds of a match, to this power."""
    offset: float
    match: float
    glance: float
    """`present` weighs the VLM's verdicts on the whole image, and on the place that was found."""
    whole: float
    best_patch: float
    mean_patch: float
    """It weighs the contrastive model's too. The mean over patches counts against: some texts match anything."""


class Threshold(Fitted):
    setup: str
    classes: str | None
    """The hash of the classes that it was made on; None for the one that other classes get, uncalibrated."""
    threshold: float
    precision: float
    coverage: float
    regions: int


class Profile(Fitted):
    """A model has weights for the roles that it can play."""

    model: str
    contrastive: ContrastiveWeights | None = None
    agent: AgentWeights | None = None
    verifier: VerifierWeights | None = None
    locating: LocatingWeights | None = None
    thresholds: tuple[Threshold, ...] = ()


class Weights(Fitted):
    """Those of the models that work together."""

    contrastive: ContrastiveWeights
    agent: AgentWeights
    verifier: VerifierWeights


def profile_of(model: str) -> Profile:
    """For `owner/name[@revision]`. A model with no profile gets neutral weights, not another model's."""
    return _shipped().get(model.partition("@")[0], _shipped()["neutral"])


def weights_of(**models: str | None) -> Weights:
    """By role. A role that no model plays has neutral weights."""
    own = {role: getattr(profile_of(models.get(role) or "neutral"), role) for role in Weights.model_fields}
    return Weights(**{role: weights or getattr(profile_of("neutral"), role) for role, weights in own.items()})


def locating_weights(model: str, contrastive_model: str) -> LocatingWeights | None:
    """None for a pair of models that nothing was fitted for."""
    weights = profile_of(model).locating
    return weights if weights and weights.contrastive_model == contrastive_model.partition("@")[0] else None


@cache
def _shipped() -> dict[str, Profile]:
    files = [file for file in resources.files(__name__).iterdir() if file.name.endswith(".json")]
    return {profile.model: profile for profile in (Profile.model_validate_json(file.read_bytes()) for file in files)}
