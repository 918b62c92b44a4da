"""Everything that decides the result of a training run."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    steps: int = Field(1000, ge=1)
    batch: int = Field(4, ge=1, description="Images in a step, in each process")
    phrases: int = Field(3, ge=1, description="Most phrases of an image in a step")
    negatives: int = Field(3, ge=1, description="Phrases of other images, for each image")
    learning_rate: float | None = Field(None, gt=0)
    rank: int = Field(8, ge=1)
    full: bool = False
    objective: Literal["taught", "selfeq", "sim", "cst", "base"] = "taught"
    paraphrases: bool = True
    text: Literal["phrases", "captions"] = "phrases"
    fraction: float = Field(1, gt=0, le=1)
    k: float = Field(0.8, gt=0, le=2)
    seed: int = Field(0, ge=0)

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or (1e-5 if self.full else 2e-4)

    def rate(self, step: int) -> float:
        """It rises over the first twentieth of the run, and then falls to a tenth."""
        return self.peak_rate * min((step + 1) / (self.steps / 20), 1 - 0.9 * step / self.steps)

    def base_share(self, step: int) -> float:
        """The weight of the base loss, which rises to 1 at the last step. The others get the rest."""
        first = 0.5 if self.objective == "taught" else 0.0
        return first + (1 - first) * step / max(self.steps - 1, 1) if self.paraphrases else 1.0
