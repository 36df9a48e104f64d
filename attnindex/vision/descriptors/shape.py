"""Histograms of gradient direction: the layout of a region's edges, on a grid and on rings."""

import numpy as np

from attnindex.jit import Array1, Array2, Array3, f32, helper, kernel, u8, u64
from attnindex.vision.descriptors.patches import PATCH_SIDE

CELLS, ORIENTATIONS = 4, 8
RINGS, BEARINGS = 4, 6  # A bearing is the angle between a gradient and the way out from the centre.
GRID_BINS, RING_BINS = CELLS * CELLS // 2 * ORIENTATIONS, RINGS * BEARINGS
OUTSIDE = 0.4  # The weight of an edge off the mask: masks miss parts, and outlines lie on their rim.
FINE = 8  # Gradients are summed in this many cells a side, and rings, and then shared out linearly.
OUTER_RADIUS = 1.15  # Of the last ring, in half-sides: between the patch's edge and its corner.


def _shares(count: int) -> np.ndarray:
    centres = (np.arange(FINE) + 0.5) * count / FINE - 0.5
    return np.maximum(1 - abs(centres - np.arange(count)[:, None]), 0).astype(f32)


_CELL_SHARES, _RING_SHARES = _shares(CELLS), _shares(RINGS)
_DOWN, _ACROSS = (np.indices((PATCH_SIDE, PATCH_SIDE), f32).reshape(2, -1) + 0.5) * 2 / PATCH_SIDE - 1
_CELL = (((_DOWN + 1) * FINE // 2) * FINE + (_ACROSS + 1) * FINE // 2).astype(u8)
_RING = (np.sqrt(_DOWN * _DOWN + _ACROSS * _ACROSS) * FINE / OUTER_RADIUS).clip(max=FINE - 1).astype(u8)


@kernel
def gradient_histograms(grey: Array3[u8], weights: Array3[f32]) -> Array2[f32]:
    """Return for each patch the `GRID_BINS` of its histograms on the grid, then the `RING_BINS`.

    The grid's right half is folded onto its left, so neither changes when the object faces the other
    way. The rings do not change when it turns, either.
    """
    out = np.zeros((len(grey), GRID_BINS + RING_BINS), f32)
    for index in range(len(grey)):
        cells, rings = fine_histograms(grey[index].ravel(), weights[index].ravel())
        for fine in range(FINE * FINE):
            for cell in range(CELLS * CELLS):
                row, column = cell // CELLS, cell % CELLS
                share = _CELL_SHARES[row, fine // FINE] * _CELL_SHARES[column, fine % FINE]
                first = (row * (CELLS // 2) + min(column, CELLS - 1 - column)) * ORIENTATIONS
                for angle in range(ORIENTATIONS if share else 0):
                    folded = angle if column < CELLS // 2 else -angle % ORIENTATIONS
                    out[index, first + folded] += share * cells[fine, angle]
        for fine in range(FINE):
            for at in range(RING_BINS):
                out[index, GRID_BINS + at] += _RING_SHARES[at // BEARINGS, fine] * rings[fine, at % BEARINGS]
    return out


@helper
def _half_turns(x: f32, y: f32) -> f32:
    """Return atan2(|y|, x) / pi to within a degree, by a cubic that vectorises."""
    one, half = f32(1), f32(0.5)
    ratio = x / (abs(x) + abs(y) + f32(1e-3))
    return half - ratio * (half + f32(0.46) * (abs(ratio) - half) * (one - abs(ratio)))


@helper
def fine_histograms(grey: Array1[u8], weights: Array1[f32]) -> tuple[Array2[f32], Array2[f32]]:
    """Return the orientations in each fine cell of one flattened patch, and the bearings in each ring."""
    size, side = PATCH_SIDE * PATCH_SIDE, PATCH_SIDE
    cells, rings = np.zeros((FINE * FINE, ORIENTATIONS), f32), np.zeros((FINE, BEARINGS), f32)
    strengths, angles, bearings = np.empty(size, f32), np.empty(size, f32), np.empty(size, f32)
    for i in range(side, size - side):
        dx, dy = f32(grey[i + 1]) - f32(grey[i - 1]), f32(grey[i + side]) - f32(grey[i - side])
        strengths[i] = np.sqrt(dx * dx + dy * dy) * (f32(OUTSIDE) + f32(1 - OUTSIDE) * np.sqrt(weights[i]))
        angles[i] = _half_turns(-dx if dy < 0 else dx, dy) * f32(ORIENTATIONS)
        outward, around = dx * _ACROSS[i] + dy * _DOWN[i], dx * _DOWN[i] - dy * _ACROSS[i]
        bearings[i] = _half_turns(outward, around) * f32(BEARINGS - 1.001)
    for y in range(1, side - 1):
        for x in range(1, side - 1):
            at = u64(y * side + x)
            cell, ring, strength = _CELL[at], _RING[at], strengths[at]
            low = u8(angles[at])
            upper = strength * (angles[at] - f32(low))
            cells[cell, low & (ORIENTATIONS - 1)] += strength - upper
            cells[cell, (low + 1) & (ORIENTATIONS - 1)] += upper
            low = u8(bearings[at])
            upper = strength * (bearings[at] - f32(low))
            rings[ring, low] += strength - upper
            rings[ring, u8(low + 1)] += upper
    return cells, rings
