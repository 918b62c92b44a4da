"""What every dataset reader gives. A reader lists images at once, and loads pixels and masks only on demand."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from reground_core.errors import InputError
from reground_core.regions import Region
from reground_core.vocabulary import Vocabulary

Corners = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Annotation:
    """One region. `id` is the annotation's own where the format has one, and is unique within its image."""

    id: int | str
    area: float
    category: int | None = None
    """The given label, as an index into the dataset's vocabulary."""
    crowd: bool = False
    phrase: str | None = None
    """In a phrase dataset, the text to locate."""
    entity: str | None = None
    """Equal for the paraphrases of one thing in one image."""
    boxes_xyxy: Sequence[Corners] = ()
    """Where the phrase is: a point in any of these is a hit."""


class LazyAnnotations(Sequence[Annotation]):
    """Annotations that take pixels to find, and so are found only when they are first asked for."""

    def __init__(self, load: Callable[[], Sequence[Annotation]]) -> None:
        self._load = load

    @cached_property
    def _items(self) -> Sequence[Annotation]:
        return self._load()

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]


@dataclass(frozen=True, slots=True)
class Entry:
    """One image. `name` is unique in the dataset, and is what results call `image`."""

    name: str
    path: Path | None
    """None where the image file is missing: its regions then fail, and the run goes on."""
    annotations: Sequence[Annotation]
    regions: Callable[[], Sequence[Region]]
    """Loads the geometry of `annotations`, in their order. It may raise `InputError`."""
    declared_wh: tuple[int, int] | None = None
    id: int | str | None = None
    file: Path | None = None
    """The image's own label file, in formats that have one."""


@dataclass(frozen=True, slots=True)
class NewLabel:
    """What an export gives a region."""

    name: str
    confidence: float | None = None
    category: int | None = None
    """The index in the dataset's vocabulary, if the name came from it. It tells repeated names apart."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A broken or missing record, found without a model."""

    message: str
    image: str | None = None
    region_id: int | str | None = None


@dataclass(frozen=True)
class Dataset:
    format: str
    path: Path
    entries: Sequence[Entry]
    vocabulary: Vocabulary | None
    """None where the format has no labels, as SAM's output."""
    files: Sequence[Path]
    """Every file that annotations or classes were read from. A run stores their hash."""
    problems: Sequence[Problem] = field(default_factory=list)
    images: Path | None = None
    """The image folder, as given or as found."""
    folder: Path | None = None
    """The top of the layout that `files` lie in."""

    def labelled(self) -> list[tuple[Entry, Path]]:
        """The entries that have a label file of their own, each with that file."""
        return [(entry, entry.file) for entry in self.entries if entry.file]

    def place(self, file: Path) -> Path:
        """Where one of `files` lies within the layout."""
        return file.relative_to(self.folder) if self.folder and file.is_relative_to(self.folder) else Path(file.name)

    def digest(self) -> str:
        """SHA-256 of the names and content of `files`, wherever the dataset lies."""
        total = hashlib.sha256()
        for name, file in sorted((self.place(file).as_posix(), file) for file in self.files):
            try:
                with file.open("rb") as stream:
                    content = hashlib.file_digest(stream, "sha256").digest()
            except OSError as error:
                raise InputError(f"cannot read {file}: {error.strerror}") from None
            total.update(name.encode(errors="backslashreplace") + b"\0" + content)
        return total.hexdigest()
