"""The keypoints and thumbnail of one image, in the form in which they are stored.

docs/format.md gives the layout. A query is packed in the same way, with more keypoints and cells.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from attnindex.geometry.windows import Window

# With this many keypoints and thumbnail cells, a record fills one 4 KiB page of the store.
MAX_STORED_KEYPOINTS = 240
MAX_STORED_CELLS = 388
TERM_MASK = np.uint64(0xFFFF_FFFF_FFFF_F000)  # The bits of a signature that the inverted file keeps.

# A record's header is made of uint16 words, at these positions. The window's four edges follow the rows.
HEADER_COUNT = 0
HEADER_WIDTH = 1
HEADER_HEIGHT = 2
HEADER_COLUMNS = 3
HEADER_ROWS = 4
HEADER_BRIGHTEST = 9
HEADER_BACKGROUND = 10  # It is 0 for an opaque picture, and otherwise 1 more than its `background`.
HEADER_WORDS = 12
WINDOW_SCALE = 65535  # The window's edges are multiplied by this.

# A keypoint's geometry is packed into one uint32, its "place". From the lowest bit up, that holds x and y in
# 10 bits each, and then scale and angle in 6 bits each.
Y_SHIFT = 10
SCALE_SHIFT = 20
ANGLE_SHIFT = 26
PLACE_POSITIONS = 1024
PLACE_SCALES = 64
PLACE_ANGLES = 64

UNKNOWN_COLOUR = 0  # This is the colour of a cell that the user ignores. Black is stored as 1.
_RGB565_SHIFTS = np.array([11, 5, 0], np.int32)
_RGB565_BITS = np.array([5, 6, 5], np.int32)


@dataclass(frozen=True, eq=False)
class Keypoints:
    """The keypoints in one part of an image, the strongest first, and a thumbnail of that part.

    Attributes
    ----------
    window
        The part, in fractions of the whole image.
    size
        Its width and height, in the pixels in which the keypoints were detected.
    signatures
        Each keypoint's binary descriptor, as a uint64.
    places
        Each keypoint's packed position, scale and angle, as a uint32. Positions are relative to the window.
    colours, attention
        The thumbnail: a grid of RGB565 colours, and a grid of how much each cell is attended, as uint8.
    brightest
        The value, out of 255, that a channel's highest level stands for. Dark colours are thus stretched.
    background
        For a picture that is partly transparent, the grey level that it was laid on. Its `attention` is then
        its alpha.
    grey
        The part's grey pixels, at any size, for comparing detail. They are not encoded.
    """

    window: Window
    size: tuple[int, int]
    signatures: np.ndarray
    places: np.ndarray
    colours: np.ndarray
    attention: np.ndarray
    brightest: int
    background: int | None = None
    grey: np.ndarray | None = None

    @property
    def positions(self) -> np.ndarray:
        """Each keypoint's (x, y), in fractions of the window."""
        return (
            np.column_stack([self.places, self.places >> Y_SHIFT]) % PLACE_POSITIONS + 0.5
        ) / PLACE_POSITIONS

    def in_image(self, positions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Convert (x, y) in fractions of the window to pixels of the whole image, which has `size`."""
        x0, y0, x1, y1 = self.window
        return (positions * (x1 - x0, y1 - y0) + (x0, y0)) * size

    def rgb(self, cells: Any = ...) -> np.ndarray:
        """Return the RGB values, in 0..255, of the whole thumbnail or of the `cells` that index it."""
        levels = self.colours[cells][..., None] >> _RGB565_SHIFTS & (1 << _RGB565_BITS) - 1
        return (2 * levels + 1) * self.brightest >> _RGB565_BITS + 1

    def encode(self) -> bytes:
        window = [round(value * WINDOW_SCALE) for value in self.window]
        background = 0 if self.background is None else self.background + 1
        header = np.array(
            [len(self.places), *self.size, *self.colours.shape[::-1], *window, self.brightest, background, 0],
            "<u2",
        )
        parts = header, self.signatures, self.places, self.colours, self.attention
        data = b"".join(part.tobytes() for part in parts)
        return data + bytes(-len(data) % 8)  # The padding keeps concatenated records aligned.

    @classmethod
    def decode(cls, payload: bytes | memoryview) -> Self:
        data = bytes(payload)
        header = np.frombuffer(data, "<u2", HEADER_WORDS - 1).tolist()
        count, width, height, columns, rows, *window, brightest, background = header
        x0, y0, x1, y1 = (value / WINDOW_SCALE for value in window)
        start, grids = 2 * HEADER_WORDS, 2 * HEADER_WORDS + 12 * count
        return cls(
            window=(x0, y0, x1, y1),
            size=(width, height),
            signatures=np.ndarray(count, "<u8", data, start),
            places=np.ndarray(count, "<u4", data, start + 8 * count),
            colours=np.ndarray((rows, columns), "<u2", data, grids),
            attention=np.ndarray((rows, columns), "u1", data, grids + 2 * rows * columns),
            brightest=brightest,
            background=background - 1 if background else None,
        )


def encoded_points(records: Iterable[bytes | memoryview]) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Return the signatures and the places of many encoded records, joined, and how many each one has."""
    signatures, places, counts, start = [], [], [], 2 * HEADER_WORDS
    for record in records:
        counts.append(count := int.from_bytes(record[2 * HEADER_COUNT : 2 * HEADER_COUNT + 2], "little"))
        signatures.append(record[start : start + 8 * count])
        places.append(record[start + 8 * count : start + 12 * count])
    return np.frombuffer(b"".join(signatures), "<u8"), np.frombuffer(b"".join(places), "<u4"), counts


def pack_places(positions: np.ndarray, scale: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Pack (x, y) in fractions of the window with scales and angles, which are already in their 64 steps."""
    x, y = (positions * PLACE_POSITIONS).astype(np.int64).clip(0, PLACE_POSITIONS - 1).T
    return (x | y << Y_SHIFT | scale << SCALE_SHIFT | angle << ANGLE_SHIFT).astype("<u4")
