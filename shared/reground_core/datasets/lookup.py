"""From what an annotation file calls an image to the image's file."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from reground_core.datasets.folders import Confinement, split_of, walk
from reground_core.images import SUFFIXES

URL = re.compile(r"[a-z][a-z0-9+.-]+://|/data/(local-files|upload)/", re.IGNORECASE)
FOREIGN = re.compile(r"/|[A-Za-z]:|(.*/)?\.\./")
# Label Studio puts eight random digits before the name of an upload.
UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}(-|__)(?=[^/]+$)")


class Picture(NamedTuple):
    name: str
    depth: int
    stem: str
    suffix: str
    split: str | None
    own: bool
    """False in a sub-folder that is named as another split than the labels'."""


def as_path(name: str) -> str:
    """With forward slashes. Of a URL, which is never fetched, only the path counts."""
    name = name.strip().replace("\\", "/")
    if not URL.match(name):
        return name
    try:
        url = urlsplit(name)
    except ValueError:
        return name
    return "/" + parse_qs(url.query).get("d", [unquote(url.path)])[0].lstrip("/")


class ImageFolder:
    """Looks up images by name. An answer always lies under the folder, and is never another split's image."""

    def __init__(self, path: Path, root: Path | None, split: str | None = None, shares_images: bool = False) -> None:
        """`split` is the labels'. With `shares_images`, they are a file that may name any images."""
        self.path, self.root, self.split, self.shares_images = path, root, split, shares_images
        self._prefix = os.path.join(path, "")
        self._confinement = Confinement(root)
        self._seen: set[str] = set()
        self.folders = {path: None}
        """Those that were looked into."""

    @cached_property
    def _pictures(self) -> list[Picture]:
        pictures = []
        for folder, names in walk(self.path, self.root):
            self.folders[folder] = None
            parts = folder.relative_to(self.path).parts
            start = "".join(f"{part}/" for part in parts)
            inner = split_of(parts) or split_of(parts[:2])
            split, own = inner or split_of(folder.parts), not self.split or inner in (None, self.split)
            for name in names:
                stem, suffix = os.path.splitext(name)
                if suffix.lower() in SUFFIXES and self._may_read(start + name):
                    pictures.append(Picture(start + name, len(parts), stem, suffix.lower(), split, own))
        return pictures

    @cached_property
    def _by_ending(self) -> dict[str, dict[str, list[Picture]]]:
        """For every ending of a folder's path, the images by their stem."""
        index: dict[str, dict[str, list[Picture]]] = defaultdict(dict)
        for picture in self._pictures:
            folders = _fold(picture.name).split("/")[:-1]
            for start in range(len(folders) + 1):
                index["/".join(folders[start:])].setdefault(_fold(picture.stem), []).append(picture)
        return dict(index)

    @cached_property
    def _is_cut_from_train(self) -> bool:
        """Labels for validation are often of images in `train`, but not where their split has a folder of its own."""
        folders = (folder.relative_to(self.path).parts for folder in self.folders)
        return self.shares_images and self.split != "train" and self.split not in map(split_of, folders)

    def _is_own(self, picture: Picture) -> bool:
        return picture.own or (picture.split == "train" and self._is_cut_from_train)

    @property
    def names(self) -> list[str]:
        return [picture.name for picture in self._pictures if self._is_own(picture)]

    def name_of(self, image: Path) -> str:
        return str(image).removeprefix(self._prefix).replace(os.sep, "/")

    def find(self, name: str) -> Path | None:
        """By file name, with or without its suffix, and with any folders before it that some other computer had."""
        wanted = as_path(name)
        if not FOREIGN.match(wanted) and os.path.isfile(self._prefix + wanted) and self._may_read(wanted):
            return self.path / wanted
        for variant in dict.fromkeys([wanted, unquote(wanted), UPLOAD_PREFIX.sub("", unquote(wanted))]):
            stem, suffix = os.path.splitext(variant)
            if found := self.matches(stem, suffix.lower()) if suffix.lower() in SUFFIXES else self.matches(variant):
                return found[0] if len(found) == 1 else None
        return None

    def matches(self, wanted: str, suffix: str | None = None) -> list[Path]:
        """The images of this name without a suffix, whose folders agree with the name's as far as both go."""
        *folders, stem = wanted.split("/")
        folders = [_fold(folder) for folder in folders if folder not in ("", ".")]
        split = split_of(folders)
        for start in range(len(folders) + 1):
            stems = self._by_ending.get("/".join(folders[start:]))
            if stems is None:
                continue
            # The name's own folder is here, so a shorter ending could only find a sister folder's image.
            found = [
                item
                for item in stems.get(_fold(stem), ())
                if suffix in (None, item.suffix) and (item.split in (None, split) if split else self._is_own(item))
            ]
            if whole := [item for item in found if item.depth == len(folders) - start]:
                return [self.path / item.name for item in [item for item in whole if item.stem == stem] or whole]
            return [self.path / found[0].name] if len(found) == 1 and (not start or FOREIGN.match(wanted)) else []
        return []

    def _may_read(self, name: str) -> bool:
        if (folder := name.rpartition("/")[0]) not in self._seen:
            self._seen.add(folder)
            self.folders[self.path / folder] = None
        return self._confinement.allows(self._prefix + name.replace("/", os.sep))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
