"""Rotation-invariant local ternary patterns (Tan and Triggs), of lightness and of colour."""

import numpy as np

from attnindex.jit import Array2, Array3, Array4, f32, i16, i32, i64, kernel, u8, u64

PATTERNS = 10  # One run of 0 to 8 neighbours, or more than one run.
LIGHT_RADII, LIGHT_STEP = (1, 2, 4), 10  # A neighbour counts when it differs by more than the step.
TINT_RADIUS, TINT_STEP = 3, 5  # JPEG keeps colour at half resolution, and it varies half as much.
TEXTURE_BINS, TINT_BINS = 2 * PATTERNS * len(LIGHT_RADII), 2 * PATTERNS * 2
RIM = max(LIGHT_RADII)

_PATTERN = np.array(
    [c.bit_count() if (c ^ (c << 1 & 255 | c >> 7)).bit_count() <= 2 else PATTERNS - 1 for c in range(256)],
    u8,
)
# A plane of Y, Cr and Cb, a radius and a step.
_PASSES = np.array(
    [(0, radius, LIGHT_STEP) for radius in LIGHT_RADII]
    + [(plane, TINT_RADIUS, TINT_STEP) for plane in (1, 2)],
    i64,
)


@kernel
def ycrcb_planes(patches: Array4[u8]) -> Array4[u8]:
    """Return the Y, Cr and Cb of RGB patches, as (plane, patch, row, column). This is BT.601 in 14 bits."""
    count, side, _, _ = patches.shape
    out, flat = np.empty((3, count, side, side), u8), patches.ravel()
    light, red, blue = out[0].ravel(), out[1].ravel(), out[2].ravel()
    for i in range(len(light)):
        r, g, b = i32(flat[3 * i]), i32(flat[3 * i + 1]), i32(flat[3 * i + 2])
        y = light[i] = i32(4899 * r + 9617 * g + 1868 * b + 8192) >> 14
        red[i] = min(128 + (i32(11682 * (r - y) + 8192) >> 14), 255)
        blue[i] = 128 + (i32(9241 * (b - y) + 8192) >> 14)
    return out


@kernel
def texture_histograms(planes: Array4[u8], weights: Array3[f32]) -> Array2[f32]:
    """Return the `TEXTURE_BINS` of each patch's lightness, then the `TINT_BINS` of its colour.

    Each of `_PASSES` counts the patterns of higher, then of lower neighbours. Half of the pixels are
    counted, like the black squares of a chessboard.
    """
    count, side, _ = weights.shape
    out = np.zeros((count, 2 * PATTERNS * len(_PASSES)), f32)
    start = RIM * side + RIM
    length = side * side - 2 * start
    codes = np.empty((2 * len(_PASSES), length), u8)
    for index in range(count):
        for number in range(len(_PASSES)):
            flat = planes[_PASSES[number, 0], index].ravel()
            r, step = _PASSES[number, 1], i16(_PASSES[number, 2])
            d = int(r * 0.707 + 0.5)
            centre, higher, lower = flat[start:], codes[2 * number], codes[2 * number + 1]
            ring = r, d * side + d, r * side, d * side - d
            for neighbour in range(8):
                other = flat[start + (ring[neighbour] if neighbour < 4 else -ring[neighbour - 4]) :]
                for i in range(length):  # Eight shifts push out whatever a code held before.
                    change = i16(i16(other[i]) - i16(centre[i]))
                    higher[i] = higher[i] * 2 + (change > step)
                    lower[i] = lower[i] * 2 + (change < i16(-step))
        for y in range(RIM, side - RIM):
            for x in range(RIM + y % 2, side - RIM, 2):
                weight, at = weights[index, y, x], u64(y * side + x - start)
                if weight > 0:
                    for kind in range(len(codes)):
                        out[index, u64(kind * PATTERNS + _PATTERN[codes[kind, at]])] += weight
    return out
