"""The run folder. Reading it needs neither a model nor the dataset, and several processes may write it at once."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from reground.calibration import Setup
from reground.runs.records import ImageHeader, ImageResult
from reground.runs.spec import Kind
from reground_core.errors import InputError, explain
from reground_core.files import read_text, write_atomically
from reground_core.images import read_bytes
from reground_core.protocols import Identity
from reground_core.vocabulary import Vocabulary

FORMAT = 1
SETTINGS = "run.json"
SHARD = 1000
# A result's name holds its index, its regions and its failures, so that progress takes only a listing.
RESULT = re.compile(r"(\d+)\.(\d+)\.(\d+)\.json")
# What a folder may hold before it is a run: locks, drafts, and the state of the job that will make it.
EARLY = re.compile(r"\..*(lock|tmp)|\.DS_Store|job([.-].*)?")

Header = TypeVar("Header", bound=ImageHeader)


class Selection(BaseModel):
    limit: int | None = None
    min_area: float = 0
    image_ids: list[int | str] | None = None
    boxes_only: bool = False
    split: str | None = None
    phrases: bool = False


class Data(BaseModel):
    """Where the dataset lies, and what was in it. A relative path starts at the run folder."""

    path: Path
    images: Path | None
    root: Path | None = Field(None, description="For a job, the folder outside which nothing is read")
    format: str
    annotations_sha256: str
    names_sha256: str = Field(description="Of the selected images' names, in order")


class Locator(BaseModel):
    """All that a heat map depends on."""

    verifier: Identity
    settings: dict[str, Any]


class RunSettings(BaseModel):
    format: Literal[1] = 1
    kind: Kind
    setup: Setup | None = Field(None, description="None in the pointing game, which has `locator`")
    threshold: float | None = None
    calibrated: bool = False
    mapper_model: str | None = None
    locator: Locator | None = None
    shares_rounds: bool = Field(False, description="In a grid, where a run's seconds are not its own")
    dataset: Data
    selection: Selection
    images: int
    regions: int
    left_out: dict[str, int] = Field({}, description="Regions of the selected images that are not in the run, by cause")
    vocabulary: Vocabulary | None = None

    def facts(self) -> dict[str, Any]:
        """What must stay the same for a run to resume, by the name that a user knows it by. Paths may move."""
        facts: dict[str, Any] = {"kind": self.kind, **dict(self.selection)}
        roles = {"verifier": self.locator.verifier if self.locator else None}
        if self.setup:
            facts |= dict(self.setup.method) | {"threshold": self.threshold, "mapper_model": self.mapper_model}
            roles = {"agent": self.setup.agent, "verifier": self.setup.verifier}
        facts |= {f"{role} {name}": value for role, identity in roles.items() for name, value in identity or ()}
        return facts | {
            # A run that names no tiles had none.
            **({"locate_tiles": 1} | self.locator.settings if self.locator else {}),
            "classes": self.vocabulary.key[:12] if self.vocabulary else None,
            "annotations": self.dataset.annotations_sha256[:12],
            "list of images": self.dataset.names_sha256[:12],
        }


class _Version(BaseModel):
    format: int


@dataclass(frozen=True)
class Progress:
    """In regions. `done` includes `failed`."""

    done: int
    total: int
    failed: int
    images_done: int
    images_total: int

    @property
    def complete(self) -> bool:
        return self.images_done == self.images_total


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: RunSettings

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / SETTINGS).is_file()

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not cls.exists(folder):
            raise InputError(f"{folder} is not a run: it has no {SETTINGS}")
        text = read_text(folder / SETTINGS)
        try:
            if (version := _Version.model_validate_json(text).format) != FORMAT:
                raise InputError(f"{folder} is a run of format {version}, and this Reground reads format {FORMAT}")
            return cls(folder, RunSettings.model_validate_json(text))
        except ValidationError as error:
            raise InputError(f"{folder / SETTINGS} is damaged: {explain(error)}") from None

    @classmethod
    def create_or_resume(cls, folder: Path, settings: RunSettings) -> Self:
        claim(folder)
        with FileLock(folder / ".settings.lock"):
            stored = cls.open(folder).settings if cls.exists(folder) else None
            if stored:
                refuse_changes(folder, stored.facts(), settings.facts())
            if stored is None or stored.dataset != settings.dataset:
                write_atomically(folder / SETTINGS, settings.model_dump_json(indent=1))
        return cls(folder, settings)

    def store(self, result: ImageResult) -> None:
        """The first result of an image stands."""
        if self._find(result.index) is None:
            failed = sum(record.status == "failed" for record in result.records)
            shard = self._shard(result.index)
            shard.mkdir(parents=True, exist_ok=True)
            name = f"{result.index:07d}.{len(result.records)}.{failed}.json"
            write_atomically(shard / name, result.model_dump_json(exclude_defaults=True))

    def forget(self, index: int) -> None:
        """Make an image pending again."""
        while file := self._find(index):
            file.unlink(missing_ok=True)

    def pending(self) -> list[int]:
        done = {int(match[1]) for match in self._listing()}
        return [index for index in range(self.settings.images) if index not in done]

    def progress(self) -> Progress:
        done = failed = images = 0
        for match in self._listing():
            done, failed, images = done + int(match[2]), failed + int(match[3]), images + 1
        return Progress(done, self.settings.regions, failed, images, self.settings.images)

    def result(self, index: int) -> ImageResult | None:
        file = self._find(index)
        return _load(file, ImageResult) if file else None

    def results(self) -> Iterator[ImageResult]:
        """Those that are finished, in the dataset's order, one in memory at a time."""
        return self._read(ImageResult)

    def headers(self) -> Iterator[ImageHeader]:
        return self._read(ImageHeader)

    def lines(self) -> Iterator[dict[str, Any]]:
        for result in self.results():
            yield from result.lines()

    def _read(self, kind: type[Header]) -> Iterator[Header]:
        return (_load(self._shard(int(match[1])) / match[0], kind) for match in self._listing())

    def _shard(self, index: int) -> Path:
        return self.folder / f"results/{index // SHARD:04d}"

    def _find(self, index: int) -> Path | None:
        shard, start = self._shard(index), f"{index:07d}."
        found = [name for name in _names(shard) if name.startswith(start) and RESULT.fullmatch(name)]
        return shard / min(found) if found else None

    def _listing(self) -> Iterator[re.Match[str]]:
        """One file for each finished image, even where two workers finished it at the same moment."""
        last = None
        for start in range(0, self.settings.images, SHARD):
            for match in map(RESULT.fullmatch, sorted(_names(self._shard(start)))):
                if match and match[1] != last:
                    last = match[1]
                    yield match


def claim(folder: Path, mark: str = SETTINGS) -> None:
    """Make the folder, or refuse one that holds something else. `mark` is the file that shows it to be ours."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run is a folder")
    if not all(map(EARLY.fullmatch, _names(folder))) and not (folder / mark).is_file():
        raise InputError(f"{folder} is not empty and is not a {Path(mark).stem}: choose another --out")
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def exclusively(folder: Path, mark: str = SETTINGS) -> Iterator[None]:
    """For a command that does a whole run. The lock goes with its process, however that ends."""
    claim(folder, mark)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another command is working on {folder}") from None
    with held:
        yield


def refuse_changes(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [
        f"{name} (was {before[name]!s:.80}, now {now[name]!s:.80})"
        for name in before
        if name in now and before[name] != now[name]
    ]
    if changed:
        raise InputError(f"{folder} is a run with other settings or inputs: {', '.join(changed)}; choose another --out")


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _load(file: Path, kind: type[Header]) -> Header:
    try:
        return kind.model_validate_json(read_bytes(file))
    except ValidationError as error:
        raise InputError(f"{file} is damaged ({explain(error)}): delete it, and resume the run") from None
