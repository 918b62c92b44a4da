"""What every dataset reader gives. A reader lists images at once, and loads pixels and masks only on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reground_core.regions import Region
from reground_core.vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class Annotation:
    """One region. `id` is the annotation's own where the format has one, and is unique within its image."""

    id: int | str
    area: float
    category: int | None = None
    """The given label, as an index into the dataset's vocabulary."""
    crowd: bool = False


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
