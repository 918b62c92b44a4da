"""The methods that `Grounder` and `Client` share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, overload

from pydantic import ValidationError

from reground.inputs import ExampleSource, read_examples, read_regions
from reground.outputs import PhotoFindings, PhotoGrounding
from reground.requests import FindOptions, LabelledRegion
from reground.results import Findings, Grounding
from reground_core.errors import InputError, explain
from reground_core.images import ImageSource, Photo, load_photo
from reground_core.methods import Options
from reground_core.protocols import Location
from reground_core.vocabulary import ClassSource, Vocabulary, load_vocabulary


class Interface(ABC):
    def ground(
        self,
        image: ImageSource | Photo,
        regions: Any,
        classes: ClassSource | None = None,
        examples: ExampleSource = None,
        **options: Any,
    ) -> PhotoGrounding:
        """Name each region, and verify the name. A region that brings its label is audited.

        `image` is a path, bytes, a PIL image, an RGB array or a tensor. `regions` are supervision's `Detections`,
        Ultralytics' `Results`, or a list, array or tensor of boxes (x1, y1, x2, y2), polygons, masks or dicts.
        `classes` is `coco`, `coco-things`, `ade20k`, a file, typed names, a list, or a map of ids to names; without
        it the answers are free text. `examples` are labelled datasets, folders for each class, or reviewed
        runs; their classes are the default. `options` are those of `POST /ground`, such as `rounds`.
        """
        photo = load_photo(image)
        given = read_regions(regions, photo.size_wh, classes if isinstance(classes, Mapping) else None)
        paths = read_examples(examples)
        classes = given.names if classes is None and not paths else classes
        vocabulary = None if classes is None else load_vocabulary(classes)
        return PhotoGrounding.of(
            self._ground(photo, given.regions, vocabulary, paths, Options.checked(**options)), photo, given
        )

    def find(
        self,
        image: ImageSource | Photo,
        classes: ClassSource | None = None,
        examples: ExampleSource = None,
        **options: Any,
    ) -> PhotoFindings:
        """Find the objects in an image, with masks, and name each as `ground` does.

        `examples` that show whole labelled photos also teach what is an object. `options` are those of `POST /find`,
        such as `boxes_only` and `min_score`.
        """
        try:
            own = FindOptions(**{name: options.pop(name) for name in FindOptions.model_fields if name in options})
        except ValidationError as error:
            raise InputError(explain(error)) from None
        photo, vocabulary = load_photo(image), None if classes is None else load_vocabulary(classes)
        found = self._find(photo, own, vocabulary, read_examples(examples), Options.checked(**options))
        return PhotoFindings.on(found, photo)

    @overload
    def locate(self, image: ImageSource | Photo, phrase: str) -> Location: ...

    @overload
    def locate(self, image: ImageSource | Photo, phrase: list[str]) -> list[Location]: ...

    def locate(self, image: ImageSource | Photo, phrase: str | list[str]) -> Location | list[Location]:
        """Find where a phrase is. A list of phrases shares one encoding of the image."""
        if isinstance(phrase, str):
            return self._locate(load_photo(image), [phrase])[0]
        return self._locate(load_photo(image), list(phrase))

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _ground(
        self,
        photo: Photo,
        regions: Sequence[LabelledRegion],
        vocabulary: Vocabulary | None,
        examples: list[str],
        options: Options,
    ) -> Grounding: ...

    @abstractmethod
    def _find(
        self, photo: Photo, own: FindOptions, vocabulary: Vocabulary | None, examples: list[str], options: Options
    ) -> Findings: ...

    @abstractmethod
    def _locate(self, photo: Photo, phrases: list[str]) -> list[Location]: ...
