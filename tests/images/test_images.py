"""Every form and format of a picture decodes to the same upright sRGB pixels."""

import io
import os
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageOps, PngImagePlugin

from attnindex.errors import ImageError
from attnindex.images import (
    MAX_FILE_BYTES,
    MAX_PREVIEW_BYTES,
    Picture,
    check_box,
    decode,
    decode_preview,
    displayed_size,
    encode_preview,
    read,
)
from attnindex.images.preview import TWO_PAGE_BYTES
from tests.support.imaging import CAT, SMALL, distance, encoded, exif, pixels, swapped_profile, xmp

pytestmark = pytest.mark.filterwarnings("error")


def test_every_input_form_gives_identical_pixels(tmp_path):
    content = encoded(CAT, "JPEG")
    path = tmp_path / "chat é.JPG"
    path.write_bytes(content)
    array = np.asarray(Image.open(io.BytesIO(content)))
    files = [path, str(path), content, bytearray(content), io.BytesIO(content)]
    decoded = [Image.open(io.BytesIO(content)), array, array / 255, array.astype(">u2") * 257]
    decoded += [np.asfortranarray(array), np.dstack([array, np.full(array.shape[:2], 255, np.uint8)])]
    for form in files + decoded:
        picture = decode(pickle.loads(pickle.dumps(read(form))), 320)
        assert picture.size == (451, 300)
        assert picture.pixels.shape == (213, 320, 3) and picture.pixels.flags.c_contiguous
        np.testing.assert_array_equal(picture.pixels, pixels(path))
    assert len({read(form).digest for form in files}) == len({read(form).digest for form in decoded}) == 1
    assert read(path).path == str(path) and read(content).path is None


@pytest.mark.parametrize("box", [None, (301, 203, 2100, 1500), (5, 5, 6, 1900)])
def test_large_jpeg_agrees_with_its_array(box):
    content = encoded(Image.fromarray(CAT).resize((3003, 2001)), "JPEG", quality=92)
    array = np.asarray(Image.open(io.BytesIO(content)))
    assert distance(pixels(content, box=box), pixels(array, box=box)) < 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_and_boxes_are_as_displayed(format, orientation):
    content = encoded(CAT[100:160, 100:200], format, exif=exif(orientation))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert displayed_size(read(content)) == ((100, 60) if orientation < 5 else (60, 100))
    for form in content, Image.open(io.BytesIO(content)):
        np.testing.assert_array_equal(pixels(form), upright)
        np.testing.assert_array_equal(pixels(form, box=(5, 10, 30, 55)), upright[10:55, 5:30])
        assert distance(pixels(form, 37), pixels(upright, 37)) < 0.1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    "form",
    ['<a tiff:Orientation="{}"/>', "<a tiff:Orientation = '{}'/>", "<tiff:Orientation>{}</tiff:Orientation>"],
)
def test_orientation_in_xmp_counts_unless_exif_has_one(format, form):
    def saved(packet, tag=None):
        chunks = PngImagePlugin.PngInfo()
        chunks.add_itxt("XML:com.adobe.xmp", packet, zip=True)
        if format == "TIFF":
            return encoded(SMALL, format, tiffinfo={700: packet} | ({274: tag} if tag else {}))
        return encoded(SMALL, format, xmp=packet, pnginfo=chunks, exif=exif(tag) if tag else b"")

    for orientation in 3, 6, 7:
        content, expected = (
            saved(xmp(orientation, form)),
            pixels(encoded(SMALL, format, exif=exif(orientation))),
        )
        np.testing.assert_array_equal(pixels(content), expected)
        if format != "TIFF":  # Pillow turns those itself.
            np.testing.assert_array_equal(pixels(Image.open(io.BytesIO(content))), expected)
    np.testing.assert_array_equal(pixels(saved(xmp(6, form), tag=1)), pixels(encoded(SMALL, format)))


def test_damaged_exif_is_ignored_silently():
    content = encoded(CAT, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xffabc")
    np.testing.assert_array_equal(pixels(content), pixels(encoded(CAT, "JPEG")))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM", "JPEG2000"])
def test_sixteen_bits_are_scaled_not_clipped(format):
    grey = CAT[:90, :90, 1]
    np.testing.assert_array_equal(pixels(encoded(grey.astype(np.uint16) * 257, format)), pixels(grey))


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("P", "GIF"),
        ("P", "BMP"),
        ("1", "PNG"),
        ("F", "TIFF"),
        ("I", "TIFF"),
    ],
)
def test_other_modes(mode, format):
    image = Image.fromarray(CAT).convert(mode)
    assert distance(pixels(encoded(image, format)), pixels(np.asarray(image.convert("RGB")))) < 3


