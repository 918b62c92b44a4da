"""What the dialogue knows about one region."""

import math
from dataclasses import dataclass, field

import numpy as np

from reground.evidence import Evidence
from reground.results import Round
from reground_core.regions import Shape
from reground_core.views import ViewKind
from reground_core.vocabulary import Vocabulary


@dataclass
class Candidate:
    label: str
    wording: str
    category: int | None = None
    description: str | None = None
    background: bool = False
    score: float | None = None
    """Its log-probability before any verdict; None for a given label that no model has weighed."""
    verdicts: dict[ViewKind, float | None] = field(default_factory=dict)
    """Log-odds of yes on each view that was judged; None where the reply was neither yes nor no."""

    @property
    def logit(self) -> float | None:
        logits = [logit for logit in self.verdicts.values() if logit is not None]
        return sum(logits) / len(logits) if logits else None

    @property
    def accepted(self) -> bool:
        return self.logit is not None and self.logit > 0

    @property
    def rejected(self) -> bool:
        return self.logit is not None and self.logit <= 0


@dataclass
class RegionState:
    number: int
    shape: Shape
    given: int | None = None
    """In an audit, the label that the dataset has."""
    evidence: Evidence = field(default_factory=Evidence)
    may_ask: bool = True
    """Whether the VLM may be called for what the evidence lacks."""
    prior: np.ndarray | None = None
    """The contrastive model's log-probability of every class, in a method that hears it."""
    familiar: float = math.inf
    """How likely the agent was to say any listed name, in nats. A model that is lost gets less of a say."""
    candidates: dict[int | str, Candidate] = field(default_factory=dict)
    """By class index or, with no vocabulary, by text."""
    answer: Candidate | None = None
    asked: int = 0
    rounds: list[Round] = field(default_factory=list)
    declined: str | None = None
    """Why a model would not take this region, which ends its dialogue."""
    unusable_verdict: str | None = None
    """The verifier's last reply that was neither yes nor no."""

    @property
    def classes(self) -> list[int]:
        return [key for key in self.candidates if isinstance(key, int)]

    @property
    def checked(self) -> bool:
        return any(name.verdicts for name in self.candidates.values())

    def candidate(self, key: int | str, vocabulary: Vocabulary | None) -> Candidate:
        if key not in self.candidates:
            if isinstance(key, int) and vocabulary:
                category = vocabulary[key]
                self.candidates[key] = Candidate(
                    category.name, category.wordings[0], key, category.description, background=category.thing is False
                )
            else:
                self.candidates[key] = Candidate(str(key), str(key))
        return self.candidates[key]
