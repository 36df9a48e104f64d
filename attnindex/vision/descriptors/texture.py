"""Histograms of rotation-invariant, uniform local ternary patterns (LTP; Tan and Triggs), on Y, Cr and Cb."""

import numpy as np

from attnindex.jit import Array2, Array3, Array4, f32, i16, i32, i64, kernel, u8, u64

# Each pass compares a pixel with 8 neighbours on a circle, and counts those that differ by over a threshold.
# A row holds the plane (Y, Cr or Cb), the radius and the threshold.
LTP_PASSES = np.array(
    [
        (0, 1, 10),
        (0, 2, 10),
        (0, 4, 10),
        (1, 3, 5),  # JPEG keeps chroma at half resolution, and chroma varies half as much as luma.
        (2, 3, 5),
    ],
    i64,
)
MARGIN = int(LTP_PASSES[:, 1].max())  # Pixels this near the patch's edge lack some neighbours.
PATTERN_BINS = 10  # A uniform pattern is one run of 0 to 8 neighbours. All other patterns share the last bin.

_BIN_OF_CODE = np.array(
    [
        c.bit_count() if (c ^ (c << 1 & 255 | c >> 7)).bit_count() <= 2 else PATTERN_BINS - 1
        for c in range(256)
    ],
    u8,
)


@kernel
def ycrcb_planes(patches: Array4[u8]) -> Array4[u8]:
    """Return the Y, Cr and Cb of RGB patches as (plane, patch, row, column), by BT.601 in 14-bit integers."""
    count, side, _, _ = patches.shape
    out, flat = np.empty((3, count, side, side), u8), patches.ravel()
    luma, cr, cb = out[0].ravel(), out[1].ravel(), out[2].ravel()
    for i in range(len(luma)):
        r, g, b = i32(flat[3 * i]), i32(flat[3 * i + 1]), i32(flat[3 * i + 2])
        y = luma[i] = i32(4899 * r + 9617 * g + 1868 * b + 8192) >> 14
        cr[i] = min(128 + (i32(11682 * (r - y) + 8192) >> 14), 255)
        cb[i] = 128 + (i32(9241 * (b - y) + 8192) >> 14)
    return out


@kernel
def texture_histograms(planes: Array4[u8], weights: Array3[f32]) -> Array2[f32]:
    """Return a row for each patch, which holds the descriptor's parts "texture" and "tint".

    Each of `LTP_PASSES` gives one histogram for the higher neighbours and one for the lower. Only half of the
    pixels are counted, in a chessboard pattern.
    """
    count, side, _ = weights.shape
    out = np.zeros((count, 2 * PATTERN_BINS * len(LTP_PASSES)), f32)
    start = MARGIN * side + MARGIN
    length = side * side - 2 * start
    codes = np.empty((2 * len(LTP_PASSES), length), u8)
    for index in range(count):
        for number in range(len(LTP_PASSES)):
            flat = planes[LTP_PASSES[number, 0], index].ravel()
            radius, threshold = LTP_PASSES[number, 1], i16(LTP_PASSES[number, 2])
            diagonal = int(radius * 0.707 + 0.5)
            centre, higher, lower = flat[start:], codes[2 * number], codes[2 * number + 1]
            offsets = radius, diagonal * side + diagonal, radius * side, diagonal * side - diagonal
            for neighbour in range(8):
                other = flat[start + (offsets[neighbour] if neighbour < 4 else -offsets[neighbour - 4]) :]
                for i in range(length):  # Eight shifts push out whatever a code held before.
                    difference = i16(i16(other[i]) - i16(centre[i]))
                    higher[i] = higher[i] * 2 + (difference > threshold)
                    lower[i] = lower[i] * 2 + (difference < i16(-threshold))
        for y in range(MARGIN, side - MARGIN):
            for x in range(MARGIN + y % 2, side - MARGIN, 2):
                weight, at = weights[index, y, x], u64(y * side + x - start)
                if weight > 0:
                    for kind in range(len(codes)):
                        out[index, u64(kind * PATTERN_BINS + _BIN_OF_CODE[codes[kind, at]])] += weight
    return out
