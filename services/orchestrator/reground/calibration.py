"""The confidence that `verified` takes. A threshold holds only for the models, prompts and method it was made with."""

import json
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from reground_core.digests import digest
from reground_core.errors import InputError, explain
from reground_core.files import read_text
from reground_core.methods import Method
from reground_core.profiles import profile_of
from reground_core.prompts import question_template, writing_templates
from reground_core.protocols import Identity
from reground_core.vocabulary import Vocabulary

# With no calibration, a ranked answer needs this confidence. The paper's methods need only the verifier's yes.
UNCALIBRATED_THRESHOLD = 0.8
# Format 1 hashed all templates together. This was the hash of the shipped ones, and these were their own.
FORMAT_1_PROMPTS = "29575f339d80529c"
FORMAT_1_TEMPLATES = {
    "base": "d4162f3591b4",
    "markup": "a068a025895d",
    "name": "02c57594e748",
    "present": "0531b15f6c00",
    "review": "33f533bc8acf",
    # Today's, which asks the same unless with markup. A method with markup differs in `base` too.
    "revise": "23d5edc8e3f3",
    "verify": "b097ab6fa2d4",
}


class Setup(BaseModel):
    """All that a confidence depends on, apart from the images and classes."""

    model_config = ConfigDict(frozen=True)

    agent: Identity
    verifier: Identity | None
    method: Method
    mapper: str | None = Field(None, description="The model that maps written names, in a method that always writes")
    contrastive: str | None = Field(None, description="The identity of the vectors that propose names")
    profile: str | None = Field(None, description="A hash of the fitted weights, in a method that has any")

    def differences(self, other: Setup) -> list[str]:
        """The names of what differs, leaving out what does not move a confidence."""
        mine, theirs = self._facts(), other._facts()
        # Format 1 did not record the mapper.
        unknown = set() if self.mapper and other.mapper else {"mapper"}
        return [name for name in mine | theirs if mine.get(name) != theirs.get(name) and name not in unknown]

    @property
    def built_in_key(self) -> str:
        """A hub's revision changes with each edit of a model card. A served model has none, and stays apart."""
        return digest(re.sub(r"@\w+", "@", json.dumps(self._facts(), sort_keys=True)))

    def _facts(self) -> dict[str, object]:
        facts = self.method.model_dump(exclude={"threshold", "seed"})
        for role, identity in (("agent", self.agent), ("verifier", self.verifier)):
            facts |= {f"{role} {name}": value for name, value in identity or ()}
        return facts | {"mapper": self.mapper, "contrastive model": self.contrastive, "profile": self.profile}

    @model_validator(mode="after")
    def _split_format_1_prompts(self) -> Self:
        """So a calibration of the paper's methods goes on fitting while the templates that they use are the same."""
        view = "closeup" if self.method.verifier_view == "region" else self.method.verifier_view
        used = {"agent": writing_templates(self.method.base), "verifier": [question_template(view)]}
        for role, templates in used.items():
            if (identity := getattr(self, role)) and identity.prompts == FORMAT_1_PROMPTS and not self.method.ranks:
                self.__dict__[role] = identity.model_copy(update={"prompts": FORMAT_1_TEMPLATES}).using(templates)
        return self


class Calibration(BaseModel):
    """A calibration file."""

    format: Literal[1, 2] = 2
    setup: Setup
    threshold: float
    precision: float
    """The share of verified answers that were right, and `coverage` the share of `regions` that were verified."""
    coverage: float
    regions: int


def classes_key(vocabulary: Vocabulary) -> str:
    """A hash of the classes in any order. Synonyms are left out: a dataset borrows only most of a built-in list's."""
    return digest(sorted((category.described, category.thing is False) for category in vocabulary.categories))


def choose_threshold(setup: Setup, file: Path | None, vocabulary: Vocabulary | None = None) -> tuple[float, bool]:
    """The threshold, and whether it is calibrated: the one asked for, the file's, or one made on these very classes."""
    if setup.method.threshold is not None:
        return setup.method.threshold, True
    if file is not None:
        try:
            calibration = Calibration.model_validate_json(read_text(file))
        except ValidationError as error:
            raise InputError(f"{file} is not a calibration: {explain(error)}") from None
        if differences := calibration.setup.differences(setup):
            raise InputError(f"{file} was made with another {', '.join(differences)}")
        return calibration.threshold, True
    if not setup.method.ranks:
        return 0.0, False
    built_in = profile_of((setup.verifier or setup.agent).model).thresholds
    by_classes = {found.classes: found.threshold for found in built_in if found.setup == setup.built_in_key}
    if vocabulary and (key := classes_key(vocabulary)) in by_classes:
        return by_classes[key], True
    return by_classes.get(None, UNCALIBRATED_THRESHOLD), False
