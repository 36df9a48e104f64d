"""The detail picture: a small grey copy of the keypoints' window, against which an alignment is checked.

It is coded much as a JPEG is, by the cosine transform of 8 x 8 blocks, but needs no image library, which a
browser lacks, and has the same pixels on every processor. The square roots of the grey levels are coded,
which keeps the detail in the shadows. docs/format.md gives the layout.
"""

import math
import struct
import zlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.geometry.windows import Window, cells_of
from attnindex.images import PREVIEW_SIDE, decode, read
from attnindex.jit import Array2, Array3, f32, helper, i8, kernel, u8

MAX_PIXELS = 240 * 180  # The area is limited and not the sides, so that a long receipt keeps its lines apart.
PAGE_BYTES = 4072  # A record of this size fills one page of the store.
MAX_BYTES = 8168  # A record of this size fills two pages.
MAX_PAGE_STEP = 14  # A record gets two pages if one needs a coarser quantisation step, which wipes out print.
PAPER_ROOT = 0.9  # With a mean root above this share of white's, a picture is of paper,
MAX_PAPER_STEP = 10  # and has this limit. A step spans the most grey levels there, and the print is finest.
BLOCK = 8  # The side of a block of the cosine transform.
MAX_BLOCKS = 255  # A side has at most this many blocks.
MIN_STEP = 8  # With this quantisation step, every coefficient fits a byte.
ROUNDING = 0.36  # Less than a half leaves more zeros, which saves more bytes than it costs in quality.
MIN_INK_ALPHA = 0.25  # The grey level of a more transparent pixel is mostly rounding error.

# A record begins with a zero, the background's grey level, and the length of the alpha plane. A record of
# format 3 is a grey plane alone, of 19,200 pixels, and never begins with a zero.
_HEADER = struct.Struct("<xBH")

_ANGLES = np.outer(np.arange(BLOCK), np.arange(BLOCK) + 0.5) * (np.pi / BLOCK)
_COSINES = ((np.cos(_ANGLES) * np.sqrt([1, *[2] * 7])[:, None] / BLOCK**0.5 * 4096).round() / 4096).astype(
    f32
)
_INVERSE = np.ascontiguousarray(_COSINES.T)
_ORDER = np.argsort(np.add.outer(np.arange(BLOCK), np.arange(BLOCK)).ravel(), kind="stable")  # Coarse first.
_BANDS = 0, 1, 6, 21, BLOCK**2  # Places in that order. Each band gets a Huffman code of its own.


class Detail(NamedTuple):
    """A decoded detail picture: float32 `grey` levels, over a `background` level where `alpha` is below 1."""

    grey: np.ndarray
    alpha: np.ndarray | None = None
    background: int = 0

    @property
    def levels(self) -> np.ndarray:
        """The grey levels as uint8."""
        return (self.grey.clip(max=255) + f32(0.5)).astype(u8)

    def over(self, level: float) -> np.ndarray:
        """Return the grey levels with another background."""
        return (
            self.grey if self.alpha is None else self.grey + (1 - self.alpha) * f32(level - self.background)
        )


