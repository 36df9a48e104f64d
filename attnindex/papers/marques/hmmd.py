"""Histograms over MPEG-7's cells of the colour space HMMD: hue, max, min and their difference."""

from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array2, Array3, i32, i64, kernel, u8
from attnindex.vision.descriptors.rgb import region_histograms
from attnindex.vision.regions.masks import RegionMask

# A row gives one subspace: its lowest max - min, its levels of hue, and its levels of (max + min) / 2.
SUBSPACES = {
    32: np.array([(0, 1, 8), (6, 4, 4), (60, 4, 1), (110, 4, 1)], i32),
    256: np.array([(0, 1, 32), (6, 4, 8), (20, 16, 4), (60, 16, 4), (110, 16, 4)], i32),
}


def hmmd_histograms(pixels: np.ndarray, regions: Sequence[RegionMask], cells: int) -> np.ndarray:
    """Return a float32 histogram of 32 or 256 `cells` for each region. It sums to 1."""
    return region_histograms(hmmd_cells(pixels, SUBSPACES[cells]), regions, cells)


@kernel
def hmmd_cells(pixels: Array3[u8], subspaces: Array2[i32]) -> Array2[u8]:
    """Return each RGB pixel's cell. Integer arithmetic keeps a colour on a boundary in the right cell."""
    height, width, _ = pixels.shape
    out = np.empty((height, width), u8)
    for y in range(height):
        for x in range(width):
            r, g, b = i64(pixels[y, x, 0]), i64(pixels[y, x, 1]), i64(pixels[y, x, 2])
            high, low = int(max(r, g, b)), int(min(r, g, b))
            diff, subspace, first = high - low, 0, 0
            while subspace + 1 < len(subspaces) and diff >= subspaces[subspace + 1, 0]:
                first += subspaces[subspace, 1] * subspaces[subspace, 2]
                subspace += 1

            min_diff, hues, sums = subspaces[subspace, 0], subspaces[subspace, 1], subspaces[subspace, 2]
            turn = max(6 * diff, 1)  # The hue is `angle / turn` of the circle.
            angle = g - b if high == r else 2 * diff + b - r if high == g else 4 * diff + r - g
            hue = (angle + turn if angle < 0 else angle) * hues // turn
            out[y, x] = (
                first + hue * sums + min(sums - 1, (high + low - min_diff) * sums // (2 * (255 - min_diff)))
            )
    return out
