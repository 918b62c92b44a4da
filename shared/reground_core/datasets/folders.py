"""Finding a dataset's files without leaving the folders that may be read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from reground_core.errors import InputError

LABEL_FOLDERS = ("labels", "annotations", "labeltxt")
IMAGE_FOLDERS = ("images", "JPEGImages")
SPLITS = ("train", "val", "test")
SPLIT_WORD = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?)(?![a-z])", re.IGNORECASE)
SPLIT_NAME = re.compile(rf"{SPLIT_WORD.pattern}[-_]?(set|\d*)", re.IGNORECASE)


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without `..`, but with links kept: a linked folder's neighbours are the ones beside the link."""
    return Path(os.path.abspath(path))


def allowed(path: Path, root: Path | None) -> bool:
    return root is None or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def is_folder(path: Path, root: Path | None) -> bool:
    return os.path.isdir(path) and allowed(path, root)


def is_file(path: Path, root: Path | None) -> bool:
    return os.path.isfile(path) and allowed(path, root)


def confine(path: Path, root: Path | None) -> Path:
    if not allowed(path, root):
        raise InputError(f"{path} is outside the data folder")
    return path


class Confinement:
    """As `allowed`, for many files: the links on the way to a folder are followed once."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._folders: dict[str, bool] = {}

    def allows(self, file: str | Path) -> bool:
        if self._root is None:
            return True
        if os.path.islink(file):
            return allowed(Path(file), self._root)
        folder = os.fspath(file).rpartition(os.sep)[0]
        if folder not in self._folders:
            self._folders[folder] = allowed(Path(file).parent, self._root)
        return self._folders[folder]


def walk(top: Path, root: Path | None, depth: int | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its file names, sorted. Links are followed; hidden files, litter and runs are left out."""
    seen: set[str] = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or not allowed(Path(real), root) or (seen and _is_run(folders, names)):
            folders.clear()
            continue
        seen.add(real)
        deeper = depth is None or len(Path(folder).relative_to(top).parts) < depth
        folders[:] = sorted(name for name in folders if deeper and not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in names if not name.startswith("."))


def _is_run(folders: list[str], names: list[str]) -> bool:
    """A run or a grid may lie in the folder of its dataset, and its files are no labels."""
    return ("run.json" in names and ("contents.json" in names or "results" in folders)) or (
        "grid.json" in names and ".lock" in names
    )


def listing(path: Path, suffix: str, root: Path | None) -> list[Path]:
    """The file itself, or all files with that suffix under the folder."""
    if not path.is_dir():
        return [path]
    return [folder / name for folder, names in walk(path, root) for name in names if name.lower().endswith(suffix)]


def nearby(folder: Path, name: str, root: Path | None, levels: int = 3) -> Path | None:
    """The nearest file of this name, in the folder or up to so many levels above."""
    files = (above / name for above in (folder, *folder.parents[:levels]))
    return next((file for file in files if is_file(file, root)), None)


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


def common(paths: Iterable[Path]) -> Path:
    return Path(os.path.commonpath(list(paths)))


def split_in(text: str) -> str | None:
    """`train`, `val` or `test`, where that is a word of the text, as in `instances_val2017`."""
    words = SPLIT_WORD.findall(text)
    return next(split for split in SPLITS if words[-1].lower().startswith(split)) if words else None


def split_of(folders: Sequence[str]) -> str | None:
    """The split that one of the last two folders is named as: `val2017` or `valid/images`, but not `test-rig`."""
    return next((split_in(name) for name in reversed(folders[-2:]) if SPLIT_NAME.fullmatch(name)), None)
