"""Histograms of gradient direction: the layout of a region's edges, on a grid and on rings."""

import numpy as np

from attnindex.descriptors.patches import PATCH_SIDE
from attnindex.jit import kernel

CELLS, ORIENTATIONS = 4, 8
RINGS, BEARINGS = 4, 6  # A bearing is the angle between a gradient and the way out from the centre.
GRID_BINS, RING_BINS = CELLS * CELLS // 2 * ORIENTATIONS, RINGS * BEARINGS
OUTSIDE = 0.4  # The weight of an edge off the mask: masks miss parts, and outlines lie on their rim.
FINE = 8  # Gradients are summed in this many cells a side, and rings, and then shared out linearly.
OUTER_RADIUS = 1.15  # Of the last ring, in half-sides: between the patch's edge and its corner.


def _shares(count: int) -> np.ndarray:
    centres = (np.arange(FINE) + 0.5) * count / FINE - 0.5
    return np.maximum(1 - abs(centres - np.arange(count)[:, None]), 0).astype(np.float32)


_CELL_SHARES, _RING_SHARES = np.kron(_shares(CELLS), _shares(CELLS)), _shares(RINGS)
_DOWN, _ACROSS = (np.indices((PATCH_SIDE, PATCH_SIDE), np.float32).reshape(2, -1) + 0.5) * 2 / PATCH_SIDE - 1
_CELL = (((_DOWN + 1) * FINE // 2) * FINE + (_ACROSS + 1) * FINE // 2).astype(np.uint8)
_RING = (np.hypot(_DOWN, _ACROSS) * FINE / OUTER_RADIUS).clip(max=FINE - 1).astype(np.uint8)
_MIRRORED = -np.arange(ORIENTATIONS)


def gradient_histograms(grey: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each patch's histograms on the grid and on the rings.

    The grid's right half is folded onto its left, so neither changes when the object faces the other
    way. The rings do not change when it turns, either.
    """
    count = len(grey)
    cells, rings = _fine_histograms(grey.reshape(count, -1), weights.reshape(count, -1))
    grid = (_CELL_SHARES @ cells).reshape(count, CELLS, CELLS, ORIENTATIONS)
    folded = grid[:, :, : CELLS // 2] + grid[:, :, : CELLS // 2 - 1 : -1, _MIRRORED]
    return folded.reshape(count, GRID_BINS), (_RING_SHARES @ rings).reshape(count, RING_BINS)


@kernel
def _half_turns(x: np.float32, y: np.float32) -> np.float32:
    """Return atan2(|y|, x) / pi to within a degree, by a cubic that vectorises."""
    one, half = np.float32(1), np.float32(0.5)
    ratio = x / (abs(x) + abs(y) + np.float32(1e-3))
    return half - ratio * (half + np.float32(0.46) * (abs(ratio) - half) * (one - abs(ratio)))


@kernel
def _fine_histograms(grey: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, size = grey.shape
    single, side = np.float32, PATCH_SIDE
    cells, rings = (
        np.zeros((count, FINE * FINE, ORIENTATIONS), single),
        np.zeros((count, FINE, BEARINGS), single),
    )
    strengths, angles, bearings = np.zeros(size, single), np.zeros(size, single), np.zeros(size, single)
    across, down = _ACROSS[side:], _DOWN[side:]
    for index in range(count):
        above, weight = grey[index], weights[index, side:]
        left, right, below = above[side - 1 :], above[side + 1 :], above[2 * side :]
        for i in range(size - 2 * side):
            dx, dy = single(right[i]) - single(left[i]), single(below[i]) - single(above[i])
            belonging = single(OUTSIDE) + single(1 - OUTSIDE) * np.sqrt(weight[i])
            strengths[i] = np.sqrt(dx * dx + dy * dy) * belonging
            angles[i] = _half_turns(-dx if dy < 0 else dx, dy) * single(ORIENTATIONS)
            outward, around = dx * across[i] + dy * down[i], dx * down[i] - dy * across[i]
            bearings[i] = _half_turns(outward, around) * single(BEARINGS - 1.001)
        for y in range(1, side - 1):
            for x in range(1, side - 1):
                at, pixel = np.uint64((y - 1) * side + x), np.uint64(y * side + x)
                cell, ring, strength = _CELL[pixel], _RING[pixel], strengths[at]
                low = np.uint8(angles[at])
                upper = strength * (angles[at] - single(low))
                cells[index, cell, low & (ORIENTATIONS - 1)] += strength - upper
                cells[index, cell, (low + 1) & (ORIENTATIONS - 1)] += upper
                low = np.uint8(bearings[at])
                upper = strength * (bearings[at] - single(low))
                rings[index, ring, low] += strength - upper
                rings[index, ring, np.uint8(low + 1)] += upper
    return cells, rings
