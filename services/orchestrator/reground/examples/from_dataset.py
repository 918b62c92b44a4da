"""The labelled regions of a dataset as examples. Vectors are kept on disk, so only new regions reach a model."""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from reground.examples.example import Example
from reground_core.datasets import Entry
from reground_core.encoders.cache import DiskCache
from reground_core.encoders.likeness import LIKENESS_BYTES, likeness
from reground_core.encoders.protocol import EmbedRequest, EncoderService
from reground_core.errors import InputError
from reground_core.images import Photo, load_photo, read_bytes
from reground_core.regions import Region, Shape, resolve
from reground_core.vocabulary import Vocabulary


@dataclass(frozen=True)
class EntryReader:
    encoders: EncoderService
    features: Mapping[str, str]
    cache: DiskCache
    boxes_only: bool

    async def read(self, entry: Entry, vocabulary: Vocabulary) -> tuple[list[Example], list[str]]:
        """The examples of one image, and a line for each thing that is left out."""
        try:
            content, picture, regions, keys = await asyncio.to_thread(self._identify, entry)
        except InputError as error:
            return [], [f"{entry.name}: {error}"]
        wanted = [picture, *(key for own in keys.values() for key in own.values())] if keys else []
        known, problems = await asyncio.to_thread(self.cache.get, wanted), []
        if len(known) < len(set(wanted)):
            lacking = {at: regions[at] for at, own in keys.items() if not all(key in known for key in own.values())}
            try:
                photo, looks, shapes = await asyncio.to_thread(self._decode, entry, content, lacking)
            except InputError as error:
                return [], [f"{entry.name}: {error}"]
            usable = {at: shape for at, shape in shapes.items() if isinstance(shape, Shape)}
            problems = [
                f"{entry.name}, region {entry.annotations[at].id}: {shapes[at]}" for at in shapes.keys() - usable
            ]
            fresh = {picture: looks.to_bytes(LIKENESS_BYTES)}
            if usable:
                found = await self.encoders.embed(EmbedRequest(photo=photo, shapes=[*usable.values()]))
                for row, at in enumerate(usable):
                    fresh |= {
                        keys[at][identity]: found[name][row].tobytes() for name, identity in self.features.items()
                    }
            await asyncio.to_thread(self.cache.put, fresh)
            known |= fresh
        return [
            Example(
                category=vocabulary[entry.annotations[at].category or 0],
                likeness=int.from_bytes(known[picture]),
                vectors={identity: np.frombuffer(known[key], np.float16) for identity, key in own.items()},
                pixels=partial(_pixels, entry, at, self.boxes_only),
            )
            for at, own in keys.items()
            if all(key in known for key in own.values())
        ], problems

    def _identify(self, entry: Entry) -> tuple[bytes, str, list[Region], dict[int, dict[str, str]]]:
        """The image's file and key, its regions, and the key of each vector of each labelled one."""
        labelled = [at for at, item in enumerate(entry.annotations) if item.category is not None and not item.crowd]
        # The dataset's own problems list a missing image.
        if not labelled or entry.path is None:
            return b"", "", [], {}
        content, regions = _content(entry), list(entry.regions())
        picture = f"{hashlib.sha256(content).hexdigest()} {entry.declared_wh}"

        def keys(region: Region) -> dict[str, str]:
            geometry = hashlib.sha256(region.model_dump_json().encode()).hexdigest()
            return {feature: f"{picture} {geometry} {self.boxes_only} {feature}" for feature in self.features.values()}

        return content, picture, regions, {at: keys(regions[at]) for at in labelled}

    def _decode(
        self, entry: Entry, content: bytes, regions: Mapping[int, Region]
    ) -> tuple[Photo, int, dict[int, Shape | InputError]]:
        photo = load_photo(content, entry.declared_wh)
        shapes: dict[int, Shape | InputError] = {}
        for at, region in regions.items():
            try:
                shapes[at] = _shape(region, photo, self.boxes_only)
            except InputError as error:
                shapes[at] = error
        return photo, likeness(photo), shapes


def _content(entry: Entry) -> bytes:
    if entry.path is None:
        raise InputError("the image file is missing")
    return read_bytes(entry.path)


def _shape(region: Region, photo: Photo, boxes_only: bool) -> Shape:
    shape = resolve(region, photo.size_wh)
    return resolve(Region(box_xyxy=shape.box_xyxy), photo.size_wh) if boxes_only and shape.counts else shape


def _pixels(entry: Entry, at: int, boxes_only: bool) -> tuple[Photo, Shape]:
    photo = load_photo(_content(entry), entry.declared_wh)
    return photo, _shape(entry.regions()[at], photo, boxes_only)
