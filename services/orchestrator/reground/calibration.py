"""The confidence that `verified` takes. A threshold holds only for the models, prompts and method it was made with."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from reground_core.errors import InputError, explain
from reground_core.files import read_text
from reground_core.methods import Method
from reground_core.protocols import Identity

# With no calibration, a ranked answer needs this confidence. The paper's methods need only the verifier's yes.
UNCALIBRATED_THRESHOLD = 0.8


class Setup(BaseModel):
    """All that a confidence depends on, apart from the images and classes."""

    model_config = ConfigDict(frozen=True)

    agent: Identity
    verifier: Identity | None
    method: Method

    def differences(self, other: "Setup") -> list[str]:
        """The names of what differs, leaving out what does not move a confidence."""
        mine, theirs = self._facts(), other._facts()
        return [name for name in mine | theirs if mine.get(name) != theirs.get(name)]

    def _facts(self) -> dict[str, object]:
        facts = self.method.model_dump(exclude={"threshold", "seed"})
        for role, identity in (("agent", self.agent), ("verifier", self.verifier)):
            facts |= {f"{role} {name}": value for name, value in identity or ()}
        return facts


class Calibration(BaseModel):
    """A calibration file."""

    format: Literal[1] = 1
    setup: Setup
    threshold: float
    precision: float
    """The share of verified answers that were right, and `coverage` the share of `regions` that were verified."""
    coverage: float
    regions: int


def choose_threshold(setup: Setup, file: Path | None) -> tuple[float, bool]:
    """The threshold, and whether it is the setup's own: the one asked for, the file's, or a built-in one."""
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
    for calibration in _built_in():
        if not _any_revision(calibration.setup).differences(_any_revision(setup)):
            return calibration.threshold, True
    return (UNCALIBRATED_THRESHOLD if setup.method.ranks else 0.0), False


def _any_revision(setup: Setup) -> Setup:
    """A hub's revision changes with each edit of a model card. A model behind a server has none, and stays apart."""
    roles = {"agent": setup.agent, "verifier": setup.verifier}
    return setup.model_copy(
        update={
            role: identity.model_copy(update={"model": "".join(identity.model.partition("@")[:2])})
            for role, identity in roles.items()
            if identity
        }
    )


@cache
def _built_in() -> list[Calibration]:
    return TypeAdapter(list[Calibration]).validate_json((resources.files("reground") / "thresholds.json").read_bytes())
