"""PNG and JPEG files as cameras and programs save them, against Pillow."""

import io
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps


def gradient():
    """Smooth, and with no two corners alike."""
    y, x = np.mgrid[0:24, 0:40]
    return Image.fromarray(np.uint8(np.stack([x * 6, y * 10, 255 - x * 3, x * 4 + y * 4], -1)))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_shown(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image).convert("RGB"))


@pytest.fixture
def decode(bin_dir):
    def run(data):
        result = subprocess.run([bin_dir / "image_probe"], input=data, capture_output=True)
        if result.returncode == 1:
            return result.stdout.decode()
        assert result.returncode == 0
        size, pixels = result.stdout.split(b"\n", 1)
        width, height = map(int, size.split())
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3).astype(int)

    return run


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    + [("PNG", "L", {"transparency": 29})]
    + [("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")]
    + [("JPEG", "RGB", {"progressive": True}), ("JPEG", "RGB", {"subsampling": 0})],
)
def test_every_kind_of_colour(decode, kind, mode, options):
    data = saved(gradient().convert(mode), kind, **options)
    np.testing.assert_allclose(decode(data), as_shown(data), atol=1)


def test_sixteen_bits_are_not_taken_for_linear_light(decode):
    grey = np.arange(256).reshape(16, 16)
    data = saved(Image.fromarray(np.uint16(grey * 257)), "PNG")
    np.testing.assert_allclose(decode(data)[..., 0], grey, atol=1)


@pytest.mark.parametrize("orientation", range(10))
def test_a_phones_rotation(decode, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(gradient().convert("RGB"), "JPEG", exif=exif)
    np.testing.assert_allclose(decode(data), as_shown(data), atol=1)


def test_padding_in_a_jpeg_loses_nothing(decode):
    data = saved(gradient().convert("RGB"), "JPEG")
    for marker in b"\xff\xda", b"\xff\xd9":
        padded = data.replace(marker, bytes(40) + marker)
        np.testing.assert_array_equal(decode(padded), decode(data))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_file_that_is_cut_short_is_refused(decode, kind):
    data = saved(gradient().convert("RGB"), kind)
    for length in 10, len(data) // 2, len(data) - 30:
        assert decode(data[:length]).startswith(f"image: is a damaged {kind}: ")


def test_other_files_are_refused(decode):
    for data in b"", b"text", saved(gradient(), "GIF"):
        assert decode(data) == "image: must be a PNG or a JPEG file"
