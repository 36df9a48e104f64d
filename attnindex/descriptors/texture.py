"""Rotation-invariant local ternary patterns (Tan and Triggs), at three radii."""

import numpy as np

from attnindex.jit import kernel

RADII = (1, 2, 4)
PATTERNS = 10  # One run of 0 to 8 neighbours, or more than one run.
TEXTURE_BINS = 2 * len(RADII) * PATTERNS
STEP = 10  # Grey levels by which a neighbour must differ to count as lighter or darker.

_CLASS = np.array(
    [c.bit_count() if (c ^ (c << 1 & 255 | c >> 7)).bit_count() <= 2 else PATTERNS - 1 for c in range(256)],
    np.uint8,
)


@kernel
def texture_histograms(grey: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (patch, radius, lighter or darker, pattern) histograms, flattened for each patch."""
    count, side, _ = grey.shape
    out = np.zeros((count, TEXTURE_BINS), np.float32)
    rim = RADII[-1]
    start = rim * side + rim
    length = side * side - 2 * start
    codes = np.empty((2 * len(RADII), length), np.uint8)
    for index in range(count):
        flat = grey[index].ravel()
        centre = flat[start:]
        for ring in range(len(RADII)):
            r = RADII[ring]
            d = int(r * 0.707 + 0.5)
            lighter, darker = codes[2 * ring], codes[2 * ring + 1]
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
                for i in range(length):
                    change = np.int16(np.int16(other[i]) - np.int16(centre[i]))
                    lighter[i] = lighter[i] * 2 + (change > STEP)
                    darker[i] = darker[i] * 2 + (change < -STEP)
        for y in range(rim, side - rim):
            for x in range(rim + y % 2, side - rim, 2):
                weight, at = weights[index, y, x], np.uint32(y * side + x - start)
                if weight > 0:
                    for kind in range(2 * len(RADII)):
                        out[index, kind * PATTERNS + _CLASS[codes[kind, at]]] += weight
    return out
