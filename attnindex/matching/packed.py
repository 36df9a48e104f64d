"""Reading encoded `Keypoints` inside kernels, where a record is an array of uint64 words."""

from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array1, Array2, f32, helper, i64, u8, u16, u32, u64
from attnindex.vision.keypoints.detector import SIGMAS
from attnindex.vision.keypoints.record import (
    ANGLE_SHIFT,
    HEADER_COLUMNS,
    HEADER_COUNT,
    HEADER_HEIGHT,
    HEADER_ROWS,
    HEADER_WIDTH,
    HEADER_WORDS,
    PLACE_ANGLES,
    PLACE_POSITIONS,
    PLACE_SCALES,
    SCALE_SHIFT,
    Y_SHIFT,
)
from attnindex.vision.keypoints.sift import ANGLE_STEPS, COSINES, SINES

# The columns of `points`.
X = 0
Y = 1
SIZE = 2
COSINE = 3
SINE = 4

_SIGNATURES = HEADER_WORDS // 4  # The word at which a record's signatures begin.


def join(payloads: Sequence[bytes | memoryview]) -> tuple[np.ndarray, np.ndarray]:
    """Return records as one array, in which record `i` is `words[offsets[i]:offsets[i + 1]]`."""
    return np.frombuffer(b"".join(payloads), u64), np.cumsum([0, *map(len, payloads)], dtype=i64) // 8


@helper
def header(record: Array1[u64], position: int) -> int:
    return int(i64(record[position // 4] >> u64(16 * (position % 4))) & 0xFFFF)


@helper
def signatures(record: Array1[u64]) -> Array1[u64]:
    return record[_SIGNATURES : _SIGNATURES + header(record, HEADER_COUNT)]


@helper
def points(record: Array1[u64]) -> Array2[f32]:
    """Return a row for each keypoint: its position and scale in pixels of the window, and its orientation."""
    count = header(record, HEADER_COUNT)
    places, out = record[_SIGNATURES + count :].view(u32), np.empty((count, 5), f32)
    across, down = (
        f32(header(record, HEADER_WIDTH) / PLACE_POSITIONS),
        f32(header(record, HEADER_HEIGHT) / PLACE_POSITIONS),
    )
    for i in range(count):
        place = i64(places[i])
        angle = (place >> ANGLE_SHIFT) * (ANGLE_STEPS // PLACE_ANGLES)
        out[i, X] = (f32(place % PLACE_POSITIONS) + f32(0.5)) * across
        out[i, Y] = (f32((place >> Y_SHIFT) % PLACE_POSITIONS) + f32(0.5)) * down
        out[i, SIZE] = SIGMAS[(place >> SCALE_SHIFT) % PLACE_SCALES]
        out[i, COSINE], out[i, SINE] = COSINES[angle], SINES[angle]
    return out


@helper
def thumbnail(record: Array1[u64]) -> tuple[Array1[u16], Array1[u8]]:
    """Return the cells' colours and their attention, row after row."""
    start, cells = (
        HEADER_WORDS + 6 * header(record, HEADER_COUNT),
        header(record, HEADER_COLUMNS) * header(record, HEADER_ROWS),
    )
    return record.view(u16)[start : start + cells], record.view(u8)[2 * (start + cells) :]


@helper
def cell_at(record: Array1[u64], x: float, y: float) -> int:
    """Return the cell of the thumbnail that holds a position, or -1 if that is outside the window."""
    width, height, columns = (
        header(record, HEADER_WIDTH),
        header(record, HEADER_HEIGHT),
        header(record, HEADER_COLUMNS),
    )
    if not (0 <= x < width and 0 <= y < height):
        return -1
    return int(y * header(record, HEADER_ROWS) / height) * columns + int(x * columns / width)
