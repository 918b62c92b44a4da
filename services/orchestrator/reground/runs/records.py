"""What a run stores for each finished image."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from reground.results import RegionResult
from reground_core.datasets.base import Corners
from reground_core.errors import InputError
from reground_core.images import read_bytes
from reground_core.regions import BoxXYXY


class RegionRecord(RegionResult):
    region_id: int | str
    area: float
    given: str | None = Field(None, description="The dataset's own label, which in an evaluation is the truth")
    given_category: int | None = Field(None, description="Its place in the run's class list, if it is there")

    @property
    def approved(self) -> bool:
        """Whether the answer's last verdicts on each view add up to yes. With enough confidence, it is `verified`."""
        checks = (check for turn in self.rounds for check in turn.checks)
        last = {
            check.view: check.yes for check in checks if (check.label, check.category) == (self.label, self.category)
        }
        chances = [yes for yes in last.values() if yes is not None]
        return math.prod(chances) > math.prod(1 - yes for yes in chances)


class PhraseRecord(BaseModel):
    """One turn of the pointing game."""

    region_id: int | str
    area: float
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


class Fingerprint(BaseModel):
    sha256: str
    size: int
    modified_ns: int

    @classmethod
    def read(cls, path: Path) -> tuple[Self, bytes]:
        content = read_bytes(path)
        digest = hashlib.sha256(content).hexdigest()
        return cls(sha256=digest, size=len(content), modified_ns=path.stat().st_mtime_ns), content

    def fits(self, path: Path) -> bool:
        """Only a file that has been touched is read."""
        stat = path.stat()
        return stat.st_size == self.size and (
            stat.st_mtime_ns == self.modified_ns or self.read(path)[0].sha256 == self.sha256
        )


class ImageHeader(BaseModel):
    """A result without its regions, which is much quicker to read."""

    index: int = Field(description="The image's place among those that the run selected, from 0")
    image: str
    file: Fingerprint | None = None
    size_wh: tuple[int, int] | None = None
    error: str | None = Field(None, description="Why the whole image failed")
    started: float = Field(0, description="Unix time")
    seconds: float = 0

    def check(self, path: Path | None) -> None:
        """Refuse an image file that is not the one that these answers are about."""
        if self.file and not self.error:
            if path is None or not path.is_file():
                raise InputError(f"the image {self.image} has gone since the run")
            if not self.file.fits(path):
                raise InputError(f"the image {self.image} has changed since the run")


class ImageResult(ImageHeader):
    regions: list[RegionRecord] = []
    phrases: list[PhraseRecord] = []
    equivalent: Agreement | None = None
    different: Agreement | None = None

    @property
    def records(self) -> Sequence[RegionRecord | PhraseRecord]:
        return self.regions or self.phrases

    def lines(self) -> Iterator[dict[str, Any]]:
        """One flat object for each region, ready for JSON."""
        for record in self.records:
            yield {"image": self.image, "region_id": record.region_id} | record.model_dump(mode="json")
