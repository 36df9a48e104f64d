"""Rotation-invariant local ternary patterns (Tan and Triggs), of lightness and of colour."""

import numpy as np

from attnindex.jit import kernel

PATTERNS = 10  # One run of 0 to 8 neighbours, or more than one run.
LIGHT_RADII, LIGHT_STEP = (1, 2, 4), 10  # A neighbour counts when it differs by more than the step.
TINT_RADIUS, TINT_STEP = 3, 5  # JPEG keeps colour at half resolution, and it varies half as much.
TEXTURE_BINS, TINT_BINS = 2 * PATTERNS * len(LIGHT_RADII), 2 * PATTERNS * 2
RIM = max(LIGHT_RADII)

_PATTERN = np.array(
    [c.bit_count() if (c ^ (c << 1 & 255 | c >> 7)).bit_count() <= 2 else PATTERNS - 1 for c in range(256)],
    np.uint8,
)
_PASSES = np.array(
    [
        *((0, radius, LIGHT_STEP) for radius in LIGHT_RADII),
        (1, TINT_RADIUS, TINT_STEP),
        (2, TINT_RADIUS, TINT_STEP),
    ]
)


def texture_histograms(planes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the histograms of lightness and of colour, for (Y Cr Cb, patch, row, column) planes."""
    counts = _pattern_counts(planes, weights, _PASSES)
    return counts[:, :TEXTURE_BINS], counts[:, TEXTURE_BINS:]


@kernel
def _pattern_counts(planes: np.ndarray, weights: np.ndarray, passes: np.ndarray) -> np.ndarray:
    """For each (plane, radius, step), count the patterns of higher, then of lower neighbours.

    Half of the pixels are counted, like the black squares of a chessboard.
    """
    count, side, _ = weights.shape
    out = np.zeros((count, 2 * PATTERNS * len(passes)), np.float32)
    start = RIM * side + RIM
    length = side * side - 2 * start
    codes = np.empty((2 * len(passes), length), np.uint8)
    for index in range(count):
        for number in range(len(passes)):
            flat, r, step = (
                planes[passes[number, 0], index].ravel(),
                passes[number, 1],
                np.int16(passes[number, 2]),
            )
            d = int(r * 0.707 + 0.5)
            centre, higher, lower = flat[start:], codes[2 * number], codes[2 * number + 1]
            for offset in (
                r,
                d * side + d,
                r * side,
                d * side - d,
                -r,
                -d * side - d,
                -r * side,
                d - d * side,
            ):
                other = flat[start + offset :]
                for i in range(length):  # Eight shifts push out whatever a code held before.
                    change = np.int16(np.int16(other[i]) - np.int16(centre[i]))
                    higher[i] = higher[i] * 2 + (change > step)
                    lower[i] = lower[i] * 2 + (change < np.int16(-step))
        for y in range(RIM, side - RIM):
            for x in range(RIM + y % 2, side - RIM, 2):
                weight, at = weights[index, y, x], np.uint64(y * side + x - start)
                if weight > 0:
                    for kind in range(len(codes)):
                        out[index, np.uint64(kind * PATTERNS + _PATTERN[codes[kind, at]])] += weight
    return out
