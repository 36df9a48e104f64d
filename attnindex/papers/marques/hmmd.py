"""Histograms over MPEG-7's cells of the colour space HMMD: hue, max, min and their difference."""

from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array2, Array3, i32, i64, kernel, u8
from attnindex.vision.descriptors.rgb import histograms
from attnindex.vision.regions.segment import Segment

# For each subspace: the least max - min in it, its levels of hue, and its levels of (max + min) / 2.
SUBSPACES = {
    32: np.array([(0, 1, 8), (6, 4, 4), (60, 4, 1), (110, 4, 1)], i32),
    256: np.array([(0, 1, 32), (6, 4, 8), (20, 16, 4), (60, 16, 4), (110, 16, 4)], i32),
}


def hmmd_histograms(pixels: np.ndarray, segments: Sequence[Segment], cells: int) -> np.ndarray:
    """Return for each segment a float32 row of 32 or 256 shares that sum to 1."""
    return histograms(hmmd_cells(pixels, SUBSPACES[cells]), segments, cells)


@kernel
def hmmd_cells(pixels: Array3[u8], subspaces: Array2[i32]) -> Array2[u8]:
    """Return the cell of each RGB pixel. The arithmetic is in integers, so a colour on a cut is exact."""
    height, width, _ = pixels.shape
    out = np.empty((height, width), u8)
    for y in range(height):
        for x in range(width):
            r, g, b = i64(pixels[y, x, 0]), i64(pixels[y, x, 1]), i64(pixels[y, x, 2])
            high, low = int(max(r, g, b)), int(min(r, g, b))
            diff, part, first = high - low, 0, 0
            while part + 1 < len(subspaces) and diff >= subspaces[part + 1, 0]:
                first += subspaces[part, 1] * subspaces[part, 2]
                part += 1
            cut, hues, sums = subspaces[part, 0], subspaces[part, 1], subspaces[part, 2]
            turn = max(6 * diff, 1)  # The hue is `angle / turn` of the circle.
            angle = g - b if high == r else 2 * diff + b - r if high == g else 4 * diff + r - g
            hue = (angle + turn if angle < 0 else angle) * hues // turn
            out[y, x] = first + hue * sums + min(sums - 1, (high + low - cut) * sums // (2 * (255 - cut)))
    return out
