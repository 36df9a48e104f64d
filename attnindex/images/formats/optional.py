"""The formats whose decoders are extras: HEIC, JPEG XL and camera RAW."""

import importlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType

import numpy as np
from PIL import Image

from attnindex.errors import ImageError
from attnindex.extras import advice
from attnindex.images import depth
from attnindex.images.formats import colour_boxes, jpeg
from attnindex.images.limits import MAX_EXACT_PIXELS, check_size
from attnindex.images.orientation import Orientation, orientation_of
from attnindex.images.pixels import ImageHeader, Pixels, from_array, from_pil

LIBRAW_SRGB_CURVE = (2.4, 12.92)  # The power and the linear slope of sRGB's transfer curve.

_TAG_BY_LIBRAW_FLIP = {1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # The values are EXIF orientations.
# JPEG XL's size header gives a width as one of these multiples of the height (ISO/IEC 18181-1).
_JXL_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}


def _import(module: str, name: str, what: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImageError(f"{name}: {advice(extra, what)}") from None


def read_heif(name: str, data: bytes) -> ImageHeader:
    """Read a HEIC header. libheif applies the container's rotation, which EXIF and XMP only repeat."""
    file = _import("pillow_heif", name, "HEIC", "heic").open_heif(io.BytesIO(data), convert_hdr_to_8bit=True)
    check_size(name, file.size)

    def load(factor: int) -> Pixels:
        samples = file.data  # This decodes the picture, which may change the other attributes.
        image = Image.frombytes(file.mode, file.size, samples, "raw", file.mode, file.stride)
        image.info.update(file.info)
        # If there is an ICC profile, pillow-heif omits the CICP code points, but only those mark HDR.
        if "icc_profile" in file.info and not colour_boxes.has_gain_map(data):
            image.info.update(colour_boxes.code_points(data).items())
        return from_pil(image)

    return ImageHeader(size=file.size, orientation=Orientation(), load=load)


def read_jxl(name: str, data: bytes) -> ImageHeader:
    """Decode a JPEG XL file, since its decoder cannot read only the header. libjxl turns it upright."""
    decoder = _import("pillow_jxl", name, "JPEG XL", "jxl").Decoder(num_threads=0)
    check_size(name, _jxl_size(data))
    try:
        is_jpeg, info, content, profile, *_ = decoder(data)
    except RuntimeError as error:  # Its message is advice on building libjxl.
        raise ImageError(f"{name}: the JPEG XL image is truncated or damaged") from error
    if is_jpeg:  # The file is a losslessly recompressed JPEG, and `content` is the original.
        return jpeg.read_header(name, bytes(content))
    channels = {"LA": 2, "RGB": 3, "RGBA": 4}.get(info.mode, 1)
    sample_bytes = len(content) // (info.width * info.height * channels)
    dtype = {1: "u1", 2: "f2" if info.mode == "F;16" else "u2", 4: "f4"}[sample_bytes]
    samples = np.ndarray((info.height, info.width, channels), dtype, content)

    def to_8_bit(part: np.ndarray) -> np.ndarray:
        return depth.from_range(part, 0, 1) if dtype[0] == "f" else depth.from_bits(part, 8 * sample_bytes)

    return ImageHeader(
        size=(info.width, info.height),
        orientation=Orientation(),
        load=lambda _: from_array(samples, to_8_bit, bytes(profile)),
    )


def _jxl_size(data: bytes) -> tuple[int, int]:
    """Read the stored size from the start of the codestream, which may lie in a box of a container."""
    start = 0
    while start < len(data) and not data.startswith(b"\xff\x0a", start):
        content = start + 8
        length, kind = int.from_bytes(data[start : start + 4]), data[start + 4 : content]
        if length == 1:  # The true length follows, in 64 bits.
            length, content = int.from_bytes(data[content : content + 8]), content + 8
        start = {b"jxlc": content, b"jxlp": content + 4}.get(kind, start + length if length else len(data))
    bits = int.from_bytes(data[start + 2 : start + 12], "little")

    def read_bits(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 2**count)
        return value

    def read_side(is_small: int) -> int:
        return 8 * (read_bits(5) + 1) if is_small else read_bits((9, 13, 18, 30)[read_bits(2)]) + 1

    is_small = read_bits(1)
    height, ratio = read_side(is_small), _JXL_RATIOS.get(read_bits(3))
    return (height * ratio[0] // ratio[1] if ratio else read_side(is_small)), height


def read_raw(name: str, data: bytes) -> ImageHeader:
    """Develop the sensor's data with the camera's white balance. The embedded thumbnail is never used."""
    rawpy = _import("rawpy", name, "camera RAW", "raw")

    @contextmanager
    def libraw_errors() -> Iterator[None]:
        try:
            yield
        except rawpy.LibRawError as error:
            cause = os.fsdecode(error.args[0])
            raise ImageError(
                f"{name}: the RAW file is damaged, or its camera is unknown ({cause})"
            ) from error

    with libraw_errors():
        raw = rawpy.imread(io.BytesIO(data))
        sizes = raw.sizes
    aspect = sizes.pixel_aspect
    width, height = round(sizes.width * max(aspect, 1)), round(sizes.height / min(aspect, 1))
    check_size(name, (width, height))

    def load(factor: int) -> Pixels:
        # Developing at half size needs no demosaicing.
        scale = 2 if factor > 1 and width * height > MAX_EXACT_PIXELS else 1
        with libraw_errors(), raw:
            developed = raw.postprocess(
                use_camera_wb=True, gamma=LIBRAW_SRGB_CURVE, user_flip=0, half_size=scale == 2
            )
        # LibRaw halves only mosaic sensors, and a few sensors decode to another size than they state.
        size = -(-width // scale), -(-height // scale)
        image = Image.fromarray(developed).resize(size, Image.Resampling.BOX)
        return replace(from_pil(image), scale=scale)

    return ImageHeader(
        size=(width, height),
        orientation=orientation_of({}, _TAG_BY_LIBRAW_FLIP.get(sizes.flip)),
        load=load,
    )
