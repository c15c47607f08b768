import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from labelclean import images

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def saved(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def near(image, place, colour):
    return np.abs(np.subtract(image.getpixel(place), colour)).max() < 12


def halves():
    image = Image.new("RGB", (64, 32), RED)
    image.paste(BLUE, (32, 0, 64, 32))
    return image


@pytest.mark.parametrize("format", images.SUFFIXES_BY_FORMAT)
def test_every_listed_format_is_read(format):
    data = saved(halves(), format)
    image = images.decode(data)
    assert image.mode == "RGB" and near(image, (4, 4), RED) and near(image, (60, 4), BLUE)
    assert images.suffix_of(data) == images.SUFFIXES_BY_FORMAT[format][0]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_rotation_is_applied_once(format):
    exif = Image.Exif()
    exif[274] = 6
    image = images.decode(saved(halves(), format, exif=exif.tobytes()))
    assert image.size == (32, 64) and near(image, (16, 4), RED) and near(image, (16, 60), BLUE)


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("RGBA", "PNG")])
def test_colour_modes(mode, format):
    assert near(images.decode(saved(halves().convert(mode), format), 4), (0, 0), RED)


def test_one_bit():
    assert images.decode(saved(Image.new("1", (40, 40), 1)), 4).getpixel((0, 0)) == WHITE


def test_colours_under_transparency_stay_hidden():
    for data in (
        saved(Image.new("RGBA", (40, 40), (255, 0, 0, 0))),
        saved(Image.new("LA", (40, 40), (0, 0))),
        saved(Image.new("P", (40, 40), 0), transparency=0),
        saved(Image.new("RGB", (40, 40), RED), transparency=RED),
    ):
        assert images.decode(data).getpixel((0, 0)) == images.decode(data, 4).getpixel((0, 0)) == WHITE


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (np.array([[1000, 2000, 4000]], np.uint16), "PNG"),
        (np.array([[0, 21845, 65535]], ">u2"), "TIFF"),
        (np.array([[-1000, 0, 2000]], np.int32), "TIFF"),
        (np.array([[0.1, 0.2, 0.4, np.nan]], np.float32), "TIFF"),
    ],
)
def test_deep_grey_is_rescaled(values, format):
    assert np.asarray(images.decode(saved(Image.fromarray(values), format)))[0, :3, 0].tolist() == [0, 85, 255]


def test_an_animation_gives_its_first_frame():
    data = saved(Image.new("RGB", (8, 8), RED), "GIF", save_all=True, append_images=[Image.new("RGB", (8, 8), BLUE)])
    assert images.decode(data).getpixel((0, 0)) == RED


def test_a_large_photo_is_decoded_small_but_not_too_small():
    assert images.decode(saved(Image.new("RGB", (2400, 1800)), "JPEG"), 224).size == (300, 225)
    assert 224 <= min(images.decode(saved(Image.new("L", (2400, 1800))), 224).size) < 900


def test_damaged_files_are_unreadable():
    jpeg = saved(Image.effect_noise((64, 64), 50), "JPEG")
    for data in (b"", b"<html>", jpeg[: len(jpeg) // 2], saved(halves())[:60], saved(halves(), "EPS")):
        with pytest.raises(images.BadImage) as error:
            images.decode(data, 8)
        assert error.value.reason == "unreadable"


def test_a_thumbnail_is_small_and_has_no_tags():
    exif = Image.Exif()
    exif[315] = "photographer"
    data = images.thumbnail(saved(halves(), "JPEG", exif=exif, comment="photographer"), 16)
    assert Image.open(io.BytesIO(data)).size == (16, 8) and b"photographer" not in data


@pytest.mark.parametrize("size", [16, 500])
@pytest.mark.parametrize("format", images.SUFFIXES_BY_FORMAT)
def test_every_listed_format_gives_a_thumbnail(format, size):
    image = Image.open(io.BytesIO(images.thumbnail(saved(halves(), format), size)))
    assert image.width == min(size, 64) and near(image, (1, 1), RED)


def claiming(width, height):
    """A PNG whose header claims this size."""
    data = saved(Image.new("RGB", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_is_well_above_a_200_megapixel_photo():
    assert images.open_header(claiming(25_000, 20_000)).width == 25_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory cap")
def test_an_image_past_the_limit_is_refused_under_a_memory_cap():
    script = """
import resource, sys, psutil
from labelclean import images
cap = psutil.Process().memory_info().vms + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    images.decode(sys.stdin.buffer.read(), 224)
except images.BadImage as error:
    print(error.reason)
"""
    done = subprocess.run([sys.executable, "-c", script], input=claiming(25_000, 20_001), capture_output=True)
    assert (done.stdout, done.stderr) == (b"too_large\n", b"")
