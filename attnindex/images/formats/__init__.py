"""The file formats: identifying them by their content, and reading their headers.

A format's module, and the library behind it, is imported when the format is first met. `PIL.Image.open` is
avoided for two reasons. It obeys a process-wide pixel limit that refuses a 200 MP photo, and it tries every
registered plugin, including one that runs Ghostscript.
"""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from attnindex.errors import Error, ImageError
from attnindex.images.pixels import ImageHeader

RAW_SUFFIXES = (
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos",
    ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f",
)  # fmt: skip


class _Format(NamedTuple):
    reader: str  # The module and function that take a file's name and data, and return an `ImageHeader`.
    signature: bytes  # A regular expression for the start of a file.
    suffixes: str


_RAW_SIGNATURE = rb"....ftypcrx |II\x1a\0\0\0HEAPCCDR|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb"
# The first format whose signature matches is used.
_FORMATS = (
    _Format("jpeg.read_header", rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif .mpo"),
    _Format("png.read_header", rb"\x89PNG\r\n\x1a\n", ".png .apng"),
    _Format("simple.read_webp", rb"RIFF....WEBP", ".webp"),
    _Format("simple.read_gif", rb"GIF8[79]a", ".gif"),
    _Format("simple.read_bmp", rb"BM", ".bmp"),
    _Format("simple.read_pnm", rb"P[1-6f]\s", ".ppm .pgm .pbm .pnm"),
    _Format("simple.read_jpeg2000", rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n", ".jp2 .j2k .jpf .jpx"),
    _Format("simple.read_avif", rb"....ftyp(....){0,12}avi[fs]", ".avif"),
    _Format("optional.read_heif", rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", ".heic .heif .hif"),
    _Format("optional.read_jxl", rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", ".jxl"),
    _Format("tiff.read_header", rb"II[*+]\0|MM\0[*+]", ".tif .tiff"),  # Most RAW files are TIFF too.
    _Format("optional.read_raw", _RAW_SIGNATURE, " ".join(RAW_SUFFIXES)),
)

#: The lower-case suffixes that a folder walk takes for images. A file's content decides how it is read.
SUFFIXES = frozenset(suffix for format in _FORMATS for suffix in format.suffixes.split())


def read_header(name: str, data: bytes) -> ImageHeader:
    """Read the header of an encoded image and check its size. Call it inside `decoder_errors`."""
    if not data:
        raise ImageError(f"{name}: the file is empty")
    module, _, function = _identify(name, data).reader.partition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)(name, data)


def usual_suffix(name: str, data: bytes) -> str:
    """Return the first suffix of the format that the content has, such as ".jpg"."""
    return _identify(name, data).suffixes.split()[0]


def _identify(name: str, data: bytes) -> _Format:
    format = next((format for format in _FORMATS if re.match(format.signature, data, re.DOTALL)), None)
    if format is None and name.lower().endswith(RAW_SUFFIXES):  # Some cameras write no signature.
        format = _FORMATS[-1]
    if format is None:
        raise ImageError(
            f"{name}: not a JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF, BMP, JPEG 2000, JPEG XL, PNM or RAW image"
        )
    return format


@contextmanager
def decoder_errors(name: str) -> Iterator[None]:
    """Re-raise any error of a decoder as an `ImageError`. On damaged input, it can be of any type."""
    try:
        yield
    except Error:
        raise
    except MemoryError as error:
        raise ImageError(f"{name}: not enough memory to decode the image") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"{name}: the image is damaged or cannot be decoded ({cause})") from error
