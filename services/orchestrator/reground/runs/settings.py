"""`run.json`: what a run was last asked to do, and with which models."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_json

from reground.calibration import Setup
from reground.runs.spec import Selection
from reground_core.datasets.folders import absolute
from reground_core.protocols import Identity
from reground_core.vocabulary import Vocabulary

FORMAT = 2
RunKind = Literal["evaluate", "pointing", "finding", "label", "audit"]


def short_hash(*parts: Any) -> str:
    return hashlib.sha256(to_json(parts)).hexdigest()[:16]


class DatasetPlace(BaseModel):
    """Where the dataset lies. A relative path starts at the run folder."""

    path: Path
    images: Path | None
    root: Path | None = Field(None, description="For a job, the folder outside which nothing is read")
    format: str
    run: Path | None = Field(None, description="Where the run folder lay")
    landmark: Path | None = Field(None, description="One of the dataset's files")

    def seen_from(self, folder: Path) -> tuple[Path, Path | None]:
        """The dataset and its images. Where they were moved or copied together with the run, those beside it."""
        folder, run = absolute(folder), None if self.root else self.run

        def beside(path: Path) -> Path:
            with suppress(ValueError):
                return absolute(folder / os.path.relpath(path, run))
            return path

        path, images = absolute(folder / self.path), self.images and absolute(folder / self.images)
        if not run or run == folder or not self.landmark or not os.path.exists(beside(self.landmark)):
            return path, images
        return beside(path), beside(images) if images and os.path.isdir(beside(images)) else images


class LocatingSetup(BaseModel):
    """All that a heat map depends on."""

    verifier: Identity
    settings: dict[str, Any]


class Finding(BaseModel):
    """All that a run's found regions depend on."""

    key: str = Field(description="Of the model and what it learns from")
    model: str
    folds: int = Field(description="How many lessons it has: none, one from examples, or one for each fold")


class RunSettings(BaseModel):
    format: Literal[2] = 2
    kind: RunKind
    dataset: DatasetPlace
    selection: Selection
    vocabulary: Vocabulary | None = None
    setup: Setup | None = Field(None, description="None in the pointing game, which has `locator`")
    locator: LocatingSetup | None = None
    finding: Finding | None = None
    mapper_model: str | None = None
    features: dict[str, str] = Field({}, description="The vectors that each region gets, by name, with their identity")
    questions: str = Field("", description="Names the results that were made with the fields above")
    profile: str = Field("", description="A hash of the fitted weights")
    threshold: float | None = None
    calibrated: bool = False
    examples: list[str] = []
    examples_key: str = Field("", description="A hash of their vectors and names")
    precision: float = Field(0.95, description="What review proves before the model's answers are exported")
    stand_in: str | None = Field(None, description="The dataset's class that named nothing, when it had no other")
    shares_rounds: bool = Field(False, description="In a grid, where a run's seconds are not its own")

    @property
    def is_experiment(self) -> bool:
        return self.kind in ("evaluate", "pointing", "finding")

    @property
    def hears_given(self) -> bool:
        """Whether a region's result depends on the label that the dataset gives it, as in a migrated audit."""
        return (self.kind == "audit" and not self.features) or bool(self.setup and self.setup.method.has_oracle)

    def choices(self) -> dict[str, Any]:
        """What the user chose, by the name that they know it by. An experiment resumes only with the same."""
        chosen: dict[str, Any] = {"kind": self.kind, **dict(self.selection), "examples": self.examples_key}
        chosen |= {"finder": self.finding.model} if self.finding else {}
        roles = {"verifier": self.locator.verifier if self.locator else None}
        if self.setup:
            chosen |= self.setup.method.model_dump(exclude={"version"}) | {"mapper_model": self.mapper_model}
            roles = {"agent": self.setup.agent, "verifier": self.setup.verifier}
        for role, identity in roles.items():
            chosen |= {f"{role} model": identity.model, f"{role} adapter": identity.adapter} if identity else {}
            # A release that changes its own prompts raises the method's version. Format 1 hashed them otherwise.
            if identity and isinstance(identity.prompts, dict):
                chosen[f"{role} prompts, version {self.setup.method.version if self.setup else 1}"] = identity.prompts
        classes = self.vocabulary.key[:12] if self.vocabulary else None
        return chosen | (self.locator.settings if self.locator else {}) | {"classes": classes}

    def asks_as(self, other: RunSettings) -> bool:
        """Whether the models would be asked the same of a region, so that the other's results hold here."""
        if self.setup and other.setup:
            if (
                set(self.setup.differences(other.setup)) - {"profile"}
                or self.setup.method.seed != other.setup.method.seed
            ):
                return False
        elif self.setup != other.setup:
            return False
        return self._asked() == other._asked()

    def name_questions(self) -> str:
        setup = self.setup and self.setup.model_dump(exclude={"method": {"threshold"}, "profile": True})
        return short_hash(setup, self._asked())

    def _asked(self) -> tuple[Any, ...]:
        classes = self.vocabulary and self.vocabulary.key
        return self.hears_given, classes, self.selection.boxes_only, self.locator, self.mapper_model, self.features
