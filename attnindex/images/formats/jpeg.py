"""JPEG: decoding at a reduced size, and accepting a truncated file only if little of it is missing."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin

from attnindex.errors import ImageError
from attnindex.images.formats.pillow import StrictLoad
from attnindex.images.limits import MAX_EXACT_PIXELS, MAX_JPEG_PIXELS, MAX_PIXELS, check_size
from attnindex.images.orientation import orientation_of
from attnindex.images.pixels import ImageHeader, Pixels, from_pil

MAX_MISSING_AREA = 0.1  # This fraction of a truncated picture may be blank.
MAX_MISSING_DETAIL = 0.3  # This fraction of a progressive file may be missing, if all of it is finest detail.
BLANK_LEVELS = (127, 128)  # The decoder fills with these levels where data is missing: 127 in CMYK, else 128.

_SOI = b"\xff\xd8"  # The marker for the start of an image.
_SOS = b"\xff\xda"  # The start of a scan.
_EOI = b"\xff\xd9"  # The end of an image.
# A marker is 0xFF and a byte that is not stuffing, a restart marker or padding.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


class _Truncated(Exception):
    """The decoder asked for more data than the file has."""


class _Jpeg(JpegImagePlugin.JpegImageFile, StrictLoad):
    def getexif(self) -> Image.Exif:
        """Keep Pillow from searching the EXIF block for a resolution, and warning if it is damaged."""
        return Image.Exif()

    def load_read(self, read_bytes: int) -> bytes:
        """Give the decoder the whole file at once, and never an end marker that the file lacks."""
        assert self.fp is not None
        if data := self.fp.read():
            return data
        raise _Truncated


class _Scan(NamedTuple):
    """One scan, which holds some bits of some DCT coefficients of some colour components."""

    components: bytes
    frequencies: range
    has_last_bit: bool
    start: int  # The offsets in the file at which its entropy-coded data starts and ends.
    end: int


def read_header(name: str, data: bytes) -> ImageHeader:
    image = open_jpeg(data)
    check_size(name, image.size, MAX_JPEG_PIXELS)
    pixel_count = image.width * image.height
    # An interrupted download may be padded with zeros. A flat area is also coded as zeros, but far fewer.
    unpadded = data.rstrip(b"\0")
    if len(data) - len(unpadded) > pixel_count // 80:
        data, image = unpadded, open_jpeg(unpadded)

    def load(factor: int) -> Pixels:
        scale = max(factor, 2 if pixel_count > MAX_PIXELS else 1) if pixel_count > MAX_EXACT_PIXELS else 1
        try:
            _draft(image, scale).load()
            decoded = image
            is_whole = not _ends_blank(image) or _is_nearly_whole(data, pixel_count, has_end=True)
        except (_Truncated, OSError):  # With no end marker, the decoder runs on into whatever follows.
            is_whole = _is_nearly_whole(data, pixel_count, has_end=False)
            decoded = open_jpeg(data[: _scans(data)[-1].end] + _EOI, scale) if is_whole else image
        if not is_whole:
            raise ImageError(f"{name}: the file is truncated or damaged, and too much of it is missing")
        return replace(from_pil(decoded), scale=scale)

    return ImageHeader(size=image.size, orientation=orientation_of(image.info), load=load)


def _draft(image: _Jpeg, scale: int) -> _Jpeg:
    """Ask libjpeg to decode at 1 / `scale` of the size."""
    if scale > 1:
        image.draft(None, (max(image.width // scale, 1), max(image.height // scale, 1)))
    return image


def _ends_blank(image: _Jpeg) -> bool:
    return bool(np.isin(image.getpixel((image.width - 1, image.height - 1)) or 0, BLANK_LEVELS).all())


def _is_nearly_whole(data: bytes, pixel_count: int, has_end: bool) -> bool:
    """Whether nearly all of the picture is there, in a file that lacks its end marker or ends blank."""
    scans = _scans(data)
    if not scans:
        return False
    data, image = data[: scans[-1].end], open_jpeg(data)
    scale = 4 if pixel_count > MAX_EXACT_PIXELS else 1
    if not image.info.get("progressive") and len(scans[0].components) == len(image.getbands()):
        return _has_most_rows(data, scale)
    return has_end or _has_most_detail(data, scans, scale)


def segments(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield the marker of each segment of the first picture, and its span, which starts with its length."""
    position = 2
    while (marker := _MARKER.search(data, position)) and marker[0] not in (_SOI, _EOI):
        start = marker.end()
        position = start + int.from_bytes(data[start : start + 2])
        yield marker[0], start, position


