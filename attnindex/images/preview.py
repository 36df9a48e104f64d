"""The small JPEG that is stored with each image."""

import io
import math

import numpy as np

from attnindex.geometry.boxes import Box, fit
from attnindex.geometry.windows import cells_of, window_of
from attnindex.images.arrays import to_pil
from attnindex.images.decoding import Picture, decode
from attnindex.images.source import read

PREVIEW_SIDE = 320  # This is the working size, so that an image can be described again from its preview.
MAX_PREVIEW_BYTES = 12_264  # With its record's header and checksum, a preview fits three 4 KiB pages.
TWO_PAGE_BYTES = MAX_PREVIEW_BYTES - 4096
MAX_SQUEEZE = 1.16  # A preview that passes two pages by no more than this factor is made to fit them.
# The JPEG quality that is tried first falls from 75 to 60 over this range of pixels. A small picture is shown
# enlarged, and takes only a page or two anyway.
QUALITY_RAMP = (160 * 160, 320 * 200), (75, 60)
BLANK_GREY = 150  # This level stands where no picture is kept.
MIN_QUALITY = 20  # Below this, a smaller picture looks better than a more compressed one.


def encode_preview(picture: Picture, box: Box | None = None) -> bytes:
    """Return a JPEG of at most `PREVIEW_SIDE` pixels a side and `MAX_PREVIEW_BYTES`, blank outside `box`."""
    side, quality = PREVIEW_SIDE, int(np.interp(math.prod(fit(picture.size, PREVIEW_SIDE)), *QUALITY_RAMP))
    if box:
        pixels = picture.reduced(side).pixels
        inside = cells_of(window_of(box, (0, 0, *picture.size)), pixels.shape)
        picture = Picture(np.full_like(pixels, BLANK_GREY), picture.size)
        picture.pixels[inside] = pixels[inside]
    max_bytes = 0
    while True:
        file = io.BytesIO()
        to_pil(picture.reduced(side).pixels).save(file, "JPEG", quality=quality)
        data = file.getvalue()
        if not max_bytes:
            max_bytes = TWO_PAGE_BYTES if len(data) <= MAX_SQUEEZE * TWO_PAGE_BYTES else MAX_PREVIEW_BYTES
        if len(data) <= max_bytes:
            return data
        if quality == MIN_QUALITY:
            side = side * 3 // 4
        # The length falls more slowly than the quality. This exponent makes nearly every second try fit.
        quality = max(int(quality * (max_bytes / len(data)) ** 1.4) - 2, MIN_QUALITY)


def blank_preview(size: tuple[int, int]) -> Picture:
    """Return a grey placeholder for a stored image that has no preview."""
    return Picture(np.full((*fit(size, PREVIEW_SIDE)[::-1], 3), BLANK_GREY, np.uint8), size)


def decode_preview(data: bytes, size: tuple[int, int]) -> Picture:
    """Decode a stored preview, as the picture of an image whose full size is `size`."""
    return Picture(decode(read(data), PREVIEW_SIDE).pixels, size)
