"""Pictures shrink as a plain reference says, and to the same pixels by every route."""

import hashlib
import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from attnindex.geometry.frozen.pictures import reduce, shrink
from attnindex.images import Picture, decode, read
from tests.support.imaging import CAT, SMALL, distance, encoded, exif, pixels, swapped_profile


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("shape", [(8, 6), (7, 9, 3), (1, 5, 3), (6, 3, 4)])
def test_halving_is_the_rounded_mean_of_four(shape):
    values = noise(*shape)
    padded = np.pad(np.atleast_3d(values).astype(int), [(0, shape[0] % 2), (0, shape[1] % 2), (0, 0)], "edge")
    expected = (padded[::2, ::2] + padded[1::2, ::2] + padded[::2, 1::2] + padded[1::2, 1::2] + 2) // 4
    np.testing.assert_array_equal(np.atleast_3d(reduce(values, 2)), expected)


@pytest.mark.parametrize("size", [(320, 213), (226, 150), (450, 299), (451, 1)])
def test_bilinear_agrees_with_scipy(size):
    for values in CAT, CAT[..., 1]:
        zoom = (size[1] / 300, size[0] / 451, 1)[: values.ndim]
        expected = ndimage.zoom(values.astype(float), zoom, order=1, grid_mode=True, mode="nearest")
        assert distance(shrink(values, size), expected) < 0.3


def test_the_pixels_are_the_same_on_every_processor():
    values = (
        (np.arange(750 * 1001 * 3, dtype=np.int64) ** 2 // 7 % 251).astype(np.uint8).reshape(750, 1001, 3)
    )
    picture = decode(read(values), 320)
    digest = hashlib.sha256(picture.pixels.tobytes() + picture.grey().tobytes()).hexdigest()
    assert digest[:16] == "b65d8f186731705d"


@pytest.mark.parametrize("size", [(300, 200), (500, 375), (640, 480), (767, 1023), (1279, 853), (1601, 1201)])
def test_reducing_a_picture_equals_decoding_at_that_size(size):
    source = read(
        encoded(Image.fromarray(CAT).resize(size), "JPEG", exif=exif(7), icc_profile=swapped_profile())
    )
    for box in None, (11, 7, size[1] - 20, size[0] - 9):
        expected = decode(source, 320, box)
        for picture in decode(source, 640, box), decode(source, 1280, box).reduced(640):
            reduced = picture.reduced(320)
            assert reduced.size == expected.size
            assert reduced.pixels.flags.c_contiguous and reduced.pixels.flags.writeable
            np.testing.assert_array_equal(reduced.pixels, expected.pixels)


def test_reducing_a_large_jpeg_nearly_equals_decoding_at_that_size():
    source = read(encoded(Image.fromarray(CAT).resize((3003, 2001)), "JPEG"))
    assert distance(decode(source, 640).reduced(320).pixels, decode(source, 320).pixels) < 0.5


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF", "JPEG2000", "TIFF"])
def test_a_file_shrinks_as_its_array_does(format):
    content = encoded(SMALL, format)
    array = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    np.testing.assert_array_equal(pixels(content, 15, (3, 5, 100, 90)), pixels(array[5:, 3:100], 15))


def test_any_picture_can_be_reduced_and_made_grey():
    picture = Picture(CAT, (902, 600))
    assert picture.reduced(451) is picture and picture.reduced(100).size == (902, 600)
    np.testing.assert_array_equal(picture.reduced(100).pixels, pixels(CAT, 100))
    np.testing.assert_array_equal(picture.grey(), Image.fromarray(CAT).convert("L"))


@pytest.mark.slow
def test_a_jpeg_is_read_with_numpy_and_pillow_alone():
    script = (
        "import sys; from attnindex.images import decode, encode_preview, read\n"
        "encode_preview(decode(read(sys.stdin.buffer), 320))\n"
        "print({'cv2', 'tifffile', 'imagecodecs', 'rawpy', 'pillow_heif', 'pillow_jxl'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], input=encoded(CAT, "JPEG"), capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"set()", b"")
