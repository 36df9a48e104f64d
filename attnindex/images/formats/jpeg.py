"""JPEG: decoding at a reduced size, and telling a file that lacks its last bytes from half a file."""

import io
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin

from attnindex.errors import ImageError
from attnindex.images.exif import camera_signs
from attnindex.images.formats.pillow import Strict
from attnindex.images.grades import Grade
from attnindex.images.limits import EXACT_PIXELS, MAX_JPEG_PIXELS, MAX_PIXELS, check_size
from attnindex.images.orientation import orientation_of
from attnindex.images.pixels import Header, Pixels, from_pil

MAX_MISSING_AREA = 0.1  # The share of a cut picture that may be blank.
MAX_MISSING_DETAIL = 0.3  # The share of a cut progressive file that may be missing, all of it finest detail.
BLANK = (127, 128)  # What the decoder gives where the data has run out, in CMYK and in other modes.

_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Neither an escaped 0xFF, a restart marker nor padding.


class _CutShort(Exception):
    """The decoder asked for more data than the file has."""


class _Jpeg(JpegImagePlugin.JpegImageFile, Strict):
    def getexif(self) -> Image.Exif:
        """Keep Pillow from searching the EXIF block for a resolution, and warning if it is damaged."""
        return Image.Exif()

    def load_read(self, read_bytes: int) -> bytes:
        """Give the decoder the whole file at once, and never an end marker that the file lacks."""
        assert self.fp is not None
        if data := self.fp.read():
            return data
        raise _CutShort


class _Scan(NamedTuple):
    """One pass over the picture, which brings some bits of some frequencies of some components."""

    components: bytes
    frequencies: range
    has_last_bit: bool
    start: int  # Where its coded data starts and ends in the file.
    end: int


def read_header(name: str, data: bytes) -> Header:
    image = _open(data, 1)
    check_size(name, image.size, MAX_JPEG_PIXELS)
    count = image.width * image.height
    # An interrupted download may be padded with zeros. A plain area codes as zeros too, but as far fewer.
    unpadded = data.rstrip(b"\0")
    if len(data) - len(unpadded) > count // 80:
        data, image = unpadded, _open(unpadded, 1)

    def load(factor: int) -> Pixels:
        scale = max(factor, 2 if count > MAX_PIXELS else 1) if count > EXACT_PIXELS else 1
        try:
            _draft(image, scale).load()
            decoded = image
            is_whole = not _ends_blank(image) or _is_nearly_whole(data, count, has_end=True)
        except (_CutShort, OSError):  # With no end marker, the decoder runs on into whatever follows.
            is_whole = _is_nearly_whole(data, count, has_end=False)
            decoded = _open(data[: _scans(data)[-1].end] + _END, scale) if is_whole else image
        if not is_whole:
            raise ImageError(f"{name}: the file is truncated or damaged, and too much of it is missing")
        return replace(from_pil(decoded), scale=scale)

    return Header(image.size, orientation_of(image.info), load, Grade(camera=camera_signs(image.info)))


def _draft(image: _Jpeg, scale: int) -> _Jpeg:
    if scale > 1:
        image.draft(None, (max(image.width // scale, 1), max(image.height // scale, 1)))
    return image


def _open(data: bytes, scale: int) -> _Jpeg:
    return _draft(_Jpeg(io.BytesIO(data)), scale)


def _ends_blank(image: _Jpeg) -> bool:
    return bool(np.isin(image.getpixel((image.width - 1, image.height - 1)) or 0, BLANK).all())


def _is_nearly_whole(data: bytes, pixel_count: int, has_end: bool) -> bool:
    """Whether nearly all of the picture is there, in a file that lacks its end marker or ends blank."""
    scans = _scans(data)
    if not scans:
        return False
    data, image = data[: scans[-1].end], _open(data, 1)
    scale = 4 if pixel_count > EXACT_PIXELS else 1
    if not image.info.get("progressive") and len(scans[0].components) == len(image.getbands()):
        return _has_most_rows(data, scale)
    return has_end or _has_most_detail(data, scans, scale)


def _scans(data: bytes) -> list[_Scan]:
    """List the scans whose headers are whole, and none of a clip or a second picture that follows."""
    scans, position = [], 2
    while (marker := _MARKER.search(data, position)) and marker[0] not in (_START, _END):
        start = marker.end()
        position = start + int.from_bytes(data[start : start + 2])
        if marker[0] == _SCAN and start + 8 <= position <= len(data):
            header = data[start + 3 : position]
            if len(header) != 2 * data[start + 2] + 3:  # Two bytes a component, and three more.
                break
            following = _MARKER.search(data, position)
            end = following.start() if following else len(data)
            frequencies = range(header[-3], header[-2] + 1)
            scans.append(_Scan(header[:-3:2], frequencies, header[-1] % 16 == 0, position, end))
    return scans


def _has_most_rows(data: bytes, scale: int) -> bool:
    """For a file of one pass: whether little is blank in the rows that the decoder cannot finish."""
    unfinished = _open(data + bytes(16), scale)  # The decoder reads a few bytes ahead.
    try:
        unfinished.load()
    except _CutShort:
        pass
    except OSError:
        return True  # The decoder of arithmetic coding cannot stop halfway, so there is no telling.
    unfinished.tile = []  # Take its pixels as they are: black, where the decoder did not get.
    finished = np.atleast_3d(np.asarray(_open(data + _END, scale)))
    rows = (np.atleast_3d(np.asarray(unfinished)) != finished).any(axis=(1, 2))
    blank = np.isin(finished[rows], BLANK).all(axis=2)
    return blank.sum() <= MAX_MISSING_AREA * finished.shape[0] * finished.shape[1]


def _has_most_detail(data: bytes, scans: list[_Scan], scale: int) -> bool:
    """For a file of several passes: whether the cut is late in the last pass over the luma, or after it."""
    image, last = _open(data + _END, scale), scans[-1]
    luma, *others = (layer[0] for layer in image.layer)
    complete = {
        f for scan in scans if luma in scan.components and scan.has_last_bit for f in scan.frequencies
    }
    if len(complete) < 64 or not all(any(other in scan.components for scan in scans) for other in others):
        return False
    is_first_pass = not image.info.get("progressive")
    if luma not in last.components and not is_first_pass:
        return True
    # The lowest row that the last scan changes shows how far it got, and so how long it should have been.
    changed = np.asarray(image) != np.asarray(_open(data[: last.start] + _END, scale))
    rows = np.flatnonzero(changed.reshape(len(changed), -1).any(axis=1))
    progress = (rows[-1] + 1) / len(changed) if rows.size else 0
    if is_first_pass or not progress:
        return progress >= 1 - MAX_MISSING_AREA
    missing = (last.end - last.start) * (1 - progress) / progress
    return missing <= MAX_MISSING_DETAIL * (last.end - scans[0].start + missing)