def test_colours_under_transparency_stay_hidden():
    rgba = np.array([[[255, 0, 0, 0], [0, 0, 0, 128], [0, 0, 255, 255]]], np.uint8)
    for form in rgba, encoded(rgba), Image.fromarray(rgba):
        assert pixels(form).tolist() == [[[255, 255, 255], [127, 127, 127], [0, 0, 255]]]
    assert pixels(encoded(Image.new("P", (1, 1)), "GIF", transparency=0)).tolist() == [[[255, 255, 255]]]


def artwork(colour, shape):
    image = Image.new("RGBA", (400, 300))
    draw = ImageDraw.Draw(image)
    if shape == "ring":
        draw.ellipse((50, 50, 250, 250), outline=colour, width=2)
    elif shape == "stencil":
        draw.rectangle((0, 0, 400, 300), colour)
        draw.ellipse((50, 50, 150, 150), (0, 0, 0, 0))
    else:
        draw.text((20, 90), "Logo", colour, font_size=120)
    return image


@pytest.mark.parametrize("colour", ["white", "#f0f0f0", "ivory"])
@pytest.mark.parametrize("shape", ["ring", "stencil", "text"])
def test_white_artwork_on_transparency_shows_on_black(colour, shape):
    image = artwork(colour, shape)
    fringed = Image.merge("RGBA", [band.reduce(2) for band in image.split()])  # Its edges are grey.
    for variant in image, fringed, image.convert("LA"), image.quantize():
        expected = Image.alpha_composite(Image.new("RGBA", variant.size, "black"), variant.convert("RGBA"))
        for form in variant, encoded(variant), np.asarray(variant.convert("RGBA")):
            assert distance(pixels(form, 400), np.asarray(expected)[..., :3]) < 0.01
    # A box has the background of the whole picture, even if there is nothing in it.
    assert not pixels(artwork(colour, "text"), box=(0, 0, 20, 20)).any()


def test_other_transparent_pictures_show_on_white():
    outlined = artwork("white", "text")
    ImageDraw.Draw(outlined).text(
        (20, 90), "Logo", "white", font_size=120, stroke_width=2, stroke_fill="black"
    )
    page = Image.new("RGBA", (400, 300), "white")
    ImageDraw.Draw(page).text((20, 90), "A screenshot with a round corner", "black", font_size=14)
    page.paste((0, 0, 0, 0), (0, 0, 8, 8))
    faint = artwork((0, 0, 0, 20), "text")
    for image in (
        outlined,
        page,
        faint,
        artwork("yellow", "text"),
        artwork("silver", "ring"),
        Image.new("RGBA", (9, 9)),
    ):
        expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        np.testing.assert_array_equal(pixels(image, 400), np.asarray(expected)[..., :3])


def test_cmyk_without_a_profile_is_taken_for_print_if_its_inks_say_so():
    # Paper, cyan, magenta, yellow, black and a grey of four inks, with their colours under SWOP.
    inks = np.array([[*255 * np.eye(5, 4, -1), (133, 110, 110, 20)]], np.uint8)
    printed = [[(255, 255, 255), (0, 174, 239), (236, 0, 140), (255, 242, 0), (35, 31, 32), (128, 128, 128)]]
    image = Image.frombytes("CMYK", (6, 1), inks.tobytes())
    for form in image, encoded(image, "TIFF"):
        assert (
            distance(pixels(form), np.array(printed))
            < 9
            < distance(np.asarray(image.convert("RGB")), np.array(printed))
        )
    black = 255 - CAT.max(axis=2, keepdims=True)
    subtracted = np.dstack([(255 - CAT - black) * 255.0 / (255 - black), black]).round().astype(np.uint8)
    image = Image.frombytes("CMYK", (451, 300), subtracted.tobytes())
    assert distance(pixels(encoded(image, "JPEG", quality=90)), pixels(CAT)) < 2


def test_colour_profiles_apply_unless_unusable():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = swapped_profile()
    assert distance(pixels(encoded(CAT[..., ::-1], icc_profile=swapped)), pixels(CAT)) < 0.5
    for profile in srgb, b"not a profile":
        np.testing.assert_array_equal(pixels(encoded(CAT, icc_profile=profile)), pixels(CAT))
    np.testing.assert_array_equal(pixels(encoded(CAT[..., 0], icc_profile=swapped)), pixels(CAT[..., 0]))


def test_an_animation_is_its_first_frame():
    first, second = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")
    assert pixels(encoded(first, "GIF", save_all=True, append_images=[second]))[0, 0].tolist() == [255, 0, 0]


