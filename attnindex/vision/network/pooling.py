"""Pooling a network's grid of patch features under regions.

The results are stored, so every sum is taken in a fixed order by a strict kernel, and none by BLAS.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.jit import Array2, f32, f64, kernel
from attnindex.vision.attention.objectness import GRID_SIDE
from attnindex.vision.maps import TINY, to_unit
from attnindex.vision.regions.segment import Segment

BORDER_PATCHES = 64  # At most this many stand for the background.
NEAREST_SHARE = 2 / 15  # A patch is compared with this share of them, so an object may touch the frame.
LEAST_CONTRAST = 0.01  # A region that lies all on background still gets a vector.
STANDING_OUT_POWER = 4  # On how much a region stands out to the network, as a factor on its attention.


class Coverage(NamedTuple):
    """How regions lie on a grid of patches, which are counted row by row.

    Attributes
    ----------
    cover
        (regions, patches) float32: each region's mean weight in each patch.
    contrast
        How unlike the border each patch is, in 0..1.
    standing_out
        The mean contrast under each region.
    """

    cover: np.ndarray
    contrast: np.ndarray
    standing_out: np.ndarray

    @classmethod
    def of(cls, grid: np.ndarray, segments: Sequence[Segment]) -> Self:
        """Lay `segments` over an (h, w, d) float32 grid that spans their picture."""
        fine = [segment.on_grid((GRID_SIDE, GRID_SIDE)) for segment in segments]
        cover = np.array([average_map(weights, grid.shape[1::-1]).ravel() for weights in fine])
        contrast = patch_contrast(grid).ravel()
        weighted, areas = product(cover, np.column_stack([contrast, np.ones_like(contrast)])).T
        return cls(cover, contrast, weighted / np.maximum(areas, TINY))


def patch_contrast(grid: np.ndarray) -> np.ndarray:
    """Return how unlike the nearest border patches each patch of a grid is, by angle; the most gets 1."""
    patches, is_border = unit_rows(grid.reshape(-1, grid.shape[2])), np.ones(grid.shape[:2], bool)
    is_border[1:-1, 1:-1] = False
    border = patches[is_border.ravel()]
    border = border[:: -(-len(border) // BORDER_PATCHES)]
    count = max(round(NEAREST_SHARE * len(border)), 1)
    nearest = product(np.sort(product(patches, border.T))[:, -count:], np.full((count, 1), 1 / count, f32))
    # The floor is above rounding error, which must not pick out patches in a plain picture.
    return to_unit((1 - nearest).clip(1e-4)).clip(LEAST_CONTRAST).reshape(grid.shape[:2])


def pooled(weights: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Return, for each row of `weights`, the direction of the weighted sum of (patches, d) features."""
    return unit_rows(product(weights, patches))


@kernel
def product(left: Array2[f32], right: Array2[f32]) -> Array2[f32]:
    """Return the matrix product. Zeros in `left` cost nothing, and most masks and ReLU features are 0."""
    out = np.zeros((len(left), right.shape[1]), f32)
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            if factor != 0:
                for column in range(right.shape[1]):
                    out[row, column] += factor * right[inner, column]
    return out


@kernel
def unit_rows(vectors: Array2[f32]) -> Array2[f32]:
    """Scale each row to length 1, unless it is 0. Lengths are float64, since features may be of any size."""
    out = np.empty(vectors.shape, f32)
    for row in range(len(vectors)):
        energy = 1e-300
        for column in range(vectors.shape[1]):
            energy += f64(vectors[row, column]) * f64(vectors[row, column])
        scale = 1 / math.sqrt(energy)
        for column in range(vectors.shape[1]):
            out[row, column] = vectors[row, column] * scale
    return out
