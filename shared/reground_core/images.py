"""Any ordinary image, as upright 8-bit RGB."""

import base64
import hashlib
import io
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pillow_heif
from cachetools import LRUCache, cached
from PIL import ExifTags, Image, ImageOps
from pydantic_core import core_schema

from reground_core import limits
from reground_core.errors import InputError, LimitError
from reground_core.files import read_text


class Tensor(Protocol):
    """Whatever NumPy can read, as the tensors of PyTorch, JAX and TensorFlow."""

    def __array__(self) -> np.ndarray: ...


type ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Tensor

BACKGROUND = "white"
# Pillow's other readers include some that start programs, such as Ghostscript for EPS.
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000", "HEIF"]
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".avif", ".jp2"}
SUFFIXES |= {".jfif", ".heic", ".heif"}

pillow_heif.register_heif_opener(thumbnails=False)

# Pillow warns from 89 megapixels on; `check_size` enforces our own limit before any pixel is decoded.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, limits.IMAGE_PIXELS)


class Header(NamedTuple):
    """What an image file says before its pixels."""

    stored_wh: tuple[int, int]
    orientation: int
    """EXIF's: 1 is upright, 2 to 4 keep the size, and 5 to 8 swap width and height."""

    @property
    def upright_wh(self) -> tuple[int, int]:
        return self.stored_wh[::-1] if self.orientation > 4 else self.stored_wh


class Photo:
    """Upright RGB pixels, and a key that is equal for equal content. In JSON it is a base64 image file."""

    def __init__(self, pixels: Image.Image, file: bytes | None = None) -> None:
        self.pixels = pixels
        self._file = file
        content = file or repr(pixels.size).encode() + pixels.tobytes()
        self.key = hashlib.sha256(content).hexdigest()

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.size

    @cached_property
    def file(self) -> bytes:
        """An image file that `load_photo` turns into these pixels."""
        return self._file or to_png(self.pixels)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        # A string here is always base64: a request can never name a path.
        decoded = core_schema.no_info_after_validator_function(_received, core_schema.str_schema())
        return core_schema.json_or_python_schema(
            json_schema=decoded,
            python_schema=core_schema.union_schema([core_schema.is_instance_schema(cls), decoded]),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda photo: base64.b64encode(photo.file).decode(), when_used="json"
            ),
        )


@cached(
    LRUCache(limits.IMAGE_PIXELS, getsizeof=lambda photo: photo.pixels.width * photo.pixels.height),
    key=lambda text: hashlib.sha256(text.encode(errors="replace")).digest(),
    lock=threading.Lock(),
)
def _received(text: str) -> Photo:
    """A service gets the same image in every round, and decodes it once."""
    return load_photo(from_base64(text))


def load_photo(source: ImageSource | Photo, declared_wh: tuple[int, int] | None = None) -> Photo:
    """Load an image upright. A dataset's `declared_wh` that fits only the stored pixels keeps those instead."""
    if isinstance(source, Photo):
        return source
    file = read_bytes(source) if isinstance(source, str | os.PathLike | bytes) else None
    with opened(source if file is None else file) as stored:
        turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
        image = ImageOps.exif_transpose(stored) if turned else stored
        if declared_wh and declared_wh != image.size:
            if declared_wh != stored.size:
                raise InputError(
                    f"the dataset declares {declared_wh[0]}x{declared_wh[1]} pixels, "
                    f"but the image has {image.width}x{image.height}"
                )
            image, file = stored, None
        pixels = _to_rgb(image)
    pixels.info = {}
    return Photo(pixels, file)


