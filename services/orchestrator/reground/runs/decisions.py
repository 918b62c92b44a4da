"""`reviews.jsonl`: people's decisions. The log only grows, so a crash loses none that was confirmed."""

import codecs
import getpass
import os
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from reground.runs.records import Likeness
from reground_core.datasets.base import Corners

LOG = "reviews.jsonl"
TAIL_BYTES = 4096
Action = Literal["accept", "change", "remove", "skip", "move", "add", "erase", "undo"]
OF_BOXES = ("move", "add", "erase")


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
    """`accept` takes the model's label, `change` any other, and `remove` says that the region is not an object.

    `move` gives a region another box, `add` draws a box that the dataset lacks, and `erase` takes a drawn box away.
    """

    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    image: str
    region_id: int | str
    action: Action
    label: str | None = Field(None, description="The label that the person stands by")
    description: str | None = Field(None, description="Of the class, where several have that name")
    to_xyxy: Corners = Field((0, 0, 0, 0), description="The new box of a `move` or an `add`")
    beside: list[str] = Field(default_factory=list, description="The geometry of each region that overlapped it")
    author: str = ""
    time: float = Field(default_factory=time.time)
    based_on: str | None = Field(None, description="The decision that stood for the region, or that is taken back")
    region: Whereabouts = Field(default_factory=Whereabouts)

    @property
    def said(self) -> str:
        """In words, for a message."""
        if self.action in OF_BOXES:
            return "another box" if self.action == "move" else f"a new box for {self.label!r}"
        return repr(self.label) if self.label else "not an object"


def default_author() -> str:
    try:
        return getpass.getuser()
    except OSError, KeyError:
        return "unknown"


class Bookmark(BaseModel):
    """How far a log has been read."""

    offset: int = 0
    lines: int = 0
    checksum: int = Field(0, description="The CRC-32 of all before `offset`")
    unreadable: list[int] = Field([], description="The numbers of the lines that are no decision")


class DecisionLog:
    """Each read gives only what has been added since the last, by any process."""

    def __init__(self, folder: Path) -> None:
        self.file, self.lock = folder / LOG, FileLock(folder / ".reviews.lock")
        self.bookmark, self._tail = Bookmark(), b""

    def resume(self, bookmark: Bookmark) -> bool:
        """Go on from there, if the log still begins as it did."""
        checksum, left = 0, bookmark.offset
        with suppress(OSError), self.file.open("rb") as file:
            while chunk := file.read(min(left, 2**20)):
                checksum, left = zlib.crc32(chunk, checksum), left - len(chunk)
                self._tail = chunk[-TAIL_BYTES:]
        fits = not left and checksum == bookmark.checksum
        self.bookmark, self._tail = (bookmark, self._tail) if fits else (Bookmark(), b"")
        return fits

    def was_edited(self) -> bool:
        """Whether the last bytes that were read have moved, as they do when a person mends or deletes a line."""
        try:
            with self.file.open("rb") as file:
                file.seek(self.bookmark.offset - len(self._tail))
                return file.read(len(self._tail)) != self._tail
        except FileNotFoundError:
            return bool(self._tail)

    def read(self) -> Iterator[tuple[int, Decision]]:
        """Each new decision, after its offset in the file."""
        if not self.file.exists():
            return
        mark = self.bookmark
        with self.file.open("rb") as file:
            file.seek(mark.offset)
            for line in file:
                offset, number, ended = mark.offset, mark.lines + 1, line.endswith(b"\n")
                if mark.unreadable[-1:] == [number]:
                    mark.unreadable.pop()
                if not (decision := _parse(line)) and line.removeprefix(codecs.BOM_UTF8).strip():
                    mark.unreadable.append(number)
                    # Another process may be in the middle of this line.
                    if not ended:
                        return
                mark.offset, mark.lines = offset + len(line), mark.lines + ended
                mark.checksum, self._tail = zlib.crc32(line, mark.checksum), (self._tail + line)[-TAIL_BYTES:]
                if decision:
                    yield offset, decision

    def at(self, offset: int) -> Decision | None:
        with self.file.open("rb") as file:
            file.seek(offset)
            return _parse(file.readline())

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


def _parse(line: bytes) -> Decision | None:
    try:
        return Decision.model_validate_json(line.removeprefix(codecs.BOM_UTF8))
    except ValidationError:
        return None
