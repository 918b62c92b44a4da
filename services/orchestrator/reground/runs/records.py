"""What a run stores for each piece of work on an image."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from reground.results import RegionResult
from reground_core.datasets.base import Corners
from reground_core.encoders.likeness import LIKENESS_BYTES
from reground_core.regions import BoxXYXY

Likeness = Annotated[
    int,
    BeforeValidator(
        lambda own: int.from_bytes(base64.b64decode(own)[:LIKENESS_BYTES]) if isinstance(own, str) else own
    ),
    PlainSerializer(lambda own: base64.b64encode(own.to_bytes(LIKENESS_BYTES)).decode()),
]
"""A thumbnail by which a picture is known after it was saved anew. In JSON it is base64."""


class Record(BaseModel):
    region_id: int | str
    area: float
    key: str = Field("", description="The region's, as in the run's contents")
    asked: bool = Field(True, description="Whether the VLM had its say")
    computed: bool = Field(False, description="Whether a model was called for this record")

    def line(self, image: str) -> dict[str, Any]:
        """One flat object, ready for JSON."""
        fields = self.model_dump(mode="json", exclude={"key", "asked", "computed"})
        return {"image": image, "region_id": self.region_id} | fields


class RegionRecord(Record, RegionResult):
    given: str | None = Field(None, description="The dataset's own label, which in an evaluation is the truth")
    given_category: int | None = Field(None, description="Its place in the run's class list, if it is there")


class PhraseRecord(Record):
    """One turn of the pointing game."""

    label: str = Field(description="The phrase")
    entity: str | None = None
    status: Literal["located", "failed"]
    boxes_xyxy: Sequence[Corners] = Field((), description="Where the phrase truly is")
    point_xy: tuple[float, float] | None = None
    box_xyxy: BoxXYXY | None = None
    present: float | None = None
    hit: bool = False
    centre_hit: bool = False
    error: str | None = None


class Agreement(BaseModel):
    """Correlations between the heat maps of pairs of phrases in one image, added up."""

    total: float = 0
    pairs: int = 0


class ImageResult(BaseModel):
    index: int = Field(0, description="The image's place among those that the run selected, from 0")
    image: str
    size_wh: tuple[int, int] | None = None
    likeness: Likeness | None = None
    profile: str = ""
    started: float = Field(0, description="Unix time")
    seconds: float = 0
    regions: list[RegionRecord] = []
    phrases: list[PhraseRecord] = []
    equivalent: Agreement | None = None
    different: Agreement | None = None

    @property
    def records(self) -> Sequence[RegionRecord | PhraseRecord]:
        return self.regions or self.phrases
