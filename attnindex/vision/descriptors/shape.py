"""Histograms of oriented gradients (HOG), which describe a region's edges on a grid and on rings."""

import numpy as np

from attnindex.jit import Array1, Array2, Array3, f32, helper, kernel, u8, u64
from attnindex.vision.descriptors.patches import PATCH_SIDE

GRID_CELLS = 4  # The grid has this many cells along each side.
ORIENTATION_BINS = 8  # They cover half a turn, so a gradient's sign is ignored.
GRID_BINS = GRID_CELLS * GRID_CELLS // 2 * ORIENTATION_BINS  # The grid is folded in half.
RINGS = 4
RADIAL_BINS = 6  # A ring bins the angle between a gradient and the outward direction, as RIFT does.
RING_BINS = RINGS * RADIAL_BINS
OUTER_RADIUS = 1.15  # The last ring ends this many half-sides out, between the patch's edge and corner.
# An edge outside the mask keeps this weight, because masks miss parts and outlines lie on their rim.
OUTSIDE_WEIGHT = 0.4
# Gradients are first summed in this many fine rings, and fine cells along each side. Linear interpolation
# then spreads these over the final ones.
FINE_DIVISIONS = 8


def _interpolation_weights(count: int) -> np.ndarray:
    """Return the weight of each fine division in each of `count` coarse ones."""
    centres = (np.arange(FINE_DIVISIONS) + 0.5) * count / FINE_DIVISIONS - 0.5
    return np.maximum(1 - abs(centres - np.arange(count)[:, None]), 0).astype(f32)


_CELL_WEIGHTS = _interpolation_weights(GRID_CELLS)
_RING_WEIGHTS = _interpolation_weights(RINGS)

# These tables give each pixel of a flattened patch its position in -1..1, its fine cell and its fine ring.
_X = np.tile((np.arange(PATCH_SIDE, dtype=f32) + 0.5) * 2 / PATCH_SIDE - 1, PATCH_SIDE)
_Y = np.repeat(_X[:PATCH_SIDE], PATCH_SIDE)
_CELL_OF_PIXEL = (((_Y + 1) * FINE_DIVISIONS // 2) * FINE_DIVISIONS + (_X + 1) * FINE_DIVISIONS // 2).astype(
    u8
)
_RING_OF_PIXEL = (
    (np.sqrt(_Y * _Y + _X * _X) * FINE_DIVISIONS / OUTER_RADIUS).clip(max=FINE_DIVISIONS - 1).astype(u8)
)


@kernel
def gradient_histograms(grey: Array3[u8], weights: Array3[f32]) -> Array2[f32]:
    """Return a row for each patch: `GRID_BINS` values for the grid, and then `RING_BINS` for the rings.

    The grid's right half is folded onto its left, so both parts are invariant to mirroring. The rings are
    also invariant to rotation.
    """
    out = np.zeros((len(grey), GRID_BINS + RING_BINS), f32)
    for index in range(len(grey)):
        cells, rings = _fine_histograms(grey[index].ravel(), weights[index].ravel())
        for fine in range(FINE_DIVISIONS * FINE_DIVISIONS):
            for cell in range(GRID_CELLS * GRID_CELLS):
                row, column = cell // GRID_CELLS, cell % GRID_CELLS
                share = (
                    _CELL_WEIGHTS[row, fine // FINE_DIVISIONS] * _CELL_WEIGHTS[column, fine % FINE_DIVISIONS]
                )
                first = (row * (GRID_CELLS // 2) + min(column, GRID_CELLS - 1 - column)) * ORIENTATION_BINS
                for angle in range(ORIENTATION_BINS if share else 0):
                    folded = angle if column < GRID_CELLS // 2 else -angle % ORIENTATION_BINS
                    out[index, first + folded] += share * cells[fine, angle]
        for fine in range(FINE_DIVISIONS):
            for at in range(RING_BINS):
                out[index, GRID_BINS + at] += (
                    _RING_WEIGHTS[at // RADIAL_BINS, fine] * rings[fine, at % RADIAL_BINS]
                )
    return out


@helper
def _fast_atan2(x: f32, y: f32) -> f32:
    """Return atan2(|y|, x) / pi to within a degree, by a cubic approximation that vectorises."""
    one, half = f32(1), f32(0.5)
    ratio = x / (abs(x) + abs(y) + f32(1e-3))
    return half - ratio * (half + f32(0.46) * (abs(ratio) - half) * (one - abs(ratio)))


@helper
def _fine_histograms(grey: Array1[u8], weights: Array1[f32]) -> tuple[Array2[f32], Array2[f32]]:
    """Return one flattened patch's histograms for each fine cell, and for each fine ring."""
    size, side = PATCH_SIDE * PATCH_SIDE, PATCH_SIDE
    cells = np.zeros((FINE_DIVISIONS * FINE_DIVISIONS, ORIENTATION_BINS), f32)
    rings = np.zeros((FINE_DIVISIONS, RADIAL_BINS), f32)
    magnitudes, angles, radial_angles = np.empty(size, f32), np.empty(size, f32), np.empty(size, f32)
    for i in range(side, size - side):
        dx, dy = f32(grey[i + 1]) - f32(grey[i - 1]), f32(grey[i + side]) - f32(grey[i - side])
        magnitudes[i] = np.sqrt(dx * dx + dy * dy) * (
            f32(OUTSIDE_WEIGHT) + f32(1 - OUTSIDE_WEIGHT) * np.sqrt(weights[i])
        )
        angles[i] = _fast_atan2(-dx if dy < 0 else dx, dy) * f32(ORIENTATION_BINS)
        radial, tangential = dx * _X[i] + dy * _Y[i], dx * _Y[i] - dy * _X[i]
        radial_angles[i] = _fast_atan2(radial, tangential) * f32(RADIAL_BINS - 1.001)
    for y in range(1, side - 1):
        for x in range(1, side - 1):
            at = u64(y * side + x)
            cell, ring, magnitude = _CELL_OF_PIXEL[at], _RING_OF_PIXEL[at], magnitudes[at]
            low = u8(angles[at])
            upper = magnitude * (angles[at] - f32(low))
            cells[cell, low & (ORIENTATION_BINS - 1)] += magnitude - upper
            cells[cell, (low + 1) & (ORIENTATION_BINS - 1)] += upper
            low = u8(radial_angles[at])
            upper = magnitude * (radial_angles[at] - f32(low))
            rings[ring, low] += magnitude - upper
            rings[ring, u8(low + 1)] += upper
    return cells, rings
