"""What all readers share: pairing labels with images, unique names and ids, the class list, and the problems."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import length_hint
from pathlib import Path, PurePosixPath
from typing import Any

from reground_core.datasets.base import Annotation, Dataset, Entry, Part, Problem
from reground_core.datasets.classes import ClassList, key_of
from reground_core.datasets.documents import expecting
from reground_core.datasets.folders import (
    IMAGE_FOLDERS,
    Confinement,
    absolute,
    common,
    confine,
    is_file,
    is_folder,
    posix,
    split_in,
    usual_image_folders,
    walk,
)
from reground_core.datasets.lookup import ImageFolder, as_path
from reground_core.datasets.orientation import Orientations
from reground_core.datasets.raw import RawImage
from reground_core.errors import InputError
from reground_core.images import SUFFIXES
from reground_core.regions import Region

__all__ = ["Builder", "Unique", "key_of", "split_name"]

Load = Callable[[Path], RawImage]


class Unique:
    """Hands each value back, with `#2`, `#3` and so on added from its second use."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def __call__(self, value: Any) -> Any:
        text = str(value)
        self._uses[text] = uses = self._uses.get(text, 0) + 1
        return value if uses == 1 else self(f"{text}#{uses}")


class Builder:
    """Collects one part of a dataset while its format's reader goes through the files."""

    def __init__(
        self,
        format: str,
        path: Path,
        images: Path | None,
        root: Path | None,
        part: Part | None = None,
        others: Sequence[Part] = (),
    ) -> None:
        self.format, self.path, self.root = format, path, root
        self.part, self.others = part or Part(format, path), others
        self.folder = path if path.is_dir() else path.parent
        self.images = self._image_folder(images or self.folder)
        self.entries: list[Entry] = []
        self.problems: list[Problem] = []
        self.classes = ClassList(path)
        self.orientations = Orientations()
        self.folders = {self.folder: None}
        self.confinement = Confinement(root)
        self._given_images = images
        self._files: dict[Path, None] = {}
        self._prefix = os.path.join(self.folder, "")
        self._unique_name = Unique()

    def use(self, file: Path) -> Path:
        """Every annotation or class file goes through here before it is read."""
        if not self.confinement.allows(file):
            confine(file, self.root)
        if not os.path.isfile(file):
            raise InputError(f"cannot read {file}: there is no such file")
        if os.access(file, os.R_OK):
            self._files[file] = None
        return file

    def listing(self, suffix: str) -> list[Path]:
        """The part's one file, or all files with that ending under its folder."""
        if not self.path.is_dir():
            return [self.path]
        found = list(walk(self.path, self.root))
        self.folders.update((folder, None) for folder, _ in found)
        return [folder / name for folder, names in found for name in names if name.lower().endswith(suffix)]

    def locate_images(self, names: Sequence[str], by_stem: bool = False, places: Iterable[Path] | None = None) -> None:
        """Settle on the first usual folder that holds any of these images, unless the user gave one.

        A folder that is given for several splits holds each one's own.
        """
        given = self._given_images
        if (given and not self.others) or not names:
            return
        known = [self.part.images] if self.part.images else []
        for place in [*known, *(usual_image_folders(self.path) if places is None else places)]:
            if is_folder(place, self.root) and (not given or place.is_relative_to(given)):
                images = self._image_folder(place)
                if any(map(images.matches if by_stem else images.find, names)):
                    self.images = images
                    return
        if not given:
            other = ", or choose another split with --split" if self.others else ""
            raise InputError(
                f"cannot find the images of {self.path}, such as {names[0]!r}: give their folder as --images{other}"
            )

    def add(
        self, raw: RawImage, image: Path | None, regions: Callable[[], Sequence[Region]], file: Path | None = None
    ) -> None:
        name = self.name_image(raw.name, image, raw.embedded and image == file)
        declared_wh, doubt = self.orientations.settle(len(self.entries), raw, image)
        self.problems += [Problem(note, name) for note in (*raw.notes, doubt) if note]
        own_ids = [item.id if type(item.id) in (int, str) else place for place, item in enumerate(raw.regions, 1)]
        ids = own_ids if len(set(map(str, own_ids))) == len(own_ids) else list(map(Unique(), own_ids))
        annotations = []
        for region, own, id in zip(raw.regions, own_ids, ids, strict=True):
            category = self.classes.index(region.label)
            if id != own:
                self.problems.append(Problem(f"the id {own!r} is used twice in this image", name, id))
            if category is None and self.classes.closed and region.label is not None:
                self.problems.append(Problem(f"the class {region.label!r} is not in the class list", name, id))
            if flaw := region.flaw(declared_wh):
                self.problems.append(Problem(flaw, name, id))
            annotations.append(Annotation(id, region.measure(), category, region.crowd))
        if self.part.shapes != "masks":
            self._note_shapes(raw)
        split = split_name(raw.subset) or self.part.split
        entry = Entry(name, image, annotations, regions, declared_wh, raw.id, file, split, place=len(self.entries))
        self.entries.append(entry)

    def add_all(self, raws: Sequence[RawImage], places: Iterable[Path] | None = None) -> None:
        """The images of a file that describes them all."""
        for raw, image in zip(raws, self.find_all(raws, places), strict=True):
            self.add(raw, image, raw.geometry)

    def find_all(self, raws: Sequence[RawImage], places: Iterable[Path] | None = None) -> list[Path | None]:
        """Where names from several folders lead to one file, only a name that is exactly its own keeps it."""
        names = [f"{raw.subset}/{raw.name}" if raw.subset else raw.name for raw in raws]
        self.locate_images(names + [raw.name for raw in raws if raw.subset], places=places)
        found = list(map(self.images.find, names))
        for index, raw in enumerate(raws):
            # The export of a single task names its subset too, but has no folder for it.
            if raw.subset and not found[index] and self.images.find(raw.name) == self.images.path / raw.name:
                found[index] = self.images.path / raw.name
        folders = defaultdict(set)
        for name, image in zip(names, found, strict=True):
            folders[image].add(os.path.dirname(as_path(name)).lower().removeprefix("./").strip("."))
        return [
            image if image and (len(folders[image]) == 1 or self.images.name_of(image) == str(posix(name))) else None
            for name, image in zip(names, found, strict=True)
        ]

    def add_files(self, files: Sequence[Path], load: Load, stem: Callable[[Path], str] | None = None) -> None:
        """One label file for each image. Geometry is dropped here, and read again when it is asked for.

        `stem` gives the image's name without its suffix, where that is not the file's own.
        """

        def checked(file: Path) -> RawImage:
            with expecting(self.format, file):
                return load(file)

        def geometry(file: Path) -> list[Region]:
            return checked(confine(file, self.root)).geometry()

        errors, stems = [], list(map(stem or self.stem, files))
        self._locate_by_files(files, stems, lambda file: checked(confine(file, self.root)))
        for file, own in zip(files, stems, strict=True):
            try:
                raw = checked(self.use(file))
            except InputError as error:
                errors.append(error)
                self.problems.append(Problem(str(error), self.relative(file)))
                continue
            image = self.pair(file, own, raw.name)
            if image is None and raw.embedded:
                image, raw.name = file, own + (posix(raw.name).suffix or ".png")
            raw.name = raw.name or own
            self.add(raw, image, partial(geometry, file), file)
        if errors and not any(entry.annotations for entry in self.entries):
            raise errors[0]

    def relative(self, file: Path) -> str:
        return str(file).removeprefix(self._prefix).replace(os.sep, "/") if file != self.path else file.name

    def stem(self, file: Path) -> str:
        """A label file's place in the part, without its suffix."""
        return os.path.splitext(self.relative(file))[0]

    def pair(self, file: Path, stem: str, declared: str | None = None) -> Path | None:
        """A label file's image. Its own name counts for more than the one inside, which goes stale on renaming."""
        pointed = self._pointed_at(file, declared)
        if pointed and pointed.stem == file.stem and pointed.is_relative_to(self.images.path):
            return pointed
        matches = self.images.matches(stem)
        if declared and len(matches) != 1:
            beside = PurePosixPath(stem).parent / posix(as_path(declared)).name
            if found := self.images.find(str(beside)) or self.images.find(declared):
                return found
        if len(matches) > 1:
            names = " and ".join(match.name for match in matches)
            message = f"{file.name} fits {names}; the first is used"
            self.problems.append(Problem(message, self.images.name_of(matches[0])))
        return matches[0] if matches else None

    def name_image(self, written: str, image: Path | None, embedded: bool = False) -> str:
        """The name of a new entry."""
        name = self._unique_name(self.images.name_of(image) if image and not embedded else str(posix(written)))
        if image is None:
            self.problems.append(Problem("the image file is missing", name))
        return name

    def report_unlabelled(self, names: Iterable[str] | None = None) -> list[Path]:
        """List the images that no label file describes, among these or all."""
        if not self.path.is_dir():
            return []
        used = {self.images.name_of(entry.path) for entry in self.entries if entry.path}
        unused = [name for name in (self.images.names if names is None else names) if name not in used]
        self.problems += [Problem("the image has no readable label file", name) for name in unused]
        return [self.images.path / name for name in unused]

    def finish(self) -> Dataset:
        for index, declared_wh, doubt in self.orientations.undecided():
            self.entries[index] = replace(self.entries[index], declared_wh=declared_wh)
            self.problems.append(Problem(doubt, self.entries[index].name))
        return Dataset(
            self.format,
            self.path,
            self.entries,
            self.classes.vocabulary(),
            list(self._files),
            self.classes.problems + self.problems,
            self.images.path,
            self.folder,
            [replace(self.part, images=self.images.path, class_keys=self.classes.keys)],
            list(self.folders | self.images.folders),
        )

    def _image_folder(self, path: Path) -> ImageFolder:
        return ImageFolder(path, self.root, self.part.split, shares_images=not self.path.is_dir())

    def _note_shapes(self, raw: RawImage) -> None:
        for region in raw.regions:
            if region.polygon is not None or region.rle is not None or region.mask:
                four_corners = isinstance(region.polygon, list) and [*map(length_hint, region.polygon)] == [8]
                if not four_corners or self.part.shapes == "boxes":
                    self.part = replace(self.part, shapes="quadrilaterals" if four_corners else "masks")

    def _pointed_at(self, file: Path, declared: str | None) -> Path | None:
        """The image that a label file gives the way to, as LabelMe's `../photos/a.jpg`."""
        if not declared or (way := posix(declared)).is_absolute() or len(way.parts) < 2:
            return None
        image = absolute(file.parent / way)
        return image if image.suffix.lower() in SUFFIXES and is_file(image, self.root) else None

    def _locate_by_files(self, files: Sequence[Path], stems: Sequence[str], load: Load) -> None:
        def declared(files: Iterable[Path]) -> Iterable[tuple[Path, RawImage]]:
            for file in files:
                try:
                    yield file, load(file)
                except InputError:
                    continue

        if self._given_images and not self.others:
            return
        one_of_each_folder = {file.parent: file for file in files}.values()
        pointed = [image for file, raw in declared(one_of_each_folder) if (image := self._pointed_at(file, raw.name))]
        usual = usual_image_folders(self.path)
        if pointed:
            top = common(image.parent for image in pointed)
            usual = [*(place for place in usual if place.name in IMAGE_FOLDERS and top.is_relative_to(place)), top]
        try:
            self.locate_images(stems, by_stem=True, places=usual)
        except InputError:
            said = [(raw.name, raw.embedded) for _, raw in declared(files)]
            names = [name for name, _ in said if name]
            if any(embedded for _, embedded in said):
                return
            if files and not said:
                load(files[0])  # Raises what is wrong with the files themselves.
            if not names:
                raise
            self.locate_images(names, places=usual)


def split_name(text: str | None) -> str | None:
    """`Validation` and `valid` are `val`. A name that is no usual one stays, and CVAT's `default` is none."""
    return None if not text or text == "default" else split_in(text) or text
