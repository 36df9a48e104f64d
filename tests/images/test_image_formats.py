"""Files as users really have them: cut short, with heavy metadata, in HDR, or in a format of an extra."""

import io
import itertools
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pillow_jxl  # noqa: F401 (it teaches Pillow the format)
import pytest
import tifffile
from PIL import Image, ImageFile, PngImagePlugin

from attnindex.errors import ImageError
from attnindex.images import SUFFIXES, decode, displayed_size, read
from attnindex.ingest.folders import walk
from tests.support.imaging import (
    CAT,
    GREY,
    SMALL,
    distance,
    encoded,
    exif,
    linear,
    pixels,
    swapped_profile,
    xmp,
)

JPEG_OPTIONS = [
    {},
    {"quality": 95, "subsampling": 0},
    {"optimize": True},
    {"restart_marker_rows": 1},
    {"progressive": True},
    {"progressive": True, "quality": 95, "restart_marker_blocks": 7},
]
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])

pytestmark = pytest.mark.usefixtures("silence")


@pytest.fixture(params=[False, True], ids=["strict host", "lenient host"])
def any_host(request, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", request.param)
    yield
    assert ImageFile.LOAD_TRUNCATED_IMAGES is request.param


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.slow
def test_a_jpeg_may_lack_its_last_bytes_but_not_half(mode, options, any_host):
    content = encoded(Image.fromarray(CAT).convert(mode), "JPEG", **options)
    whole = pixels(content)
    for cut in content[:-1], content[:-2], content[:-2] + bytes(50_000):
        np.testing.assert_array_equal(pixels(cut), whole)
    for missing in 3, 30, 300:
        assert distance(pixels(content[:-missing]), whole) < 2
    half = content[: len(content) // 2]
    for cut in half, half.ljust(len(content), b"\0"), content[: len(content) // 5], content[:700]:
        with pytest.raises(ImageError, match=r"(?i)truncated"):
            pixels(cut)


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.slow
def test_a_clip_may_follow_a_jpeg_with_no_end_marker_between(options, any_host):
    content, gain_map = encoded(CAT, "JPEG", **options), encoded(GREY, "JPEG", progressive=True)
    for seed in range(3):
        clip = b"\0\0\0\x18ftypmp42" + np.random.default_rng(seed).bytes(200_000)
        for trailer in clip, gain_map + clip:
            np.testing.assert_array_equal(pixels(content[:-2] + trailer), pixels(content))
            with pytest.raises(ImageError, match="damaged"):
                pixels(content[: len(content) // 2] + trailer)


def test_an_end_marker_does_not_make_half_a_jpeg_whole():
    content = encoded(CAT, "JPEG")
    with pytest.raises(ImageError, match="truncated"):
        pixels(content[: len(content) // 2] + content[-2:])
    for options, side in itertools.product(JPEG_OPTIONS, (1, 8, 17, 300)):  # These are grey, and not blank.
        assert (pixels(encoded(Image.new("RGB", (side, side), "gray"), "JPEG", **options)) == 128).all()


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}], ids=str)
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_plain_lower_half_is_not_taken_for_a_missing_one(level, options):
    content = encoded(np.vstack([CAT, np.full_like(CAT, level)]), "JPEG", **options)
    for missing in 2, 30:
        assert distance(pixels(content[:-missing]), pixels(content)) < 8


@pytest.mark.parametrize("progressive", [False, True])
def test_a_large_jpeg_may_lack_its_last_bytes(progressive):
    content = encoded(np.tile(CAT, (7, 5, 1)), "JPEG", progressive=progressive)
    assert distance(pixels(content[:-1000]), pixels(content)) < 0.5
    with pytest.raises(ImageError, match="truncated"):
        pixels(content[: len(content) // 2])


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF", "JPEG2000", "TIFF"])
def test_half_of_any_file_is_an_error(format, any_host):
    content = encoded(SMALL, format)
    with pytest.raises(ImageError):
        pixels(content[: len(content) // 2])


def test_a_damaged_png_is_an_error(any_host):
    content = encoded(SMALL)
    with pytest.raises(ImageError, match="damaged"):
        pixels(content[:60] + b"\xff" * 99 + content[159:])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "AVIF", "JPEG2000", "TIFF"])
def test_the_hosts_pixel_limit_does_not_apply(format, monkeypatch):
    content = encoded(SMALL, format, disposal=2)
    expected = pixels(content, box=(3, 3, 80, 80))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    np.testing.assert_array_equal(pixels(content, box=(3, 3, 80, 80)), expected)
    assert Image.MAX_IMAGE_PIXELS == 10


def with_chunk(png, kind, content, at_end=False):
    chunk = struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
    place = len(png) - 12 if at_end else 33
    return png[:place] + chunk + png[place:]


@pytest.mark.parametrize("at_end", [False, True])
def test_png_metadata_of_any_size_is_read_or_passed_over(at_end, any_host):
    padding = b" " * 2 * PngImagePlugin.MAX_TEXT_CHUNK
    block = exif(6).tobytes() + padding
    raw_profile = f"\nexif\n{len(block)}\n{block.hex()}\n".encode()
    for kind, content, expected in [
        (b"zTXt", b"Comment\0\0" + zlib.compress(padding), SMALL),
        (b"zTXt", b"Raw profile type exif\0\0not compressed", SMALL),
        (b"acTL", bytes(8), SMALL),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(padding + xmp(6)), np.rot90(SMALL, -1)),
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(raw_profile), np.rot90(SMALL, -1)),
        (b"eXIf", block[6:], np.rot90(SMALL, -1)),
        (b"iCCP", b"name\0\0" + zlib.compress(swapped_profile() + padding), SMALL[..., ::-1]),
    ]:
        assert distance(pixels(with_chunk(encoded(SMALL), kind, content, at_end)), expected) < 0.5


def gamma_chunk(gamma):
    return b"gAMA", struct.pack(">I", round(gamma * 100_000))


def primaries_chunk(*points):
    return b"cHRM", struct.pack(">8I", *(round(number * 100_000) for number in points))


def with_chunks(png, chunks):
    for kind, content in chunks:
        png = with_chunk(png, kind, content)
    return png


def test_png_gamma_and_primaries_mean_what_a_profile_of_them_does():
    white, red, green, blue = (0.3457, 0.3585), (0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=(*white, 1), primaries=(*red, 1, *green, 1, *blue, 1), gamma=1.8
    )
    expected = pixels(encoded(SMALL, icc_profile=profile))
    wide = with_chunks(encoded(SMALL), [gamma_chunk(1 / 1.8), primaries_chunk(*white, *red, *green, *blue)])
    for form in wide, Image.open(io.BytesIO(wide)):
        assert distance(pixels(form), expected) < 0.5 < 10 < distance(SMALL, expected)
    for picture in SMALL, GREY:
        light = imagecodecs.png_encode(np.rint(linear(picture) * 65535).astype(np.uint16))
        assert distance(pixels(with_chunk(light, *gamma_chunk(1))), pixels(picture)) < 1.5


SWAPPED_PROFILE = b"iCCP", b"name\0\0" + zlib.compress(swapped_profile())


@pytest.mark.parametrize(
    ("chunks", "is_swapped"),
    [
        ([gamma_chunk(0.45455), primaries_chunk(0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)], False),
        ([gamma_chunk(0), primaries_chunk(*[0] * 8)], False),
        ([(b"gAMA", b""), (b"cHRM", b"short")], False),
        ([gamma_chunk(1), (b"sRGB", b"\0")], False),
        ([gamma_chunk(1), SWAPPED_PROFILE], True),
        ([gamma_chunk(1), SWAPPED_PROFILE, (b"cICP", bytes([1, 13, 0, 1]))], False),
        ([SWAPPED_PROFILE, (b"cICP", bytes([2, 2, 0, 1]))], True),
    ],
    ids=["usual", "absurd", "damaged", "sRGB first", "iCCP first", "cICP first", "cICP unspecified"],
)
def test_the_png_chunk_of_highest_rank_gives_the_colours(chunks, is_swapped):
    expected = pixels(encoded(SMALL, icc_profile=swapped_profile())) if is_swapped else SMALL
    np.testing.assert_array_equal(pixels(with_chunks(encoded(SMALL), chunks)), expected)


def box(content):
    return struct.pack(">I", 4 + len(content)) + content


def test_the_profile_of_a_jpeg_2000_applies():
    plain = encoded(SMALL, "JPEG2000")
    start = plain.index(b"jp2h")
    header = plain[start : start - 4 + int.from_bytes(plain[start - 4 : start])]
    profiled = header.replace(box(b"colr\1\0\0\0\0\0\x10"), box(b"colr\2\0\0" + swapped_profile()))
    np.testing.assert_array_equal(pixels(plain), SMALL)
    assert distance(pixels(plain.replace(box(header), box(profiled))), SMALL[..., ::-1]) < 0.5


@pytest.mark.parametrize("white", [100, 255, 1023, 4095, 65535])
@pytest.mark.parametrize("brightness", [1, 0.003])
def test_pnm_is_scaled_by_its_stated_maximum(white, brightness):
    for picture, magic in (GREY, 5), (SMALL, 6), (GREY, 2):
        samples = np.rint(picture * (brightness * white / 255)).astype(">u2" if white > 255 else "u1")
        body = " ".join(map(str, samples.ravel())).encode() if magic == 2 else samples.tobytes()
        content = f"P{magic}\n101 90\n{white}\n".encode() + body
        for form in content, Image.open(io.BytesIO(content)):
            assert distance(pixels(form), pixels(picture * (brightness / 255))) < 1


def hdr(transfer):
    """The small picture in BT.2020 with the PQ (16) or HLG (18) curve, in 0..1, with white at 203 nits."""
    nits = linear(SMALL) @ TO_BT2020.T * 203
    if transfer == 16:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    luminance = np.maximum(nits @ [0.2627, 0.6780, 0.0593] / 1000, 1e-9)[..., None]
    scene = nits / 1000 * luminance ** (1 / 1.2 - 1)
    return np.where(
        scene <= 1 / 12,
        np.sqrt(3 * scene),
        0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073,
    )


def heic(mode, samples, **options):
    buffer = io.BytesIO()
    file = pillow_heif.from_bytes(mode, samples.shape[1::-1], samples.tobytes())
    file.save(buffer, quality=-1, chroma=444, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_looks_like_the_ordinary_picture(transfer):
    samples = np.rint(hdr(transfer) * 65535).astype(np.uint16)
    points = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    for content in (
        heic("RGB;16", samples, save_nclx_profile=True, full_range_flag=1, **points),
        imagecodecs.avif_encode(
            samples >> 6, 100, bitspersample=10, speed=10, primaries=9, transfer=transfer
        ),
        with_chunk(imagecodecs.png_encode(samples), b"cICP", bytes([9, transfer, 0, 1])),
    ):
        assert distance(pixels(content), SMALL) < 2.5


HDR_CODE_POINTS = box(b"colrnclx\0\x09\0\x10\0\6\x80")


def heic_with_profile_and_code_points(samples, **options):
    """pillow-heif writes one or the other, so the code points take the room of a box that nothing needs."""
    profile, spare, needless = swapped_profile(), bytes(3), box(b"pixi\0\0\0\0\3\x08\x08\x08")
    content = heic("RGB", samples, icc_profile=profile + spare, **options)
    content = content.replace(box(b"colrprof" + profile + spare), box(b"colrprof" + profile))
    return content.replace(needless, HDR_CODE_POINTS)


def test_an_hdr_heic_may_have_a_profile_too():
    content = heic_with_profile_and_code_points(np.rint(hdr(16) * 255).astype(np.uint8))
    assert distance(pixels(content), SMALL) < 3


def test_the_code_points_of_a_clip_or_a_gain_map_are_not_the_pictures():
    with_clip = heic("RGB", SMALL, icc_profile=swapped_profile()) + box(b"mpvd" + HDR_CODE_POINTS)
    # In a phone's file, a second item of the type tmap stands for the picture in HDR.
    with_map = heic_with_profile_and_code_points(SMALL, exif=exif(1).tobytes()).replace(b"Exif", b"tmap", 1)
    for content in with_clip, with_map:
        assert distance(pixels(content), SMALL[..., ::-1]) < 1.5


def test_hdr_highlights_keep_their_order():
    ramp = np.arange(140, 180, 8, np.uint8)[None]  # In PQ, from below white to three times white.
    levels = pixels(with_chunk(encoded(ramp), b"cICP", bytes([9, 16, 0, 1])))[0, :, 0]
    assert (np.diff(levels.astype(int)) > 0).all()


def test_heic_of_any_depth_and_orientation():
    deep = SMALL.astype(np.uint16) * 257
    opaque = np.dstack([deep, np.full(GREY.shape, 65535, np.uint16)])
    for mode, samples in ("RGB", SMALL), ("RGB;16", deep), ("RGBA;16", opaque):
        assert distance(pixels(heic(mode, samples)), SMALL) < 1.5
    assert distance(pixels(heic("I;16", GREY.astype(np.uint16) * 257)), pixels(GREY)) < 1.5
    assert distance(pixels(heic("RGB", SMALL, exif=exif(6).tobytes(), xmp=xmp(6))), np.rot90(SMALL, -1)) < 1.5
    assert distance(pixels(heic("RGB", SMALL, icc_profile=swapped_profile())), SMALL[..., ::-1]) < 1.5


def test_jpeg_xl():
    alpha = np.dstack([SMALL, np.where(GREY > 99, 255, 0).astype(np.uint8)])
    for samples in SMALL, GREY, alpha, CAT[:64, :128], CAT[:240, :320]:
        for container in False, True:
            content = imagecodecs.jpegxl_encode(
                samples.copy(), lossless=True, effort=1, usecontainer=container
            )
            np.testing.assert_array_equal(pixels(content), pixels(samples))
    for picture in SMALL, GREY:  # The encoder marks deep samples as linear light.
        for samples in (
            linear(picture).astype("f4"),
            linear(picture).astype("f2"),
            (linear(picture) * 65535).astype("u2"),
        ):
            assert (
                distance(pixels(imagecodecs.jpegxl_encode(samples, lossless=True, effort=1)), pixels(picture))
                < 2
            )
    jpeg = encoded(SMALL, "JPEG", exif=exif(6), icc_profile=swapped_profile())
    np.testing.assert_array_equal(
        pixels(imagecodecs.jpegxl_encode_jpeg(jpeg, usecontainer=True)), pixels(jpeg)
    )
    with pytest.raises(ImageError, match="truncated or damaged"):
        pixels(content[: len(content) // 2])


def test_jpeg_xl_is_turned_alike_as_bytes_and_as_a_pil_image():
    jpeg = encoded(SMALL, "JPEG", exif=exif(6))
    for content, expected in [
        (encoded(SMALL, "JXL", lossless=True, exif=exif(6).tobytes()), SMALL),  # Its own header decides.
        (imagecodecs.jpegxl_encode_jpeg(jpeg, usecontainer=True), pixels(jpeg)),
    ]:
        for form in content, Image.open(io.BytesIO(content)):
            np.testing.assert_array_equal(pixels(form), expected)


def test_a_huge_jpeg_xl_is_refused_from_its_header():
    size_header = (2 << 1) | (19_999 << 3) | (4 << 21)  # A height in 18 bits, and a ratio of 3:2.
    with pytest.raises(ImageError, match="30000 x 20000 pixels is past the limit"):
        pixels(b"\xff\x0a" + size_header.to_bytes(20, "little"))


def dng(picture, orientation=1):
    """A RAW file as cameras write it: a black thumbnail, and below it the mosaic of an sRGB sensor."""
    light = linear(np.arange(256))[picture]
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    from_xyz = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
    camera = [
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Test camera"),
        (50721, "2i", 9, [n for value in from_xyz for n in (value, 10_000)]),
        (50728, "2I", 3, [1] * 6),
    ]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 65535)]
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        file.write(np.zeros((30, 40, 3), np.uint8), subfiletype=1, subifds=1, extratags=camera, metadata=None)
        file.write((mosaic * 65535).astype(np.uint16), photometric="cfa", extratags=sensor, metadata=None)
    return buffer.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_raw_is_developed_and_turned(orientation):
    picture = np.array(Image.fromarray(SMALL).resize((300, 200)))
    picture[:20, :60] = 255  # LibRaw sets the exposure by the brightest hundredth.
    content, expected = dng(picture, orientation), pixels(encoded(picture, exif=exif(orientation)))
    assert displayed_size(read(content)) == expected.shape[1::-1]
    assert distance(pixels(content), expected) < 3


def test_a_large_raw_is_developed_at_half_size():
    picture = np.array(Image.fromarray(SMALL).resize((2501, 1801)))
    picture[:200, :600] = 255
    developed = decode(read(dng(picture)), 320)
    assert developed.size == (2501, 1801) and distance(developed.pixels, pixels(picture)) < 3


def test_a_raw_file_with_no_header_is_known_by_its_suffix(tmp_path):
    samples = np.full((912, 1232, 2), 128, np.uint8)  # A Kodak C330's interleaved luma and chroma.
    samples[..., 0] = Image.fromarray(GREY).resize((1232, 912))
    (tmp_path / "shot.RAW").write_bytes(samples.tobytes())
    (path,) = walk(tmp_path)
    developed = np.asarray(Image.fromarray(pixels(path)).convert("L").resize(GREY.shape[::-1]))
    assert np.corrcoef(developed.ravel(), GREY.ravel())[0, 1] > 0.9


def test_a_raw_file_is_never_taken_for_its_thumbnail(tmp_path):
    content = dng(CAT)
    (tmp_path / "unknown.NEF").write_bytes(encoded(SMALL, "TIFF"))
    for form in content[: len(content) // 2], content[:-9], tmp_path / "unknown.NEF":
        with pytest.raises(ImageError, match="RAW"):
            pixels(form)


@pytest.mark.parametrize(
    ("module", "extra", "suffix", "content"),
    [
        ("pillow_heif", "heic", ".heic", b"\0\0\0\x18ftypheic"),
        ("pillow_jxl", "jxl", ".jxl", b"\xff\x0a"),
        ("rawpy", "raw", ".dng", dng(SMALL)),
        ("rawpy", "raw", ".cr2", b"II*\0\x10\0\0\0CR\x02\0"),
        ("rawpy", "raw", ".cr3", b"\0\0\0\x18ftypcrx "),
        ("rawpy", "raw", ".raf", b"FUJIFILMCCD-RAW "),
        ("rawpy", "raw", ".orf", b"IIRO"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_without_its_extra_a_format_names_it(module, extra, suffix, content, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert suffix in SUFFIXES
    with pytest.raises(ImageError, match=rf"pip install 'attnindex\[{extra}\]'"):
        pixels(content + bytes(100))
