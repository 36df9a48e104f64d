"""A TIFF of any layout gives the clean picture, or an error with the true cause, and prints nothing."""

import io
import itertools
import logging
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from attnindex.errors import ImageError
from tests.support.imaging import GREY, SMALL, distance, encoded, exif, pixels, swapped_profile

ALPHA = np.tile(np.linspace(0, 255, 101).astype(np.uint8), (90, 1))
RGBA, LA = np.dstack([SMALL, ALPHA]), np.dstack([GREY, ALPHA])
CMYK = np.dstack([255 - SMALL, np.zeros_like(GREY)])
BILEVEL = GREY > 120
PALETTE = Image.fromarray(SMALL).quantize(16)

pytestmark = pytest.mark.usefixtures("silence")


def tiff(samples, photometric=None, **options):
    photometric = photometric or ("rgb" if samples.ndim == 3 and samples.shape[2] > 2 else "minisblack")
    if options.get("planarconfig") == "separate":
        samples = np.moveaxis(samples, 2, 0)
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, photometric=photometric, metadata=None, **options)
    return buffer.getvalue()


def pages(*layouts):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        for samples, options in layouts:
            file.write(samples, metadata=None, **options)
    return buffer.getvalue()


def scaled(picture, dtype, white, black=0):
    values = picture / 255 * (white - black) + black
    return (values if np.dtype(dtype).kind == "f" else values.round()).astype(dtype)


def with_outliers(samples, *values):
    samples = samples.copy()
    samples.flat[500 : 500 + len(values)] = values
    return samples


def colormap(factor):
    entries = np.zeros((3, 256), np.uint16)
    entries[:, :16] = np.reshape(PALETTE.getpalette()[:48], (16, 3)).T * factor
    return entries


def by_hand(strip, tags):
    """A TIFF of the small picture's size, in a layout that no library here writes."""
    tags |= {256: 101, 257: 90, 258: 8, 273: 8, 277: 3, 278: 90, 279: len(strip)}
    table = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in sorted(tags.items()))
    return (
        b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + struct.pack("<H", len(tags)) + table + bytes(4)
    )


def subsampled(compress):
    """YCbCr: for each block of 2 x 2, four lumas and then its two chromas."""
    padded = np.pad(np.asarray(Image.fromarray(SMALL).convert("YCbCr")), [(0, 0), (0, 1), (0, 0)], "edge")
    blocks = padded.reshape(45, 2, 51, 2, 3).transpose(0, 2, 1, 3, 4).reshape(45, 51, 4, 3)
    samples = np.dstack([blocks[..., 0], blocks[..., 1:].mean(axis=2).round().astype(np.uint8)])
    return by_hand(
        zlib.compress(samples.tobytes()) if compress else samples.tobytes(),
        {259: 8 if compress else 1, 262: 6},
    )


def planar_jpeg():
    """RGB as libtiff writes it in planes: three grey JPEGs with no JFIF segment."""
    planes = [encoded(SMALL[..., channel].copy(), "JPEG", quality=95) for channel in range(3)]
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        (plane[:2] + plane[20:] for plane in planes),
        shape=(3, 90, 101),
        dtype="u1",
        photometric="rgb",
        planarconfig="separate",
        compression="jpeg",
        rowsperstrip=90,
    )
    return buffer.getvalue()


def ordinary():
    """What everyday programs write, as name: (file, the clean picture, the distance allowed)."""
    cases = {}
    for compression in "raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg":
        for mode in ("RGB", "L", "CMYK", "YCbCr") + (
            ("RGBA", "LA", "P", "1") if compression != "jpeg" else ()
        ):
            image = Image.fromarray(RGBA if "A" in mode else SMALL).convert(mode)
            content = encoded(
                image, "TIFF", compression=compression, **({"quality": 95} if compression == "jpeg" else {})
            )
            cases[f"{mode} {compression}"] = content, image, 3 if compression == "jpeg" else 0.1
    for compression in "group3", "group4", "tiff_ccitt":
        cases[compression] = encoded(BILEVEL, "TIFF", compression=compression), BILEVEL, 0.1
        content = encoded(BILEVEL, "TIFF", compression=compression, tiffinfo={262: 0, 266: 2})
        cases[f"{compression} as a fax"] = content, BILEVEL, 0.1
    lzw = {"compression": "lzw", "predictor": True}
    turned = encoded(SMALL, "TIFF", compression="tiff_lzw", exif=exif(6), icc_profile=swapped_profile())
    jpeg = encoded(SMALL, "JPEG", quality=95)
    return cases | {
        "planar JPEG": (planar_jpeg(), SMALL, 3),
        "old-style JPEG": (by_hand(jpeg, {259: 6, 262: 6, 513: 8, 514: len(jpeg)}), SMALL, 5),
        "subsampled": (subsampled(compress=True), SMALL, 5),
        "16 bits": (tiff(scaled(SMALL, "u2", 65535), **lzw), SMALL, 0.1),
        "16 bits, big-endian": (tiff(scaled(GREY, "u2", 65280), byteorder=">", **lzw), GREY, 0.1),
        "planar": (tiff(SMALL, planarconfig="separate", **lzw), SMALL, 0.1),
        "tiled BigTIFF": (tiff(SMALL, tile=(32, 48), bigtiff=True, **lzw), SMALL, 0.1),
        "white is zero": (tiff(255 - GREY, "miniswhite", **lzw), GREY, 0.1),
        "subsampled JPEG": (tiff(SMALL, compression="jpeg", compressionargs={"level": 95}), SMALL, 5),
        "turned, with a profile": (turned, np.rot90(SMALL, -1)[..., ::-1], 0.5),
        "thumbnail first": (pages((SMALL[::4, ::4], {"subfiletype": 1}), (SMALL, lzw)), SMALL, 0.1),
    }


