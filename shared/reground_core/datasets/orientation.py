"""Whether the regions of a photo with EXIF rotation refer to its upright pixels, or to the stored ones."""

from collections.abc import Iterator
from pathlib import Path

from reground_core.datasets.geometry import corners, size_wh
from reground_core.datasets.raw import RawImage
from reground_core.errors import InputError
from reground_core.images import read_header

Size = tuple[int, int]

# By this share of a side, a box may stick out and still count as fitting.
SLACK = 0.05
UNKNOWN = "the photo has an EXIF rotation, and the labels do not show whether it was applied; they are taken as {}"
OVERRULED = "the photo has an EXIF rotation, and its regions fit only the {} pixels, against the declared size"


class Orientations:
    """Settles the images of one file or folder, which one tool wrote in one way."""

    def __init__(self) -> None:
        self.shown_upright: set[bool] = set()
        """What turned out to be true of images that declare their stored size."""
        self._open: list[tuple[int, Size]] = []

    def settle(self, index: int, raw: RawImage, image: Path | None) -> tuple[Size | None, str | None]:
        """The size that the regions refer to, and a problem to list."""
        declared = raw.declared_wh
        try:
            header = read_header(image) if image and raw.regions and not raw.fractions else None
        except InputError:
            header = None  # Loading the image names the cause.
        if header is None or header.orientation == 1 or declared not in (None, header.stored_wh, header.upright_wh):
            return declared, None
        stored, upright = header.stored_wh, header.upright_wh
        if stored == upright:
            return declared, UNKNOWN.format("upright")
        shown = _mask_sizes(raw) & {stored, upright} or {size for size in (stored, upright) if _fits(raw, size)}
        if len(shown) == 1:
            [size] = shown
            if declared == stored:
                self.shown_upright.add(size == upright)
            overruled = declared not in (None, size)
            return size, OVERRULED.format("upright" if size == upright else "stored") if overruled else None
        if declared == stored:
            self._open.append((index, upright))
        return declared, UNKNOWN.format("upright") if declared is None else None

    def undecided(self) -> Iterator[tuple[int, Size, str]]:
        """Images that declare their stored size, with regions that fit either way, follow the others."""
        for index, upright in self._open:
            if self.shown_upright == {True}:
                yield index, upright, UNKNOWN.format("upright, like those of other photos")
            else:
                yield index, upright[::-1], UNKNOWN.format("not rotated, as the declared size says")


def _mask_sizes(raw: RawImage) -> set[Size | None]:
    sizes = (region.rle.get("size") for region in raw.regions if isinstance(region.rle, dict))
    return {raw.mask_wh, *(size_wh(*size[::-1]) for size in sizes if isinstance(size, list | tuple) and len(size) == 2)}


def _fits(raw: RawImage, image_wh: Size) -> bool:
    boxes = filter(None, (corners(region.box_xyxy) for region in raw.regions))
    return all(x2 <= image_wh[0] * (1 + SLACK) and y2 <= image_wh[1] * (1 + SLACK) for _, _, x2, y2 in boxes)
