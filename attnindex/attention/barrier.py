"""The minimum barrier distance to the picture's border: a cue that gives whole objects.

After Zhang et al., "Minimum Barrier Salient Object Detection at 80 FPS". A path's barrier is its
highest value less its lowest. Background reaches the border over low barriers; an enclosed object
does not, however flat its inside is.
"""

import cv2
import numpy as np

from attnindex.jit import kernel

TURNS = 3  # Paths may turn this often between vertical and horizontal; more changes little.


def barrier_distance(channels: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the distance from each pixel to the `seeds`, for each channel of a uint8 picture on its own."""
    low = cv2.copyTo(channels, seeds.view(np.uint8))
    high = cv2.copyTo(channels, seeds.view(np.uint8), np.full_like(channels, 255))
    views = channels, cv2.transpose(channels)
    for turn in range(TURNS + 1):
        rows = len(low)
        _sweep(views[turn % 2].reshape(rows, -1), low.reshape(rows, -1), high.reshape(rows, -1))
        low, high = cv2.transpose(low), cv2.transpose(high)
    return high - low


@kernel
def _sweep(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Extend paths down and then up. A row depends on its neighbour alone, so it is one vectorised loop."""
    height, width = values.shape
    for step in range(2 * height - 2):
        y = step + 1 if step < height - 1 else 2 * height - 3 - step
        before = y - 1 if step < height - 1 else y + 1
        row, lows, highs, from_low, from_high = values[y], low[y], high[y], low[before], high[before]
        for x in range(width):
            least, most = min(from_low[x], row[x]), max(from_high[x], row[x])
            old_low, old_high = lows[x], highs[x]
            better = np.uint8(most - least) < np.uint8(old_high - old_low)
            lows[x] = least if better else old_low
            highs[x] = most if better else old_high
