"""From a path to the phrase dataset that it means."""

from pathlib import Path
from types import ModuleType

from reground_core.datasets.base import Dataset, Part
from reground_core.datasets.builder import Builder
from reground_core.datasets.discovery import Location, checked, only
from reground_core.datasets.documents import expecting
from reground_core.datasets.phrases import flickr30k, jsonl, refer
from reground_core.errors import InputError

FORMATS: dict[str, ModuleType] = {"phrases": jsonl, "flickr30k": flickr30k, "refer": refer}


def is_phrase_dataset(path: Location) -> bool:
    """Judged by file names alone: nothing is opened."""
    return bool(_candidates(Path(path)))


def open_phrases(
    path: Location, images: Location | None = None, *, split: str | None = None, root: Location | None = None
) -> Dataset:
    """As `open_dataset`, for phrases.jsonl, Flickr30k Entities, RefCOCO+ and ReferIt."""
    path, images, root = checked(path, images, root)
    if not (candidates := _candidates(path)):
        raise InputError(f"{path} holds no phrases.jsonl, no Sentences and Annotations folders, and no refs(...).p")
    part = only(candidates, path)
    format, labels = part.format, part.path
    builder = Builder(format, labels, images, root)
    with expecting(format, labels):
        FORMATS[format].read(builder, split)
    return builder.finish()


def _candidates(path: Path) -> list[Part]:
    try:
        return [Part(format, place) for format, module in FORMATS.items() for place in module.find(path)]
    except OSError, ValueError:
        return []
