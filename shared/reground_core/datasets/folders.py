"""Finding a dataset's files without leaving the folders that may be read."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath

from PIL import ExifTags, Image

from reground_core.errors import InputError
from reground_core.images import FORMATS, SUFFIXES

LABEL_FOLDERS = ("labels", "annotations")
IMAGE_FOLDERS = ("images", "JPEGImages")


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without `..`, but with links kept: a linked folder's neighbours are the ones beside the link."""
    return Path(os.path.abspath(path))


def allowed(path: Path, root: Path | None) -> bool:
    return root is None or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def confine(path: Path, root: Path | None) -> Path:
    if not allowed(path, root):
        raise InputError(f"{path} is outside the data folder")
    return path


def walk(top: Path, root: Path | None, depth: int | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its file names, sorted. Links are followed; hidden files and archive litter are left out."""
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or not allowed(Path(real), root):
            folders.clear()
            continue
        seen.add(real)
        deeper = depth is None or len(Path(folder).relative_to(top).parts) < depth
        folders[:] = sorted(name for name in folders if deeper and not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in names if not name.startswith("."))


def listing(path: Path, suffix: str, root: Path | None) -> list[Path]:
    """The file itself, or all files with that suffix under the folder."""
    if not path.is_dir():
        return [path]
    return [folder / name for folder, names in walk(path, root) for name in names if name.lower().endswith(suffix)]


def nearby(folder: Path, name: str, root: Path | None, levels: int = 3) -> Path | None:
    """The nearest file of this name, in the folder or up to so many levels above."""
    files = (above / name for above in (folder, *folder.parents[:levels]))
    return next((file for file in files if allowed(file, root) and os.path.isfile(file)), None)


def mirrored(folder: Path, old: Iterable[str], new: str) -> Path | None:
    """`labels/train` as `images/train`: the folder with its last part that is one of `old` replaced."""
    places = [index for index, part in enumerate(folder.parts) if part.lower() in old]
    return Path(*folder.parts[: places[-1]], new, *folder.parts[places[-1] + 1 :]) if places else None


def usual_image_folders(labels: Path) -> list[Path]:
    """Where tools keep the images of a label folder or an annotation file, the most specific place first."""
    folder = labels if labels.is_dir() else labels.parent
    split = labels.stem.rpartition("_")[2]
    splits = [split, {"val": "validation", "train": "training"}.get(split, split)] if split else []
    tops = (folder, folder.parent)
    places = [
        *(top / middle / name for top in tops for middle in ("", "images") for name in splits if labels != folder),
        *(mirrored(folder, LABEL_FOLDERS, name) for name in IMAGE_FOLDERS),
        *(folder / name for name in IMAGE_FOLDERS),
        folder,
        *(folder.parent / name for name in IMAGE_FOLDERS),
        *(folder.parent.parent / name for name in IMAGE_FOLDERS),
        folder.parent if folder.name.lower() in LABEL_FOLDERS else None,
    ]
    return list(dict.fromkeys(place for place in places if place))


def posix(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


class ImageFolder:
    """Looks up what annotation files call an image. An answer always lies under the folder."""

    def __init__(self, path: Path, root: Path | None) -> None:
        self.path, self.root = path, root

    @cached_property
    def names(self) -> list[PurePosixPath]:
        return [
            PurePosixPath(folder.relative_to(self.path).as_posix(), name)
            for folder, names in walk(self.path, self.root)
            for name in names
            if os.path.splitext(name)[1].lower() in SUFFIXES and allowed(folder / name, self.root)
        ]

    @cached_property
    def _by_stem(self) -> dict[str, dict[tuple[str, ...], list[PurePosixPath]]]:
        """For each stem, the images under every ending of their folder's path."""
        index: dict[str, dict[tuple[str, ...], list[PurePosixPath]]] = defaultdict(dict)
        for name in self.names:
            folders = tuple(map(_fold, name.parent.parts))
            for start in range(len(folders) + 1):
                index[_fold(name.stem)].setdefault(folders[start:], []).append(name)
        return dict(index)

    def find(self, name: str) -> Path | None:
        """By file name, with any folders before it that some other computer had."""
        wanted = posix(name)
        direct = self.path / wanted
        if not _foreign(wanted) and os.path.isfile(direct) and allowed(direct, self.root):
            return direct
        matches = self.matches(wanted, same_suffix=True)
        return matches[0] if len(matches) == 1 else None

    def matches(self, wanted: PurePosixPath, same_suffix: bool = False) -> list[Path]:
        """The images with this stem whose folders agree with the name's as far as both go."""
        endings = self._by_stem.get(_fold(wanted.stem), {})
        folders = tuple(map(_fold, wanted.parent.parts))
        for start in range(len(folders) + 1):
            ending = folders[start:]
            names = endings.get(ending, [])
            names = [name for name in names if not same_suffix or name.suffix.lower() == wanted.suffix.lower()]
            if whole := [name for name in names if len(name.parent.parts) == len(ending)]:
                return [self.path / name for name in [name for name in whole if name.stem == wanted.stem] or whole]
            if len(names) == 1 and (not start or _foreign(wanted)):
                return [self.path / names[0]]
        return []


def upright_wh(path: Path) -> tuple[int, int]:
    """An image's size after EXIF rotation, from its header alone."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            # Asking a PNG for EXIF that is not in its header decodes it, and Pillow turns a TIFF's size itself.
            turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{path.name} is damaged, too large or not an image") from None


def _foreign(name: PurePosixPath) -> bool:
    """Whether the name is anything but a plain way down from the image folder."""
    return name.is_absolute() or ".." in name.parts or bool(re.match(r"[A-Za-z]:", str(name)))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
