"""The keypoints of one image with its thumbnail, in the form in which they are stored.

docs/format.md gives the layout. A query is packed in the same way, with more keypoints and cells.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from attnindex.geometry.windows import Window

STORED_POINTS, STORED_CELLS = 240, 388  # With these, a record fills one 4 KiB page of the store.
TERM_MASK = np.uint64(0xFFFF_FFFF_FFFF_F000)  # The inverted file keeps an id in the low 12 bits.

# The header is of uint16 words, at these positions. The window takes four, and the last two are 0.
COUNT, WIDTH, HEIGHT, COLUMNS, ROWS, WINDOW, BRIGHTEST, HEADER_WORDS = 0, 1, 2, 3, 4, 5, 9, 12
WINDOW_UNIT = 65535

# A place is a uint32 of x and y in 10 bits each, then scale and angle in 6 each, from the lowest bit up.
Y_SHIFT, SCALE_SHIFT, ANGLE_SHIFT = 10, 20, 26
POSITIONS, PLACE_SCALES, PLACE_ANGLES = 1024, 64, 64

UNKNOWN = 0  # The colour of a cell that the user left out. Black is stored as 1.
_SHIFTS, _LEVEL_BITS = np.array([[11, 5, 0], [5, 6, 5]], np.int32)  # Of red, green and blue in a colour.
_LEVELS = 1 << _LEVEL_BITS


@dataclass(frozen=True, eq=False)
class Keypoints:
    """The keypoints in one part of an image, the strongest first, and a thumbnail of that part.

    Attributes
    ----------
    window
        The part, in fractions of the whole image.
    size
        Its width and height, in the pixels in which the keypoints were found.
    signatures, places
        A uint64 and a uint32 for each keypoint. Its x and y are in `POSITIONS` steps of the width and height.
    colours, attention
        Grids over the part: uint16 colours of 5, 6 and 5 bits, and how much each cell is attended, as uint8.
    brightest
        What the highest level of a colour stands for, of 255. A dark picture's colours are stretched.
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
    grey: np.ndarray | None = None

    @property
    def terms(self) -> np.ndarray:
        """What the inverted file lists the image under: the leading bits of each signature."""
        return self.signatures & TERM_MASK

    @property
    def positions(self) -> np.ndarray:
        """Each keypoint's (x, y), in fractions of the window."""
        return (np.column_stack([self.places, self.places >> Y_SHIFT]) % POSITIONS + 0.5) / POSITIONS

    def in_image(self, positions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Turn (x, y) in fractions of the window into pixels of the whole image, which has `size`."""
        x0, y0, x1, y1 = self.window
        return (positions * (x1 - x0, y1 - y0) + (x0, y0)) * size

    def rgb(self, cells: Any = ...) -> np.ndarray:
        """Return the red, green and blue, of 255, of the whole thumbnail or of the `cells` that index it."""
        levels = self.colours[cells][..., None] >> _SHIFTS & _LEVELS - 1
        return (2 * levels + 1) * self.brightest >> _LEVEL_BITS + 1

    def encode(self) -> bytes:
        window = [round(value * WINDOW_UNIT) for value in self.window]
        header = np.array(
            [len(self.places), *self.size, *self.colours.shape[::-1], *window, self.brightest, 0, 0], "<u2"
        )
        parts = header, self.signatures, self.places, self.colours, self.attention
        data = b"".join(part.tobytes() for part in parts)
        return data + bytes(-len(data) % 8)  # Records that are joined stay aligned.

    @classmethod
    def decode(cls, payload: bytes | memoryview) -> Self:
        data = bytes(payload)
        header = np.frombuffer(data, "<u2", BRIGHTEST + 1).tolist()
        count, width, height, columns, rows, *window, brightest = header
        x0, y0, x1, y1 = (value / WINDOW_UNIT for value in window)
        start, grids = 2 * HEADER_WORDS, 2 * HEADER_WORDS + 12 * count
        return cls(
            (x0, y0, x1, y1),
            (width, height),
            np.ndarray(count, "<u8", data, start),
            np.ndarray(count, "<u4", data, start + 8 * count),
            np.ndarray((rows, columns), "<u2", data, grids),
            np.ndarray((rows, columns), "u1", data, grids + 2 * rows * columns),
            brightest,
        )


def pack_places(positions: np.ndarray, scale: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Return places, given (x, y) in fractions of the window, and scales and angles in their 64 steps."""
    x, y = (positions * POSITIONS).astype(np.int64).clip(0, POSITIONS - 1).T
    return (x | y << Y_SHIFT | scale << SCALE_SHIFT | angle << ANGLE_SHIFT).astype("<u4")
