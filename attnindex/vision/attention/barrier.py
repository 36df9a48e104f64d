"""The minimum barrier distance (MBD) to the picture's border, a saliency cue that covers whole objects.

It follows Zhang et al., "Minimum Barrier Salient Object Detection at 80 FPS". The barrier of a path is its
highest value minus its lowest. Background reaches the border over low barriers. An enclosed object does not,
however flat its inside is.
"""

import numpy as np

from attnindex.jit import Array2, Array3, Out3, bool_, helper, u8, u32

# Raster scans alternate between vertical and horizontal, and more of them change little. The count must be
# even, because each scan transposes the picture.
RASTER_SCANS = 4


@helper
def barrier_distance(planes: Array3[u8], seeds: Array2[bool_]) -> Out3[u8]:
    """Return each pixel's minimum barrier distance to the `seeds`, separately for each of three planes."""
    _, height, width = planes.shape
    # A pixel's three bytes share a word, so that transposing moves them together. Each pixel has three such
    # words: its own values, and the minima and the maxima on its best path so far.
    original, transposed = np.empty((3, height, width), u32), np.empty((3, width, height), u32)
    for y in range(height):
        for x in range(width):
            word = u32(planes[0, y, x]) | u32(planes[1, y, x]) << 8 | u32(planes[2, y, x]) << 16
            original[0, y, x] = word
            original[1, y, x] = word if seeds[y, x] else 0
            original[2, y, x] = word if seeds[y, x] else 0xFFFFFF
    for scan in range(RASTER_SCANS):
        source, target = (transposed, original) if scan % 2 else (original, transposed)
        _raster_scan(source.view(u8))
        for part in range(scan > 0, 3):  # The values need transposing only once.
            for y in range(target.shape[1]):
                for x in range(target.shape[2]):
                    target[part, y, x] = source[part, x, y]
    out = np.empty((3, height, width), u8)
    for plane in range(3):
        for y in range(height):
            for x in range(width):
                out[plane, y, x] = (original[2, y, x] - original[1, y, x]) >> 8 * plane & 255
    return out


@helper
def _raster_scan(paths: Out3[u8]) -> None:
    """Extend the paths downward and then upward. A row depends only on its neighbour, so it vectorises."""
    values, low, high = paths[0], paths[1], paths[2]
    height, width = values.shape
    for step in range(2 * height - 2):
        y = step + 1 if step < height - 1 else 2 * height - 3 - step
        previous = y - 1 if step < height - 1 else y + 1
        row, lows, highs, from_low, from_high = values[y], low[y], high[y], low[previous], high[previous]
        for x in range(width):
            new_low, new_high = min(from_low[x], row[x]), max(from_high[x], row[x])
            old_low, old_high = lows[x], highs[x]
            better = u8(new_high - new_low) < u8(old_high - old_low)
            lows[x] = new_low if better else old_low
            highs[x] = new_high if better else old_high