def appended(data: bytes) -> bytes:
    """Return what follows the first picture, such as a video or a second picture."""
    marker = _MARKER.search(data, max((end for _, _, end in segments(data)), default=2))
    return data[marker.start() :].removeprefix(_EOI) if marker else b""


def open_jpeg(data: bytes, scale: int = 1) -> _Jpeg:
    return _draft(_Jpeg(io.BytesIO(data)), scale)


def _scans(data: bytes) -> list[_Scan]:
    """List the scans whose headers are complete, excluding any of an appended video or second picture."""
    scans = []
    for marker, start, position in segments(data):
        if marker == _SOS and start + 8 <= position <= len(data):
            header = data[start + 3 : position]
            # The header has two bytes for each component, and three more.
            if len(header) != 2 * data[start + 2] + 3:
                break
            following = _MARKER.search(data, position)
            scans.append(
                _Scan(
                    components=header[:-3:2],
                    frequencies=range(header[-3], header[-2] + 1),
                    has_last_bit=header[-1] % 16 == 0,
                    start=position,
                    end=following.start() if following else len(data),
                )
            )
    return scans


def _has_most_rows(data: bytes, scale: int) -> bool:
    """For a single-scan file, return whether little is blank in the rows that the decoder cannot finish."""
    unfinished = open_jpeg(data + bytes(16), scale)  # The decoder reads a few bytes ahead.
    try:
        unfinished.load()
    except _Truncated:
        pass
    except OSError:
        return True  # The arithmetic decoder cannot stop halfway, so the loss cannot be measured.
    unfinished.tile = []  # Take the pixels as they are, which is black where the decoder did not reach.
    finished = np.atleast_3d(np.asarray(open_jpeg(data + _EOI, scale)))
    rows = (np.atleast_3d(np.asarray(unfinished)) != finished).any(axis=(1, 2))
    blank = np.isin(finished[rows], BLANK_LEVELS).all(axis=2)
    return blank.sum() <= MAX_MISSING_AREA * finished.shape[0] * finished.shape[1]


def _has_most_detail(data: bytes, scans: list[_Scan], scale: int) -> bool:
    """For a multi-scan file, return whether it is cut late in the last luma scan, or after that scan."""
    image, last = open_jpeg(data + _EOI, scale), scans[-1]
    luma, *others = (layer[0] for layer in image.layer)
    complete = {
        f for scan in scans if luma in scan.components and scan.has_last_bit for f in scan.frequencies
    }
    if len(complete) < 64 or not all(any(other in scan.components for scan in scans) for other in others):
        return False
    is_sequential = not image.info.get("progressive")
    if luma not in last.components and not is_sequential:
        return True
    # The lowest row that the last scan changes shows how far it got, and so what its full length would be.
    changed = np.asarray(image) != np.asarray(open_jpeg(data[: last.start] + _EOI, scale))
    rows = np.flatnonzero(changed.reshape(len(changed), -1).any(axis=1))
    progress = (rows[-1] + 1) / len(changed) if rows.size else 0
    if is_sequential or not progress:
        return progress >= 1 - MAX_MISSING_AREA
    missing = (last.end - last.start) * (1 - progress) / progress
    return missing <= MAX_MISSING_DETAIL * (last.end - scans[0].start + missing)
