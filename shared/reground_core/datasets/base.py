"""What every dataset reader gives. A reader lists images at once, and loads pixels and masks only on demand."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from reground_core.errors import InputError
from reground_core.regions import Region
from reground_core.vocabulary import Vocabulary

Corners = tuple[float, float, float, float]
RegionKey = tuple[str, int | str]
"""An entry's name and an annotation's id."""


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
    """None where the image file is missing: its regions then fail, and the run goes on.

    `images.read_bytes` gives its content, also where the picture is embedded in a label file.
    """
    annotations: Sequence[Annotation]
    regions: Callable[[], Sequence[Region]]
    """Loads the geometry of `annotations`, in their order. It may raise `InputError`."""
    declared_wh: tuple[int, int] | None = None
    """The size that the regions refer to, which tells `load_photo` whether to apply EXIF's rotation."""
    id: int | str | None = None
    file: Path | None = None
    """The image's own label file, in formats that have one."""
    split: str | None = None
    part: int = 0
    """An index into the dataset's `parts`."""
    place: int = 0
    """Its index among the images of its part."""


@dataclass(frozen=True)
class Part:
    """The labels of one split: a file, or a folder of files. Reading fills in what discovery did not know."""

    format: str
    path: Path
    split: str | None = None
    images: Path | None = None
    class_file: Path | None = None
    """Where the classes are, if not with the labels."""
    settings: Path | None = None
    """The data.yaml that declares it as a split."""
    listing: Path | None = None
    listed: Sequence[tuple[Path, Path]] = ()
    """The images of the `listing`, each with its label file, where the part is not all of its folder."""
    class_keys: Mapping[int, Any] = field(default_factory=dict)
    """What its files call the classes of the dataset's vocabulary."""
    shapes: Literal["boxes", "quadrilaterals", "masks"] = "boxes"
    """The richest geometry that it has, which added regions follow."""
    dialect: Any = None
    """What the reader had to work out about the files, for the writer."""


@dataclass(frozen=True, slots=True)
class NewLabel:
    """What an export gives a region."""

    name: str
    confidence: float | None = None
    category: int | None = None
    """The index in the dataset's vocabulary, if the name came from it. It tells repeated names apart."""


@dataclass(frozen=True, slots=True)
class NewRegion:
    """What an export adds to the entry named `image`."""

    image: str
    region: Region
    label: NewLabel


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
    parts: Sequence[Part] = ()
    folders: Sequence[Path] = ()
    """Every folder whose listing mattered. A label file or an image that comes or goes changes one of them."""

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(entry.split for entry in self.entries if entry.split))

    def by_part(self) -> list[tuple[Part, list[Entry]]]:
        return [
            (part, [entry for entry in self.entries if entry.part == index]) for index, part in enumerate(self.parts)
        ]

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
        if not self.files:  # With a folder for each class, the names are the labels.
            total.update("\0".join(entry.name for entry in self.entries).encode(errors="backslashreplace"))
        return total.hexdigest()
