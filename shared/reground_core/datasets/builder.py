"""What all readers share: pairing labels with images, unique names and ids, the class list, and the problems."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from reground_core.datasets.base import Annotation, Dataset, Entry, Problem
from reground_core.datasets.documents import expecting
from reground_core.datasets.folders import ImageFolder, allowed, confine, posix, usual_image_folders
from reground_core.datasets.marks import Mark
from reground_core.errors import InputError
from reground_core.regions import Region
from reground_core.vocabulary import Vocabulary

# So many names are tried on a folder before deciding that it does not hold the images.
TRIED_NAMES = 200


@dataclass(frozen=True, slots=True)
class Sheet:
    """What a file says about one image."""

    marks: Sequence[Mark]
    image: str = ""
    declared_wh: tuple[int, int] | None = None
    id: Any = None
    notes: Sequence[str] = ()

    def regions(self) -> list[Region]:
        return [mark.region() for mark in self.marks]


class Unique:
    """Hands each value back, with `#2`, `#3` and so on added from its second use."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def __call__(self, value: Any) -> Any:
        text = str(value)
        self._uses[text] = uses = self._uses.get(text, 0) + 1
        return value if uses == 1 else self(f"{text}#{uses}")


def key_of(value: Any) -> str:
    """Ids are opaque, but files do write one id as 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


class Builder:
    """Collects one dataset while its format's reader goes through the files."""

    def __init__(self, format: str, path: Path, images: Path | None, root: Path | None) -> None:
        self.format, self.path, self.root = format, path, root
        self.folder = path if path.is_dir() else path.parent
        self.images = ImageFolder(images or self.folder, root)
        self.entries: list[Entry] = []
        self.problems: list[Problem] = []
        self._images_given = images is not None
        self._files: dict[Path, None] = {}
        self._classes: list[Any] = []
        self._indices: dict[str, int] = {}
        self._closed = False
        self._unique_name = Unique()

    def use(self, file: Path) -> Path:
        """Every annotation or class file goes through here before it is read."""
        if not os.path.isfile(confine(file, self.root)):
            raise InputError(f"cannot read {file}: there is no such file")
        if os.access(file, os.R_OK):
            self._files[file] = None
        return file

    def declare(self, classes: Iterable[tuple[Any, Any]], closed: bool = True) -> None:
        """The class list, as pairs of what marks call a class and its record. An open list grows as names turn up."""
        for key, record in classes:
            if key_of(key) not in self._indices:
                self._indices[key_of(key)] = len(self._classes)
                self._classes.append(record)
            elif closed:
                raise InputError(f"{self.path}: two classes have the id {key!r}")
        self._closed = closed

    def locate_images(self, names: Sequence[str], by_stem: bool = False, places: Iterable[Path] | None = None) -> None:
        """Settle on the first usual folder that holds any of these images, unless the user gave one."""
        if self._images_given or not names:
            return
        tried = names[:: len(names) // TRIED_NAMES + 1]
        for place in usual_image_folders(self.path) if places is None else places:
            if allowed(place, self.root) and os.path.isdir(place):
                self.images = ImageFolder(place, self.root)
                if any(self.images.matches(posix(name)) if by_stem else self.images.find(name) for name in tried):
                    return
        raise InputError(f"cannot find the images of {self.path}, such as {names[0]!r}: give their folder as --images")

    def add(
        self,
        sheet: Sheet,
        image: Path | None,
        regions: Callable[[], Sequence[Region]],
        file: Path | None = None,
    ) -> None:
        name = self.name_image(sheet.image, image)
        self.problems += [Problem(note, name) for note in sheet.notes]
        unique_id, annotations = Unique(), []
        for place, mark in enumerate(sheet.marks, 1):
            own = mark.id if type(mark.id) in (int, str) else place
            id = unique_id(own)
            category = self._category(mark.label)
            flaws = [
                id != own and f"the id {own!r} is used twice in this image",
                category is None and self._closed and f"the class {mark.label!r} is not in the class list",
                mark.flaw(sheet.declared_wh),
            ]
            self.problems += [Problem(flaw, name, id) for flaw in flaws if flaw]
            annotations.append(Annotation(id, mark.measure(), category, mark.crowd))
        self.entries.append(Entry(name, image, annotations, regions, sheet.declared_wh, sheet.id, file))

    def add_sheets(self, sheets: Sequence[Sheet]) -> None:
        """The images of a file that describes them all."""
        self.locate_images([sheet.image for sheet in sheets])
        for sheet in sheets:
            self.add(sheet, self.images.find(sheet.image), sheet.regions)

    def add_files(self, files: Sequence[Path], load: Callable[[Path], Sheet]) -> None:
        """One label file for each image. Geometry is dropped here, and read again when it is asked for."""

        def checked(file: Path) -> Sheet:
            with expecting(self.format, file):
                return load(confine(file, self.root))

        errors = []
        self._locate_by_files(files, checked)
        for file in files:
            try:
                self._add_file(self.use(file), checked)
            except InputError as error:
                errors.append(error)
                self.problems.append(Problem(str(error), str(self.relative(file))))
        if errors and not self.entries:
            raise errors[0]
        self.report_unlabelled()

    def relative(self, file: Path) -> PurePosixPath:
        return PurePosixPath(file.name if file == self.path else file.relative_to(self.path).as_posix())

    def pair(self, file: Path, declared: str | None = None) -> Path | None:
        """A label file's image. Its own name counts for more than the one inside, which goes stale on renaming."""
        matches = self.images.matches(self.relative(file))
        if declared and len(matches) != 1:
            beside = self.relative(file).parent / posix(declared).name
            if found := self.images.find(str(beside)) or self.images.find(declared):
                return found
        if len(matches) > 1:
            names = " and ".join(match.name for match in matches)
            self.problems.append(Problem(f"{file.name} fits {names}; the first is used", self.name_of(matches[0])))
        return matches[0] if matches else None

    def name_of(self, image: Path) -> str:
        return image.relative_to(self.images.path).as_posix()

    def name_image(self, written: str, image: Path | None) -> str:
        """The name of a new entry."""
        name = self._unique_name(self.name_of(image) if image else str(posix(written)))
        if image is None:
            self.problems.append(Problem("the image file is missing", name))
        return name

    def report_unlabelled(self) -> None:
        if self.path.is_dir():
            used = {entry.path for entry in self.entries}
            unused = [name for name in self.images.names if self.images.path / name not in used]
            self.problems += [Problem("the image has no readable label file", str(name)) for name in unused]

    def finish(self) -> Dataset:
        try:
            vocabulary = Vocabulary.of(self._classes) if self._classes else None
        except InputError as error:
            raise type(error)(f"{self.path}: {error}") from None
        files, images = list(self._files), self.images.path
        return Dataset(self.format, self.path, self.entries, vocabulary, files, self.problems, images, self.folder)

    def _category(self, label: Any) -> int | None:
        key = "" if label is None else key_of(label)
        if key and not self._closed:
            self.declare([(key, key)], closed=False)
        return self._indices.get(key)

    def _locate_by_files(self, files: Sequence[Path], load: Callable[[Path], Sheet]) -> None:
        try:
            self.locate_images([str(self.relative(file)) for file in files], by_stem=True)
        except InputError:
            if not (declared := load(files[0]).image):
                raise
            self.locate_images([declared])

    def _add_file(self, file: Path, load: Callable[[Path], Sheet]) -> None:
        sheet = load(file)
        written = sheet.image or str(self.relative(file).with_suffix(""))
        self.add(replace(sheet, image=written), self.pair(file, sheet.image), lambda: load(file).regions(), file)