def test_the_callers_objects_are_left_alone():
    array = CAT[:50, :50].copy()
    source = read(array)
    array[:] = 0
    decode(source, 320).pixels[:] = 0
    np.testing.assert_array_equal(decode(source, 320).pixels, CAT[:50, :50])
    file = io.BytesIO(encoded(CAT, "JPEG", exif=exif(6)))
    image = Image.open(file)
    position = file.tell()
    pixels(file)
    assert file.tell() == position
    pixels(image)
    assert image.size == (451, 300) and image.getexif()[274] == 6 and image.getpixel((0, 0))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 1, 3), (2, 2, 1), (3, 3, 2)])
def test_tiny_and_thin_images(shape):
    assert pixels(np.zeros(shape, np.uint8)).shape == (min(shape[0], 320), min(shape[1], 320), 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
        (encoded(CAT, "JPEG")[:5000], "truncated"),
        (encoded(CAT)[:5000], "truncated"),
    ],
    ids=["empty", "text", "eps", "cut jpeg", "cut png"],
)
def test_bad_files_name_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"bad\.jpg: .*{cause}"):
        pixels(tmp_path / "bad.jpg")


def test_what_is_not_a_file_is_refused(tmp_path):
    paths = [tmp_path, tmp_path / "missing.jpg", "a\0b"]
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.jpg")
        paths.append(tmp_path / "pipe.jpg")
    for path in paths:
        with pytest.raises(ImageError):
            read(path)
    for wrong in None, 3, [[1, 2]], io.StringIO("text"):
        with pytest.raises(TypeError):
            read(wrong)


@pytest.mark.parametrize(
    "array",
    [
        np.zeros(5),
        np.zeros((0, 4)),
        np.zeros((3, 9, 9)),
        np.ones((4, 4), int),
        np.full((4, 4), np.nan),
        CAT * 1.0,
    ],
)
def test_arrays_that_are_not_images(array):
    with pytest.raises(ImageError):
        read(array)


def test_limits_refuse_before_decoding(tmp_path):
    content = bytearray(encoded(CAT))
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ImageError, match="limit of 120 megapixels"):
        pixels(content)
    with (tmp_path / "long.jpg").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ImageError, match="limit of 512 MiB"):
        read(tmp_path / "long.jpg")


@pytest.mark.slow
def test_a_200_megapixel_jpeg_is_read_with_pillows_settings_untouched():
    script = (
        "import sys; from PIL import Image; limit = Image.MAX_IMAGE_PIXELS\n"
        "from attnindex.images import decode, read\n"
        "picture = decode(read(sys.stdin.buffer), 320)\n"
        "print(picture.size, picture.pixels.mean(), limit == Image.MAX_IMAGE_PIXELS)"
    )
    content = encoded(Image.new("L", (16320, 12240), 90), "JPEG")
    done = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True, check=True)
    assert (done.stdout.strip(), done.stderr) == (b"(16320, 12240) 90.0 True", b"")


def test_boxes_are_clipped_to_whole_pixels():
    assert check_box(np.array([-5, 1.5, 20.2, 99]), (50, 40)) == (0, 1, 21, 40)
    for box in (1, 1, 1, 5), (9, 9, 2, 2), (50, 0, 60, 9), (0, 0, np.inf, 5), (0, 0, 5):
        with pytest.raises(ValueError, match="box"):
            check_box(box, (50, 40))
    with pytest.raises(TypeError):
        check_box("1,2,3,4", (50, 40))


@pytest.mark.parametrize(
    "box", [(0.1, 0.1, 0.9, 0.9), (0, 0, 1, 1), (-0.01, 0.2, 1.03, 1.0), (0.6, 0.6, 0.2, 0.2)]
)
def test_a_box_in_fractions_is_refused(box):
    with pytest.raises(ValueError, match=r"fractions.*width \(451\).*height \(300\)"):
        pixels(CAT, box=np.array(box))


def test_tiny_boxes_in_pixels_are_not_taken_for_fractions():
    assert check_box((0, 0, 1, 1), (1, 1)) == (0, 0, 1, 1)
    assert check_box((0, 0, 1, 30), (50, 40)) == (0, 0, 1, 30)
    assert check_box((7.2, 7.2, 7.9, 7.9), (50, 40)) == (7, 7, 8, 8)


def test_previews_are_bounded_and_faithful():
    noise = np.random.default_rng(0).integers(0, 2, (320, 320, 3), np.uint8) * 255
    assert len(encode_preview(Picture(noise, (320, 320)))) <= MAX_PREVIEW_BYTES
    sizes = [len(encode_preview(Picture(noise[:rows], (320, rows)))) for rows in range(20, 60, 2)]
    assert max(sizes) > TWO_PAGE_BYTES and not any(1 < size / TWO_PAGE_BYTES < 1.1 for size in sizes)
    preview = decode_preview(encode_preview(decode(read(CAT), 1000)), (451, 300))
    assert preview.size == (451, 300) and distance(preview.pixels, pixels(CAT)) < 4
