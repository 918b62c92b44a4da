"""What a user asks of a run, on the command line or as the body of `POST /jobs`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from reground_core.methods import Options
from reground_core.vocabulary import Category

Kind = Literal["evaluate", "label", "audit"]


class RunSpec(Options):
    kind: Kind
    dataset: str = Field(min_length=1, description="An annotation file, or a folder that holds one dataset")
    images: str | None = Field(None, description="The image folder, where it is not in a usual place")
    classes: str | list[str | Category] | None = Field(
        None,
        description="`coco`, `coco-things`, `ade20k`, a file, a comma-separated list, or a list. Left out, `label` "
        "answers in free text, and the others use the dataset's classes",
    )
    limit: int | None = Field(None, ge=1, description="Only the first so many images")
    min_area: float = Field(0, ge=0, allow_inf_nan=False, description="Only regions of at least so many pixels")
    image_ids: list[int | str] | None = Field(None, min_length=1, description="Only these images, by id or name")
    boxes_only: bool = Field(False, description="Ignore masks")
    split: str | None = Field(None, description="The split of a phrase dataset")
    phrases: bool = Field(False, description="Play the pointing game, with class names as the phrases")

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if self.phrases and self.kind != "evaluate":
            raise ValueError("phrases goes with evaluate only")
        if self.feedback in ("oracle", "oracle-label") and self.kind != "evaluate":
            raise ValueError("an oracle needs the true labels, so it goes with evaluate only")
        return self
