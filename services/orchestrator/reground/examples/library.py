"""Examples by path, kept in memory for as long as their files do not change."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from cachetools import LRUCache

from reground.examples.example import Example, Examples
from reground.examples.from_dataset import EntryReader
from reground.examples.from_run import completed
from reground.examples.photos import LabelledPhoto, dataset_photos
from reground_core.datasets import open_dataset
from reground_core.datasets.folders import absolute, confine
from reground_core.encoders.cache import DiskCache
from reground_core.encoders.protocol import EncoderService
from reground_core.errors import InputError
from reground_core.vocabulary import Category

CACHED_VECTORS = 1_000_000
REMEMBERED_EXAMPLES = 200_000
# Enough for one image to be read while the encoders work on another.
IMAGES_AT_ONCE = 2

Location = str | os.PathLike[str]
Stamps = dict[Path, tuple[int, ...] | None]
Progress = Callable[[int, int], None]
"""Told how many of a dataset's images or a run's decisions are done, and how many it has."""


@dataclass
class _Found:
    """What some sources hold, and the state of each file that it was read from."""

    items: list[Example] = field(default_factory=list)
    classes: list[Category] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    photos: list[LabelledPhoto] = field(default_factory=list)
    stamps: Stamps = field(default_factory=dict)


class ExampleLibrary:
    def __init__(self, encoders: EncoderService, cache_dir: Path) -> None:
        self._encoders = encoders
        self._cache = DiskCache(cache_dir / "examples.sqlite", CACHED_VECTORS)
        self._loaded: LRUCache[object, tuple[Examples, Stamps]] = LRUCache(
            REMEMBERED_EXAMPLES, getsizeof=lambda kept: min(len(kept[0]) + 1000, REMEMBERED_EXAMPLES)
        )
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    async def load(
        self,
        sources: Sequence[Location],
        *,
        root: Path | None = None,
        boxes_only: bool = False,
        progress: Progress | None = None,
    ) -> Examples:
        """The same object comes back until a file changes. With `root`, paths start there and cannot leave it."""
        paths = tuple(dict.fromkeys(_locate(source, root) for source in sources))
        features = await self._encoders.features()
        key = paths, root, boxes_only, tuple(features.items())
        async with self._locks.setdefault(key, asyncio.Lock()):
            if (kept := self._loaded.get(key)) and kept[1] == await asyncio.to_thread(_stamps, kept[1]):
                return kept[0]
            found, reader = _Found(), EntryReader(self._encoders, features, self._cache, boxes_only)
            for path in paths:
                count, known_problems = len(found.items), len(found.problems)
                await _read(found, path, root, reader, progress)
                if len(found.items) == count:
                    cause = "".join(f": {problem}" for problem in found.problems[known_problems:][:1])
                    raise InputError(f"{path} has no labelled region to learn from{cause}")
            examples = Examples(found.items, features, found.classes, found.problems, found.photos)
            self._loaded[key] = examples, found.stamps
            return examples


def _locate(source: Location, root: Path | None) -> Path:
    if not str(source).strip() or "\0" in str(source):
        raise InputError("the path of the examples is empty, or holds a NUL character")
    return confine(absolute(root / source), root) if root else absolute(os.path.expanduser(source))


async def _read(found: _Found, path: Path, root: Path | None, reader: EntryReader, progress: Progress | None) -> None:
    # Runs load their own examples through this module.
    from reground.runs import Run
    from reground.runs.as_photos import decided_photos
    from reground.runs.contents import CONTENTS
    from reground.runs.decisions import LOG
    from reground.runs.folder import SETTINGS, is_run

    if not is_run(path):
        await _read_dataset(found, path, root, reader, progress)
        return
    found.stamps |= _stamps(confine(path / name, root) for name in (SETTINGS, CONTENTS, LOG))
    run = await asyncio.to_thread(Run, path, root=root)
    decided = await asyncio.to_thread(run.examples)
    if not decided:
        raise InputError(f"the run {path} has no decisions to learn from: make some with `reground review`")
    found.classes += run.state.reviews.classes
    found.photos += decided_photos(run.state.snapshot, run.state.reviews)
    for done, example in enumerate(decided, 1):
        try:
            found.items.append(await completed(example, reader.encoders, reader.features))
        except InputError as error:
            found.problems.append(f"{path.name}: {error}")
        if progress:
            progress(done, len(decided))


async def _read_dataset(
    found: _Found, path: Path, root: Path | None, reader: EntryReader, progress: Progress | None
) -> None:
    # A file is stamped before it is read, so that a change meanwhile shows in the next call.
    before = _stamps([path])
    dataset = await asyncio.to_thread(open_dataset, path, root=root)
    if (vocabulary := dataset.vocabulary) is None:
        return
    images = [entry.path for entry in dataset.entries if entry.path]
    found.stamps |= await asyncio.to_thread(_stamps, [*dataset.files, *dataset.folders, *images]) | before
    found.classes += vocabulary.categories
    found.photos += await asyncio.to_thread(dataset_photos, dataset)
    found.problems += [f"{item.image or path.name}: {item.message}" for item in dataset.problems]
    for start in range(0, len(dataset.entries), IMAGES_AT_ONCE):
        entries = dataset.entries[start : start + IMAGES_AT_ONCE]
        for items, problems in await asyncio.gather(*(reader.read(entry, vocabulary) for entry in entries)):
            found.items += items
            found.problems += problems
        if progress:
            progress(start + len(entries), len(dataset.entries))


def _stamps(paths: Iterable[Path]) -> Stamps:
    def stamp(path: Path) -> tuple[int, ...] | None:
        try:
            stat = path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    return {path: stamp(path) for path in paths}
