"""What the review page sends. It names no path, and no row or class number, as those change with the dataset."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, Json

from reground.results import Status
from reground.runs.reviews import Choice, SeenRegion
from reground_core.datasets.base import Corners
from reground_core.vocabulary import Category

LARGEST_PAGE = 200
Token = Annotated[str, Field(pattern=r"^[0-9a-f]{16,32}$")]
Box = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], Field(min_length=4, max_length=4)]
Author = Annotated[str, Field(min_length=1, max_length=80)]


class PageRequest(BaseModel):
    viewer: Token = Field(description="One browser tab")
    author: Author
    show: Literal["open", "skipped", "decided", "all"] = "open"
    answer: Status | Literal["any", "differs", "found", "loose", "duplicate"] = "any"
    category: Category | None = Field(None, description="As the given or the suggested class; on a sheet, the latter")
    sheet: bool = Field(False, description="Regions of one suggested class: `category`, or else the commonest")
    kept: list[Token] = Field([], max_length=LARGEST_PAGE, description="On the screen: their cards are sent afresh")
    passed: list[Token] = Field([], max_length=100_000, description="Not to be dealt")
    count: int = Field(24, ge=0, le=LARGEST_PAGE, description="The regions to deal")
    active: bool = Field(True, description="A page that nobody has touched for a while holds no regions")


class PictureRequest(BaseModel):
    whole: bool = False
    moved: Box | None = Field(None, description="The box to show instead of the region's own")
    other: Box | None = Field(None, description="A box to show beside it")


class SentDecision(BaseModel):
    id: Token = Field(description="Made by the browser, so that sending it again does no harm")
    # As text, since JavaScript rounds long numbers.
    seen: Json[SeenRegion]
    action: Literal["accept", "change", "remove", "skip", "move", "add", "erase"]
    category: Category | None = None
    to_xyxy: Corners | None = None
    based_on: str | None = Field(None, description="The decision that the person saw standing")

    @property
    def choice(self) -> Choice:
        return Choice(self.seen, self.action, self.category, self.based_on, self.id, self.to_xyxy)


class Act(BaseModel):
    """What one key press did: decisions, or taking back the author's own."""

    author: Author
    decisions: list[SentDecision] = Field([], max_length=LARGEST_PAGE)
    undo: list[Token] = Field([], max_length=LARGEST_PAGE)
