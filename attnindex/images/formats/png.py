"""PNG. Pillow is given only the pixel chunks, since it refuses a file with large or damaged metadata."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import PngImagePlugin

from attnindex.images.formats.pillow import StrictLoad, header_of
from attnindex.images.pixels import ImageHeader
from attnindex.images.primaries import PRIMARIES

MAX_INFLATED_BYTES = 32 * 2**20  # A compressed profile or text is inflated only up to this size.
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
XMP_KEYWORD = "XML:com.adobe.xmp"

_SIGNATURE_BYTES = 8
_FIXED_POINT_SCALE = 100_000  # gAMA and cHRM store their numbers multiplied by this.
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_ORIENTATION_KEYWORDS = (XMP_KEYWORD, "Raw profile type exif", "Raw profile type APP1")


class _Png(PngImagePlugin.PngImageFile, StrictLoad):
    """Pillow's PNG reader, which raises on truncation."""


def read_header(name: str, data: bytes) -> ImageHeader:
    kept: list[bytes | memoryview] = [data[:_SIGNATURE_BYTES]]
    info: dict[str, Any] = {}
    for kind, chunk in chunks(data):
        if kind in _PIXEL_CHUNKS:
            kept.append(chunk)
        else:
            with suppress(zlib.error, struct.error, IndexError):
                _read_metadata(kind, bytes(chunk[8:-4]), info)
    if "nclx_profile" in info and info["nclx_profile"]["color_primaries"] in PRIMARIES:
        for outranked in "icc_profile", "gamma", "chromaticity":
            info.pop(outranked, None)
    image = _Png(io.BytesIO(b"".join(kept)))
    image.info.update(info.items())
    return header_of(name, image)


def chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type and the whole chunk: length, type, content and checksum."""
    start = _SIGNATURE_BYTES
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if kind == b"IEND" or not kind.isalpha():
            return
        yield kind, memoryview(data)[start : start + length + 12]
        start += length + 12


def _read_metadata(kind: bytes, content: bytes, info: dict[str, Any]) -> None:
    """Put a chunk's colour or orientation data into `info`, under the keys that Pillow uses."""
    label, _, rest = content.partition(b"\0")
    keyword = label.decode("latin-1")
    if kind == b"eXIf":
        info["exif"] = content
    elif kind == b"cICP":
        info["nclx_profile"] = {"color_primaries": content[0], "transfer_characteristics": content[1]}
    elif kind == b"iCCP" and "icc_profile" not in info:
        info["icc_profile"] = _inflate(rest[1:])
    elif kind == b"sRGB":
        info["srgb"] = content[0]
    elif kind == b"gAMA":
        info["gamma"] = struct.unpack(">I", content)[0] / _FIXED_POINT_SCALE
    elif kind == b"cHRM":
        info["chromaticity"] = tuple(number / _FIXED_POINT_SCALE for number in struct.unpack(">8I", content))
    elif kind in TEXT_CHUNKS and keyword in _ORIENTATION_KEYWORDS and (text := text_of(kind, content)):
        info.setdefault(keyword, text[1].decode("latin-1"))


def text_of(kind: bytes, content: bytes) -> tuple[str, bytes] | None:
    """Return the keyword and the text of a text chunk, or None if it is damaged."""
    label, _, text = content.partition(b"\0")
    try:
        if kind == b"zTXt":
            text = _inflate(text[1:])
        elif kind == b"iTXt":
            # A compression flag and method, a language and a translated keyword come first.
            is_compressed, text = text[0], text[2:].split(b"\0", 2)[2]
            text = _inflate(text) if is_compressed else text
    except (zlib.error, IndexError):
        return None
    return label.decode("latin-1"), text


def _inflate(compressed: bytes) -> bytes:
    return zlib.decompressobj().decompress(compressed, MAX_INFLATED_BYTES)
