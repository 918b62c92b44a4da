"""What a user asks of an export and is told of it, here or through a server."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reground.wording import counted
from reground_core.errors import InputError, explain
from reground_core.files import CHANGES

Format = Literal["coco", "yolo", "label-studio"]
Unnamed = Literal["class", "drop", "skip-images"]
WithImages = Literal["link", "copy", "none"]

OUTCOME = ".outcome.json"
"""In a download, the ending of the file that holds its `Exported`."""
ORIGINS = {
    "person": "decided by people",
    "proved": "of proved precision",
    "model": "verified",
    "unverified": "confident but unchecked",
    "given": "as given",
    "unlabelled": "unlabelled",
    "removed": "removed as not an object",
}
RARE_ORIGINS = ("proved", "unverified", "removed")
FATES = {
    "class": "They are kept as a class, which a trainer would learn: --unnamed drop or skip-images leaves them out.",
    "drop": "They are left out, so a trainer takes them for background.",
    "skip-images": "Their images are left out.",
    None: "They are left as they are: --unnamed drop or skip-images leaves them out.",
}


class ExportOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Format | None = Field(None, description="The dataset's own if left out")
    unnamed: Unnamed | None = Field(None, description="What becomes of regions that still have no name")
    attributes: bool = Field(False, description="Add the doubt and the suggestion to each undecided region")
    replace: bool = Field(False, description="Let answers replace given labels that are among the run's classes")
    uncalibrated: bool = Field(False, description="Apply verified or confident answers with no proof")
    with_images: WithImages = Field("link", description="How the images get into an exported folder")

    @classmethod
    def checked(cls, **given: Any) -> Self:
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise InputError(explain(error)) from None


class Tally(BaseModel):
    """What an export does with a run's regions, in numbers."""

    regions: Counter[str] = Field(
        default_factory=Counter,
        description="By where each label came from: `person`, `model`, `given`, `unlabelled` or `removed`; or `lines`",
    )
    proved: int = Field(0, description="Of the model's labels, those whose precision review has proved")
    unverified: int = Field(0, description="Of the model's labels, the confident ones that no verifier has seen")
    changed: int = Field(0, description="The rows of the list of changes")
    unnamed: int = Field(0, description="Regions that still have no name")
    unanswered: int = Field(0, description="Regions that the run has not reached")
    waiting: int = Field(0, description="Answers that are not applied, since nothing has checked them")
    withheld: int = Field(0, description="Of those, the ones that `uncalibrated` would apply")
    protected: int = Field(0, description="Answers that yield to a given label that is one of the run's classes")
    problems: list[str] = Field([], description="Decisions that could not be applied")


class Exported(Tally):
    out: Path
    changes: Path | None = Field(None, description="The list of what differs from the dataset")
    format: str | None = None
    fate: Unnamed | None = Field(None, description="What became of the `unnamed`")
    notes: list[str] = Field([], description="What to know before training on it")

    def account(self) -> list[str]:
        if self.changes is None:
            return [f"Wrote {counted(self.regions['lines'], 'line')} to {self.out}"]
        counts = self.regions + Counter(
            model=-self.proved - self.unverified, proved=self.proved, unverified=self.unverified
        )
        origins = (f"{counts[by]:,} {text}" for by, text in ORIGINS.items() if counts[by] or by not in RARE_ORIGINS)
        return [
            f"Wrote {self.out}: {', '.join(origins)}",
            f"Labels changed: {self.changed:,}, listed in {self.changes}",
        ]

    def caveats(self) -> list[str]:
        lines = [*self.problems, *self.notes]
        if self.unanswered:
            lines.append(f"The run is not finished: no answer yet for {counted(self.unanswered, 'region')}.")
        if self.unnamed:
            lines.append(f"Still unnamed: {counted(self.unnamed, 'region')}. {FATES[self.fate]}")
        if self.protected:
            lines.append(
                f"{self.protected:,} given labels differ from the model's answers, and were kept: see --replace."
            )
        if self.waiting:
            now = f", or give --calibration, or --uncalibrated to apply {self.withheld:,} of them now"
            lines.append(
                f"Not applied: {counted(self.waiting, 'answer')} that no proof or calibrated threshold covers.\n"
                f"Review until their precision is proved{now if self.withheld else ''}."
            )
        return lines


def changes_file(out: Path) -> Path:
    return Path(f"{os.path.abspath(out)}{CHANGES}")
