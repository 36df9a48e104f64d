"""The minimum barrier distance to the picture's border: a cue that gives whole objects.

After Zhang et al., "Minimum Barrier Salient Object Detection at 80 FPS". A path's barrier is its
highest value less its lowest. Background reaches the border over low barriers; an enclosed object
does not, however flat its inside is.
"""

import numpy as np

from attnindex.jit import Array2, Array3, Out3, bool_, helper, u8, u32

TURNS = 3  # Between vertical and horizontal; more changes little. An odd count ends upright.


@helper
def barrier_distance(planes: Array3[u8], seeds: Array2[bool_]) -> Out3[u8]:
    """Return the distance from each pixel to the `seeds`, in each of three planes on its own."""
    _, height, width = planes.shape
    # A pixel's three bytes share a word, so that transposing moves them together. Each pixel has its
    # values, and the lowest and the highest on its best path so far.
    upright, sideways = np.empty((3, height, width), u32), np.empty((3, width, height), u32)
    for y in range(height):
        for x in range(width):
            word = u32(planes[0, y, x]) | u32(planes[1, y, x]) << 8 | u32(planes[2, y, x]) << 16
            upright[0, y, x] = word
            upright[1, y, x] = word if seeds[y, x] else 0
            upright[2, y, x] = word if seeds[y, x] else 0xFFFFFF
    for turn in range(TURNS + 1):
        now, then = (sideways, upright) if turn % 2 else (upright, sideways)
        _sweep(now.view(u8))
        for part in range(turn > 0, 3):  # The values need transposing only once.
            for y in range(then.shape[1]):
                for x in range(then.shape[2]):
                    then[part, y, x] = now[part, x, y]
    out = np.empty((3, height, width), u8)
    for plane in range(3):
        for y in range(height):
            for x in range(width):
                out[plane, y, x] = (upright[2, y, x] - upright[1, y, x]) >> 8 * plane & 255
    return out


@helper
def _sweep(paths: Out3[u8]) -> None:
    """Extend paths down and then up. A row depends on its neighbour alone, so it is one vectorised loop."""
    values, low, high = paths[0], paths[1], paths[2]
    height, width = values.shape
    for step in range(2 * height - 2):
        y = step + 1 if step < height - 1 else 2 * height - 3 - step
        before = y - 1 if step < height - 1 else y + 1
        row, lows, highs, from_low, from_high = values[y], low[y], high[y], low[before], high[before]
        for x in range(width):
            least, most = min(from_low[x], row[x]), max(from_high[x], row[x])
            old_low, old_high = lows[x], highs[x]
            better = u8(most - least) < u8(old_high - old_low)
            lows[x] = least if better else old_low
            highs[x] = most if better else old_high
