"""What a user asks of a run, on the command line, in Python or as the body of `POST /jobs`."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from reground_core.methods import Options
from reground_core.vocabulary import Category

Kind = Literal["evaluate", "label", "audit"]


class Selection(BaseModel):
    """The part of a dataset that a run works on."""

    model_config = ConfigDict(frozen=True)

    limit: int | None = Field(None, ge=1, description="Only the first so many images")
    min_area: float = Field(0, ge=0, allow_inf_nan=False, description="Only regions of at least so many pixels")
    image_ids: list[int | str] | None = Field(None, min_length=1, description="Only these images, by id or name")
    boxes_only: bool = Field(False, description="Ignore masks")
    split: str | None = Field(None, description="Only this split of the dataset")
    phrases: bool = Field(False, description="Play the pointing game, with class names as the phrases")
    find: bool = Field(False, description="Find the regions: `evaluate` measures it, and `label` reads no annotations")
    missing: bool = Field(False, description="In an audit, look for missing objects and bad boxes too")


class RunSpec(Selection, Options):
    kind: Kind
    dataset: str = Field(min_length=1, description="An annotation file, or a folder that holds one dataset")
    images: str | None = Field(None, description="The image folder, where it is not in a usual place")
    classes: str | list[str | Category] | dict[int | str, Any] | None = Field(
        None,
        description="`coco`, `coco-things`, `ade20k`, a file, a comma-separated list, or a list. Left out, `label` "
        "takes the examples' classes or answers in free text, and the others use the dataset's classes",
    )
    examples: list[str] = Field(
        [], max_length=100, description="Each a labelled dataset, a folder for each class, or a reviewed run"
    )
    precision: float = Field(0.95, gt=0, lt=1, description="What review proves before a model's answers are exported")

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if self.phrases and self.kind != "evaluate":
            raise ValueError("phrases goes with evaluate only")
        if self.missing and self.kind != "audit":
            raise ValueError("missing goes with audit only")
        if self.find and (self.kind == "audit" or self.phrases):
            raise ValueError("find goes with label, or with evaluate on regions")
        return self

    @property
    def selection(self) -> Selection:
        return Selection(**self.model_dump(include=set(Selection.model_fields)))
