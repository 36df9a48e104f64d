"""Histograms of gradient orientation on a grid: the layout of a region's edges."""

import numpy as np

from attnindex.jit import kernel

FINE, CELLS, ORIENTATIONS = 8, 4, 8  # Gradients are summed on a fine grid, then shared out among the cells.
GRADIENT_BINS = CELLS * CELLS * ORIENTATIONS
OUTSIDE = 0.3  # The weight of an edge off the mask: masks miss parts, and outlines lie on their rim.

_SHARES = np.maximum(1 - abs((np.arange(FINE) + 0.5) * CELLS / FINE - 0.5 - np.arange(CELLS)[:, None]), 0)
_POOLING = np.kron(_SHARES, _SHARES).astype(np.float32)


def gradient_histograms(grey: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (patch, row, column, orientation) histograms, flattened for each patch."""
    return (_POOLING @ _fine_histograms(grey, weights)).reshape(len(grey), GRADIENT_BINS)


@kernel
def _fine_histograms(grey: np.ndarray, weights: np.ndarray) -> np.ndarray:
    count, side, _ = grey.shape
    out = np.zeros((count, FINE * FINE, ORIENTATIONS), np.float32)
    single = np.float32
    size, step = side * side, side // FINE
    lower, upper, bins = np.zeros(size, single), np.zeros(size, single), np.zeros(size, np.uint32)
    for index in range(count):
        flat, weight = grey[index].ravel(), weights[index].ravel()[side:]
        left, right, below = flat[side - 1 :], flat[side + 1 :], flat[2 * side :]
        for i in range(size - 2 * side):
            dx, dy = single(right[i]) - single(left[i]), single(below[i]) - single(flat[i])
            # The arctangent by a cubic on each quarter-turn, in eighths of 180 degrees.
            ratio = (-dx if dy < 0 else dx) / (abs(dx) + abs(dy) + single(1e-6))
            angle = single(4) - ratio * (
                single(4) + single(3.67) * (abs(ratio) - single(0.5)) * (single(1) - abs(ratio))
            )
            strength = np.sqrt(dx * dx + dy * dy) * (
                single(OUTSIDE) + single(1 - OUTSIDE) * np.sqrt(weight[i])
            )
            floor = np.int32(angle)
            bins[i], upper[i] = floor, strength * (angle - single(floor))
            lower[i] = strength - upper[i]
        for y in range(1, side - 1):
            for x in range(1, side - 1):
                i = np.uint32((y - 1) * side + x)
                cell = out[index, np.uint32(y) // np.uint32(step) * FINE + np.uint32(x) // np.uint32(step)]
                cell[bins[i] % ORIENTATIONS] += lower[i]
                cell[(bins[i] + 1) % ORIENTATIONS] += upper[i]
    return out
