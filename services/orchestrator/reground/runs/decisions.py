"""`reviews.jsonl`: people's decisions. The log only grows, so a crash loses none that was confirmed."""

import getpass
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from reground.runs.records import Likeness
from reground_core.datasets.base import Corners

LOG = "reviews.jsonl"
Action = Literal["accept", "change", "remove", "skip", "undo"]


class Whereabouts(BaseModel):
    """A region as it was when it was decided: enough to know it again in a dataset that has changed."""

    picture: str = ""
    likeness: Likeness | None = None
    size_wh: tuple[int, int] | None = None
    copies: int = Field(1, description="The images of the dataset that had this content")
    geometry: str = ""
    box_xyxy: Corners = (0, 0, 0, 0)
    area: float = 0
    given: str | None = None
    twins: list[int | str] = Field([], description="The ids of all with this geometry in the image, if several")
    neighbours: list[tuple[str, Corners]] = Field([], description="The geometry and box of each that overlapped it")


class Decision(BaseModel):
    """`accept` takes the model's label, `change` any other, and `remove` says that the region is not an object."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    image: str
    region_id: int | str
    action: Action
    label: str | None = Field(None, description="The label that the person stands by")
    description: str | None = Field(None, description="Of the class, where several have that name")
    author: str = ""
    time: float = Field(default_factory=time.time)
    based_on: str | None = Field(None, description="The decision that stood for the region, or that an undo takes back")
    region: Whereabouts = Field(default_factory=Whereabouts)


def default_author() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "unknown"


class DecisionLog:
    """Each read gives only what has been added since the last, by any process."""

    def __init__(self, folder: Path) -> None:
        self.file, self.lock = folder / LOG, FileLock(folder / ".reviews.lock")
        self.unreadable: list[int] = []
        """The numbers of the lines that are no decision."""
        self._offset = self._lines = 0

    def read(self) -> Iterator[Decision]:
        if not self.file.exists():
            return
        with self.file.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                number, ended = self._lines + 1, line.endswith(b"\n")
                self.unreadable[-1:] = [last for last in self.unreadable[-1:] if last != number]
                try:
                    decision = Decision.model_validate_json(line.decode("utf-8-sig")) if line.strip() else None
                except (ValidationError, UnicodeDecodeError):
                    self.unreadable.append(number)
                    # Another process may be in the middle of this line.
                    if not ended:
                        return
                    decision = None
                self._offset, self._lines = self._offset + len(line), self._lines + ended
                if decision:
                    yield decision

    def append(self, decisions: Sequence[Decision]) -> None:
        with self.lock, self.file.open("a+b") as file:
            # An editor, or a power cut, may have left the last line open.
            file.seek(max(file.tell() - 1, 0))
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(start + b"".join(to_line(decision) for decision in decisions))
            file.flush()
            os.fsync(file.fileno())


def to_line(decision: Decision) -> bytes:
    return decision.model_dump_json(exclude_defaults=True).encode() + b"\n"
