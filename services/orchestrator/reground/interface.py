"""The methods that `Grounder` and `Client` share, and the many ways in which Python code can give a region."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self, TypeAlias, overload

from PIL import Image
from pydantic import ValidationError

from reground.requests import check_count
from reground.results import Grounding
from reground_core.errors import InputError, explain
from reground_core.images import ImageSource, Photo, load_photo
from reground_core.methods import Options
from reground_core.protocols import Location
from reground_core.regions import Region
from reground_core.vocabulary import ClassSource, Vocabulary, load_vocabulary

RegionSource: TypeAlias = "Region | Mapping[str, Any] | Sequence[float] | ImageSource"


class Interface(ABC):
    def ground(
        self,
        image: "ImageSource | Photo",
        regions: "Iterable[RegionSource] | Region | Mapping[str, Any]",
        classes: "ClassSource | None" = None,
        **options: Any,
    ) -> Grounding:
        """Name each region, and verify the name.

        A region is a `Region` or a dict of its fields, four numbers (x1, y1, x2, y2), or a mask as an array, image
        or file. `classes` is `coco`, `coco-things`, `ade20k`, a file, a comma-separated string or a list; without
        it the answers are free text. `options` are those of `POST /ground`, such as `method` and `rounds`.
        """
        listed = [regions] if isinstance(regions, Region | Mapping) else list(regions)
        check_count(len(listed), "regions")
        if listed and all(isinstance(item, Real) for item in listed):
            raise InputError("regions is a list of regions: put a single box in a list, as [[x1, y1, x2, y2]]")
        vocabulary = None if classes is None else load_vocabulary(classes)
        return self._ground(
            load_photo(image), [_region(item) for item in listed], vocabulary, Options.checked(**options)
        )

    @overload
    def locate(self, image: "ImageSource | Photo", phrase: str) -> Location: ...

    @overload
    def locate(self, image: "ImageSource | Photo", phrase: list[str]) -> list[Location]: ...

    def locate(self, image: "ImageSource | Photo", phrase: str | list[str]) -> Location | list[Location]:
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
        self, photo: Photo, regions: list[Region], vocabulary: Vocabulary | None, options: Options
    ) -> Grounding: ...

    @abstractmethod
    def _locate(self, photo: Photo, phrases: list[str]) -> list[Location]: ...


def _region(source: Any) -> Region:
    if isinstance(source, Region):
        return source
    if isinstance(source, str | os.PathLike | bytes | Image.Image) or getattr(source, "ndim", 1) > 1:
        return Region.from_mask(source)
    fields = dict(source) if isinstance(source, Mapping) else {"box_xyxy": source}
    if (mask := fields.get("mask")) is not None and not (isinstance(mask, str) and not os.path.isfile(mask)):
        fields |= {"mask": None} | Region.from_mask(mask).model_dump(exclude_none=True)
    try:
        return Region(**{name: value.tolist() if hasattr(value, "tolist") else value for name, value in fields.items()})
    except ValidationError as error:
        raise InputError(f"a region is wrong: {explain(error)}") from None