def unusual():
    cases = {}
    ranges = {
        "f2": [(0, 1)],
        "f4": [(0, 1), (-1, 1), (0, 255), (0, 4095), (0, 65535)],
        "f8": [(0, 1)],
        "i1": [(0, 127), (-128, 127)],
        "i2": [(0, 255), (0, 32767), (-32768, 32767)],
        "i4": [(0, 65535), (0, 2**31 - 1)],
        "u4": [(0, 2**32 - 1)],
    }
    for dtype in ranges:
        for (black, white), picture in itertools.product(ranges[dtype], (GREY, SMALL)):
            cases[f"{dtype} {black}..{white} {picture.shape}"] = (
                tiff(scaled(picture, dtype, white, black)),
                picture,
                1,
            )
    for dtype, black, white in ("f4", 0, 0.001), ("f4", -40, 30), ("i2", -1000, 3000):
        cases[f"stretched {dtype} {black}..{white}"] = tiff(scaled(ALPHA, dtype, white, black)), ALPHA, 3
    for bits in 2, 4, 10, 12, 14:
        samples = scaled(GREY, "u2" if bits > 8 else "u1", 2**bits - 1)
        cases[f"{bits} bits"] = tiff(samples, bitspersample=bits), samples / (2**bits - 1), 0.6
    for dtype, white in ("u1", 255), ("u2", 65535), ("f4", 1):
        for planes in "contig", "separate":
            for name, samples, options, picture in [
                ("rgb", SMALL, {}, SMALL),
                ("rgba", RGBA, {"extrasamples": [2]}, RGBA),
                ("grey and alpha", LA, {"extrasamples": [2]}, LA),
                (
                    "premultiplied",
                    np.dstack([SMALL * (ALPHA[..., None] / 255), ALPHA]),
                    {"extrasamples": [1]},
                    RGBA,
                ),
                ("spare channel", RGBA, {"extrasamples": [0]}, SMALL),
                ("spare, then alpha", np.dstack([SMALL, GREY, ALPHA]), {"extrasamples": [0, 2]}, RGBA),
                ("cmyk", CMYK, {"photometric": "separated"}, SMALL),
                (
                    "cmyk and alpha",
                    np.dstack([CMYK, ALPHA]),
                    {"photometric": "separated", "extrasamples": [2]},
                    RGBA,
                ),
                (
                    "white is zero",
                    np.dstack([255 - GREY, ALPHA]),
                    {"photometric": "miniswhite", "extrasamples": [2]},
                    LA,
                ),
            ]:
                content = tiff(
                    scaled(samples, dtype, white), planarconfig=planes, compression="lzw", **options
                )
                cases[f"{name} {dtype} {planes}"] = content, picture, 0.6
    for compression in "zstd", "lzma", "webp", "png", "jpeg2000", "jpegxl", "lerc":
        cases[compression] = tiff(SMALL, compression=compression), SMALL, 3
    unit, indices = scaled(GREY, "f4", 1), np.asarray(PALETTE)
    sunlit = np.where(ALPHA > 200, 40, unit)
    lab, ycbcr = Image.fromarray(SMALL).convert("LAB"), np.asarray(Image.fromarray(SMALL).convert("YCbCr"))
    lab = np.frombuffer(lab.tobytes(), np.uint8).reshape(SMALL.shape)
    thumbnail = SMALL[::4, ::4], {"subfiletype": 1}
    return cases | {
        "float predictor": (tiff(unit, compression="zlib", predictor=True), GREY, 0.1),
        "float outliers": (tiff(with_outliers(unit, 1.5, 900, -3e38, np.nan, np.inf)), GREY, 0.2),
        "float sky": (tiff(sunlit), sunlit.clip(0, 1), 0.1),
        "float dark": (tiff(unit / 8), unit / 8, 0.1),
        "float black": (tiff(unit * 0), unit * 0, 0.1),
        "float on black": (tiff(np.where(ALPHA > 200, unit * 255, 0)), np.where(ALPHA > 200, GREY, 0), 0.1),
        "12 bits in 16": (tiff(scaled(GREY, "u2", 4095), extratags=[(281, "H", 1, 4095)]), GREY, 0.6),
        "12-bit rgb": (tiff(scaled(SMALL, "u2", 4095), bitspersample=12), SMALL, 0.6),
        "dark 16 bits": (tiff(GREY.astype("u2")), GREY * 0, 0.1),
        "bilevel, white is zero": (tiff(~BILEVEL, "miniswhite"), BILEVEL, 0.1),
        "palette": (tiff(indices, "palette", colormap=colormap(257)), PALETTE, 0.1),
        "8-bit palette": (tiff(indices, "palette", colormap=colormap(1)), PALETTE, 0.1),
        "lab": (tiff(lab, "cielab"), SMALL, 2),
        "16-bit lab": (tiff(lab.astype("u2") << 8, "cielab"), SMALL, 2),
        "planar ycbcr": (tiff(ycbcr, "ycbcr", planarconfig="separate", subsampling=(1, 1)), SMALL, 2),
        "picture below its thumbnail": (
            pages((thumbnail[0], {"subfiletype": 1, "subifds": 1}), (SMALL, {})),
            SMALL,
            0.1,
        ),
        "two thumbnails": (pages(thumbnail, thumbnail, (SMALL, {})), SMALL, 0.1),
        "lone page marked as a thumbnail": (pages((SMALL, {"subfiletype": 1})), SMALL, 0.1),
        "several pages": (pages((GREY[:50], {}), (SMALL, {})), GREY[:50], 0.1),
        "odd tag": (tiff(SMALL, extratags=[(274, "H", 1, 0), (34675, "H", 1, 5)]), SMALL, 0.1),
    }