def encode_detail(
    grey: np.ndarray, alpha: np.ndarray | None = None, background: int = 0, *, max_bytes: int = MAX_BYTES
) -> bytes:
    """Return the detail picture of a window's `grey` pixels, and of their uint8 `alpha` if they have any."""
    zoom = min(math.sqrt(MAX_PIXELS / grey.size), 1)
    rows, columns = (min(max(round(length * zoom / BLOCK), 1), MAX_BLOCKS) for length in grey.shape)
    grey, opacity = _reduced(grey, rows, columns), b""
    if alpha is not None:
        alpha = _reduced(alpha, rows, columns)
        grey = _ink(grey, alpha / f32(255), background)
        opacity = _encode_plane(_coefficients(alpha), max_bytes // 2)
    planes, used = _coefficients(grey), _HEADER.size + len(opacity)
    max_step = MAX_PAPER_STEP if planes[0].mean(dtype=float) > PAPER_ROOT * BLOCK * 255 else MAX_PAGE_STEP
    if used < PAGE_BYTES // 2 and _likely_step(planes, PAGE_BYTES - used) <= max_step:
        max_bytes = min(max_bytes, PAGE_BYTES)
    return _HEADER.pack(background, len(opacity)) + opacity + _encode_plane(planes, max_bytes - used)


def decode_detail(data: bytes) -> Detail:
    if is_coarse(data):
        return Detail(_decode_plane(data))
    background, length = _HEADER.unpack_from(data)
    start = _HEADER.size + length
    grey = _decode_plane(data[start:])
    if not length:
        return Detail(grey)
    alpha = (_decode_plane(data[_HEADER.size : start]) / f32(255)).clip(max=1)
    return Detail(alpha * grey + (1 - alpha) * f32(background), alpha, background)


def is_coarse(data: bytes) -> bool:
    """Whether a record is of format 3."""
    return data[0] != 0


def finest_detail(coarse: bytes | None, preview: bytes, window: Window) -> bytes:
    """Return the detail picture of an image from format 2 or 3: from its preview, if that shows more."""
    grey = resize_to_grey(decode(read(preview), PREVIEW_SIDE).pixels, PREVIEW_SIDE)
    grey = grey[cells_of(window, grey.shape)]
    return coarse if coarse and coarse[0] * coarse[1] * BLOCK**2 >= grey.size else encode_detail(grey)


def _reduced(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return average_map(values.T, (BLOCK * rows, BLOCK * columns)).T  # Rows first, which copies less.


def _ink(grey: np.ndarray, alpha: np.ndarray, background: int) -> np.ndarray:
    """Take the background out of a picture, and fill what is transparent with the mean of the rest.

    Edges are then coded once, in the alpha plane, and their errors do not add up on another background.
    """
    premultiplied = grey - (1 - alpha) * f32(background)
    mean = f32(round(premultiplied.sum(dtype=float) / max(alpha.sum(dtype=float), 1)))
    return np.asarray((mean + (premultiplied - alpha * mean) / alpha.clip(MIN_INK_ALPHA)).clip(0, 255), f32)


def _coefficients(values: np.ndarray) -> np.ndarray:
    return _forward(np.sqrt(values.clip(0) * f32(255)))


def _likely_step(planes: np.ndarray, max_bytes: int) -> float:
    """Return about the finest step that fits `max_bytes`. Bytes grow as the coefficients that are kept do."""
    sizes, kept = abs(planes[1:]).ravel(), max_bytes * 4 // 3
    return float(np.partition(sizes, -kept)[-kept] / (1 - ROUNDING)) if len(sizes) > kept else 0


def _encode_plane(planes: np.ndarray, max_bytes: int) -> bytes:
    """Code a plane's coefficients with the finest step that fits `max_bytes`."""
    (_, rows, columns), step = planes.shape, _likely_step(planes, max_bytes)
    means = np.diff(np.rint(planes[0].ravel() / BLOCK).clip(0, 255).astype(u8), prepend=u8(0))
    while True:
        step = min(max(math.ceil(step), MIN_STEP), 255)
        levels = (planes / f32(step) + np.copysign(f32(ROUNDING), planes)).clip(-127, 127).astype(i8)
        levels[0].flat = means.view(i8)
        data = bytes([columns, rows, step]) + _compressed(levels)
        if len(data) <= max_bytes or step == 255:
            return data
        step *= len(data) / max_bytes * 1.03


def _decode_plane(data: bytes) -> np.ndarray:
    columns, rows, step = data[:3]
    levels = np.frombuffer(zlib.decompress(data[3:], -15), i8).reshape(BLOCK**2, rows, columns)
    planes = levels * f32(step)
    planes[0].flat = levels[0].view(u8).cumsum(dtype=u8) * f32(BLOCK)
    return np.square(_inverse(planes).clip(0)) / f32(255)


def _compressed(levels: np.ndarray) -> bytes:
    stream = zlib.compressobj(wbits=-15, strategy=zlib.Z_RLE)
    bands = (levels[start:stop] for start, stop in pairwise(_BANDS))
    return (
        b"".join(stream.compress(band.data) + stream.flush(zlib.Z_BLOCK) for band in bands) + stream.flush()
    )


@helper
def _transformed(planes: Array2[f32], matrix: Array2[f32]) -> Array2[f32]:
    """Multiply blocks by `matrix` on both sides. Row 8 y + x has the value at (x, y) of every block."""
    for _ in range(2):  # Each round does one axis, and swaps the two.
        out = np.zeros(planes.shape, f32)
        for new in range(BLOCK**2):
            for old in range(BLOCK):
                weight, source = matrix[new // BLOCK, old], planes[new % BLOCK * BLOCK + old]
                for block in range(len(source)):
                    out[new, block] += weight * source[block]
        planes = out
    return planes


@kernel
def _forward(grey: Array2[f32]) -> Array3[f32]:
    """Return a plane for each frequency, in `_ORDER`, with a coefficient for each block."""
    rows, columns = grey.shape[0] // BLOCK, grey.shape[1] // BLOCK
    blocks, planes = np.empty((BLOCK**2, rows * columns), f32), np.empty((BLOCK**2, rows * columns), f32)
    for y in range(BLOCK * rows):
        for x in range(BLOCK * columns):
            blocks[y % BLOCK * BLOCK + x % BLOCK, y // BLOCK * columns + x // BLOCK] = grey[y, x]
    blocks = _transformed(blocks, _COSINES)
    for at in range(BLOCK**2):
        for block in range(rows * columns):
            planes[at, block] = blocks[_ORDER[at], block]
    return planes.reshape(BLOCK**2, rows, columns)


@kernel
def _inverse(planes: Array3[f32]) -> Array2[f32]:
    _, rows, columns = planes.shape
    blocks, grey = np.empty((BLOCK**2, rows * columns), f32), np.empty((BLOCK * rows, BLOCK * columns), f32)
    for at in range(BLOCK**2):
        plane = planes[at].ravel()
        for block in range(rows * columns):
            blocks[_ORDER[at], block] = plane[block]
    blocks = _transformed(blocks, _INVERSE)
    for y in range(BLOCK * rows):
        for x in range(BLOCK * columns):
            grey[y, x] = blocks[y % BLOCK * BLOCK + x % BLOCK, y // BLOCK * columns + x // BLOCK]
    return grey
