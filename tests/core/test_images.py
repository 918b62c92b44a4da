import base64
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from skimage import data

from reground_core.errors import InputError, LimitError
from reground_core.images import from_base64, load_photo, read_header
from reground_core.regions import Region

CAT = Image.fromarray(data.chelsea()[::4, ::4])


def saved(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def distance(photo, image):
    return np.abs(np.asarray(photo.pixels, float) - np.asarray(image.convert("RGB"))).mean()


def phone_photo():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(CAT.rotate(90, expand=True), "JPEG", exif=exif, quality=98)


def test_exif_rotation_is_applied():
    assert distance(load_photo(phone_photo()), CAT) < 3
    assert distance(load_photo(Image.open(io.BytesIO(phone_photo()))), CAT) < 3


def test_a_declared_size_chooses_between_upright_and_stored_pixels():
    assert load_photo(phone_photo(), CAT.size).size_wh == CAT.size
    stored = load_photo(phone_photo(), CAT.size[::-1])
    assert distance(stored, CAT.rotate(90, expand=True)) < 3
    assert load_photo(stored.file).size_wh == stored.size_wh
    with pytest.raises(InputError, match="declares 10x20 pixels, but the image has 113x75"):
        load_photo(phone_photo(), (10, 20))


@pytest.mark.parametrize(
    ("mode", "format"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("L", "PNG"), ("P", "PNG"), ("P", "GIF"), ("RGB", "WEBP"), ("RGB", "TIFF")],
)
def test_other_modes_and_formats_give_the_same_pixels(mode, format):
    converted = CAT.convert(mode)
    assert distance(load_photo(saved(converted, format)), converted) < 5


@pytest.mark.parametrize(("low", "high"), [(0, 65535), (0, 4095), (0, 200), (30000, 31000)])
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_16_bit_images_are_rescaled(low, high, format):
    ramp = np.tile(np.linspace(low, high, 64), (8, 1)).astype(np.uint16)
    pixels = np.asarray(load_photo(saved(Image.fromarray(ramp), format)).pixels)[0, :, 0]
    assert (pixels[0], pixels[-1]) == (0, 255) and 120 < pixels[32] < 135


def test_a_hot_pixel_does_not_leave_a_16_bit_image_black():
    ramp = np.tile(np.linspace(0, 1000, 200), (200, 1)).astype(np.uint16)
    ramp[0, 0] = 65535
    assert 120 < np.asarray(load_photo(ramp).pixels).mean() < 135


def test_hidden_colours_stay_hidden():
    hidden = Image.new("RGBA", (4, 4), (255, 0, 0, 0))
    palette = Image.new("RGB", (4, 4), "red").quantize()
    for file in (saved(hidden, "PNG"), saved(palette, "PNG", transparency=0)):
        assert load_photo(file).pixels.getpixel((0, 0)) == (255, 255, 255)


def test_arrays_of_any_usual_type_agree():
    array = np.asarray(CAT)
    for form in (array, array / 255, array.astype(np.int64), array.astype(np.float32)):
        assert load_photo(form).key == load_photo(CAT).key
    with pytest.raises(InputError, match="height, width"):
        load_photo(array.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"hello", "not an image"),
        (saved(CAT, "JPEG")[:1500], "damaged"),
        ("missing.png", "cannot read"),
        (7, "not int"),
    ],
    ids=["text", "truncated", "missing", "number"],
)
def test_bad_images_name_the_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        load_photo(source)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    file = bytearray(saved(Image.new("L", (1, 1)), "PNG"))
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(LimitError, match="100 megapixels"):
        load_photo(bytes(file))


def test_base64_may_be_a_data_url_or_wrapped_but_never_a_url():
    assert from_base64("data:image/png;base64," + base64.encodebytes(b"x" * 99).decode()) == b"x" * 99
    with pytest.raises(InputError, match="not fetched"):
        from_base64("http://127.0.0.1/cat.png")


def test_a_phones_heic_photo_is_turned_once(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    CAT.rotate(90, expand=True).save(file := tmp_path / "a.HEIC", exif=exif.tobytes(), quality=95)
    assert distance(load_photo(file), CAT) < 4
    assert read_header(file).upright_wh == CAT.size


class DeviceTensor:
    """As PyTorch's on a GPU: NumPy cannot read it until it has been moved."""

    def __init__(self, values):
        self.values, self.dtype, self.ndim = values, values.dtype, values.ndim

    def __array__(self):
        raise TypeError("move it to the CPU first")

    def detach(self):
        return self

    cpu = detach

    def numpy(self):
        return self.values


def test_tensors_are_images_and_masks():
    pixels = np.asarray(CAT)
    planes = pixels.transpose(2, 0, 1)
    for values in (pixels, planes, planes / 255, planes[None]):
        assert distance(load_photo(DeviceTensor(values)), CAT) == 0
    inside = pixels[..., 0] > 128
    assert Region.from_mask(DeviceTensor(inside)) == Region.from_mask(inside)