ORDINARY, UNUSUAL = ordinary(), unusual()
CASES = ORDINARY | UNUSUAL


@pytest.mark.parametrize("name", CASES)
def test_every_layout_gives_the_clean_picture(name):
    content, picture, allowed = CASES[name]
    assert distance(pixels(content), pixels(picture)) < allowed


@pytest.mark.slow
def test_without_imagecodecs_ordinary_files_are_read_and_no_other_is_misread():
    script = """
import pickle, sys
sys.modules["imagecodecs"] = None
from PIL import Image
from attnindex.errors import ImageError
from attnindex.images import decode, read
Image.MAX_IMAGE_PIXELS = 10
results = {}
for name, content in pickle.load(sys.stdin.buffer).items():
    try:
        results[name] = decode(read(content), 320).pixels
    except ImageError as error:
        results[name] = str(error)
pickle.dump(results, sys.stdout.buffer)
"""
    files = pickle.dumps({name: case[0] for name, case in CASES.items()})
    done = subprocess.run([sys.executable, "-c", script], input=files, capture_output=True)
    assert done.stderr == b""
    results = pickle.loads(done.stdout)
    for name, (_, picture, allowed) in CASES.items():
        if isinstance(results[name], str):
            assert name in UNUSUAL and results[name].endswith("[tiff]'"), (name, results[name])
        else:
            assert distance(results[name], pixels(picture)) < max(allowed, 1), name


def patched(content, code, value):
    buffer = io.BytesIO(content)
    with tifffile.TiffFile(buffer) as file:
        file.pages[0].tags[code].overwrite(value)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"II*\0" + bytes(100), "no readable page"),
        (tiff(SMALL)[:9000], "truncated"),
        (tiff(SMALL, compression="lzw", rowsperstrip=8)[:9000], "truncated"),
        (encoded(SMALL, "TIFF", compression="tiff_lzw")[:9000], "truncated"),
        (ORDINARY["thumbnail first"][0][:1990], "only a thumbnail"),
        (patched(tiff(SMALL, compression="zlib", rowsperstrip=8), 257, 900), "strips are missing"),
        (patched(tiff(GREY), 256, 100_001), "limit of 100,000 a side"),
        (patched(tiff(GREY), 259, 32809), "compression THUNDERSCAN is not supported"),
        (patched(tiff(SMALL), 262, 32845), "colour model LOGLUV is not supported"),
        (subsampled(compress=False), "subsampled YCbCr is not supported"),
        (tiff(GREY.astype("c8")), "format COMPLEXIEEEFP is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_the_true_cause(content, cause):
    with pytest.raises(ImageError, match=cause):
        pixels(content)


def test_damage_anywhere_gives_a_picture_or_an_image_error():
    random = np.random.default_rng(0)
    refused = 0
    for name in "RGB tiff_lzw", "RGB jpeg", "group4", "tiled BigTIFF", "float predictor", "thumbnail first":
        for _ in range(30):
            content = np.frombuffer(CASES[name][0], np.uint8).copy()
            content[random.integers(-300, 300, 3)] = random.integers(0, 256, 3)
            try:
                assert pixels(content.tobytes()).shape[2] == 3
            except ImageError:
                refused += 1
    assert 0 < refused < 180


def test_the_hosts_own_use_of_tifffile_still_logs(caplog):
    pixels(tiff(GREY))
    logging.getLogger("tifffile").warning("the host's")
    assert caplog.messages == ["the host's"]
    caplog.clear()