@contextmanager
def opened(source: ImageSource) -> Iterator[Image.Image]:
    """The image as it is stored, with its size checked. Whatever goes wrong in decoding is an `InputError`."""
    try:
        if isinstance(source, np.ndarray):
            image = _from_array(source)
        elif isinstance(source, Image.Image):
            image = source
        elif isinstance(source, str | os.PathLike | bytes):
            image = Image.open(io.BytesIO(read_bytes(source)), formats=FORMATS)
        elif hasattr(source, "__array__"):
            image = _from_array(_channels_last(as_array(source)))
        else:
            raise InputError(f"an image is a path, bytes, a PIL image, array or tensor, not {type(source).__name__}")
        check_size(*image.size)
        yield image
    except Image.DecompressionBombError:
        raise LimitError(f"the image is over the limit of {limits.IMAGE_PIXELS // 10**6} megapixels") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"the file is not an image in a known format ({', '.join(FORMATS)})") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"the image is damaged: {error}") from None


def read_header(path: Path) -> Header:
    """Without decoding any pixel."""
    try:
        with Image.open(io.BytesIO(read_bytes(path)) if is_embedded(path) else path, formats=FORMATS) as image:
            # Asking a PNG for EXIF that is not in its header decodes it, and Pillow turns a TIFF's size itself.
            tagged = image.format != "TIFF" and ("exif" in image.info or "xmp" in image.info)
            orientation = image.getexif().get(ExifTags.Base.Orientation) if tagged else 1
            return Header(image.size, int(orientation or 1) if orientation in range(1, 9) else 1)
    except OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError:
        raise InputError(f"{path.name} is damaged, too large or not an image") from None


def as_array(values: Any) -> np.ndarray:
    """An array, or a tensor on any device, without importing the library that made it."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = (values.float() if "bfloat16" in str(values.dtype) else values).numpy()
    return np.asarray(values)


def check_size(width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise LimitError(f"{width}x{height} pixels is over the limit of {limits.IMAGE_PIXELS // 10**6} megapixels")
    if not width or not height:
        raise InputError("the image has no pixels")


def read_bytes(source: str | os.PathLike[str] | bytes) -> bytes:
    """The content of an image file. A LabelMe file stands for the picture that is embedded in it."""
    if isinstance(source, bytes):
        return source
    try:
        return _embedded(Path(source)) if is_embedded(source) else Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {str(source)[:200]}: {error.strerror}") from None


def is_embedded(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".json")


def from_base64(text: str) -> bytes:
    """The bytes of plain base64 or of a data URL."""
    payload = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return base64.b64decode("".join(payload.split()), validate=True)
    except ValueError:
        raise InputError("expected base64 or a data URL; URLs are not fetched and paths are not opened") from None


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _embedded(path: Path) -> bytes:
    try:
        return from_base64(json.loads(read_text(path))["imageData"])
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise InputError(f"{path.name} is not an image, and has none embedded") from None


def _channels_last(array: np.ndarray) -> np.ndarray:
    """A tensor is usually (channels, height, width), and may be a batch of one."""
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    return array.transpose(1, 2, 0) if array.ndim == 3 and len(array) in (1, 3, 4) else array


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or not array.size:
        raise InputError(f"an image array is (height, width) or (height, width, 3 or 4), not {array.shape}")
    if array.dtype not in (np.uint8, np.bool_):
        low, high = array.min(), array.max()
        if low >= 0 and high <= 1 and array.dtype.kind == "f":
            array = (array * 255).round()
        elif not (low >= 0 and high <= 255) or array.dtype == np.uint16:
            array = _stretch(array)
    return Image.fromarray(array if array.dtype == np.bool_ else array.astype(np.uint8))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_stretch(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image.convert("RGB")


def _stretch(values: np.ndarray) -> np.ndarray:
    """Deep pixels as 8 bits, over the range that the sensor filled. A few hot or dead pixels do not set it."""
    values = np.nan_to_num(values.astype(np.float32), copy=False)
    low, high = np.percentile(values, [0.01, 99.99])
    if high <= low:
        low, high = values.min(), values.max()
    if high <= low:
        return np.full(values.shape, 128, np.uint8)
    return ((values - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)
