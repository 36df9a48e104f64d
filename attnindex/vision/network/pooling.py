"""Masked average pooling of a network's patch features under regions.

The results are stored, so a kernel takes every sum in a fixed order, and BLAS is not used.
"""

import math
from collections.abc import Sequence

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.jit import Array2, f32, f64, kernel
from attnindex.vision.attention.objectness import OBJECTNESS_SIDE
from attnindex.vision.maps import MIN_DIVISOR, normalise_max
from attnindex.vision.regions.masks import RegionMask

MAX_BORDER_PATCHES = 64  # At most this many patches of the border model the background.
# A patch is compared only with this share of them, the most similar, so that an object may touch the frame.
NEAREST_BORDER_SHARE = 2 / 15
MIN_PATCH_CONTRAST = 0.01  # A region that lies wholly on the background still gets a vector.


def region_coverage(
    grid: np.ndarray, regions: Sequence[RegionMask]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay regions over an (h, w, d) float32 grid of patch features that spans their picture.

    Returns
    -------
    cover
        Each region's mean weight in each patch, as (regions, patches) float32. Patches go row by row.
    patch_contrasts
        How unlike the border each patch is, in 0..1.
    region_contrasts
        The mean of those contrasts under each region.
    """
    fine = [region.on_grid((OBJECTNESS_SIDE, OBJECTNESS_SIDE)) for region in regions]
    cover = np.array([average_map(weights, grid.shape[1::-1]).ravel() for weights in fine])
    contrast = patch_contrast(grid).ravel()
    weighted, areas = ordered_matmul(cover, np.column_stack([contrast, np.ones_like(contrast)])).T
    return cover, contrast, weighted / np.maximum(areas, MIN_DIVISOR)


def patch_contrast(grid: np.ndarray) -> np.ndarray:
    """Return each patch's cosine distance to its nearest border patches, scaled so that the maximum is 1."""
    patches, is_border = l2_normalise_rows(grid.reshape(-1, grid.shape[2])), np.ones(grid.shape[:2], bool)
    is_border[1:-1, 1:-1] = False
    border = patches[is_border.ravel()]
    border = border[:: -(-len(border) // MAX_BORDER_PATCHES)]
    count = max(round(NEAREST_BORDER_SHARE * len(border)), 1)
    nearest = ordered_matmul(
        np.sort(ordered_matmul(patches, border.T))[:, -count:], np.full((count, 1), 1 / count, f32)
    )
    # The floor is above rounding error, which must not pick out patches in a plain picture.
    return normalise_max((1 - nearest).clip(1e-4)).clip(MIN_PATCH_CONTRAST).reshape(grid.shape[:2])


def pool_features(weights: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Return the L2-normalised weighted sum of (patches, d) features, for each row of `weights`."""
    return l2_normalise_rows(ordered_matmul(weights, patches))


@kernel
def ordered_matmul(left: Array2[f32], right: Array2[f32]) -> Array2[f32]:
    """Return the matrix product. It skips zeros in `left`, since masks and ReLU features are mostly 0."""
    out = np.zeros((len(left), right.shape[1]), f32)
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            if factor != 0:
                for column in range(right.shape[1]):
                    out[row, column] += factor * right[inner, column]
    return out


@kernel
def l2_normalise_rows(vectors: Array2[f32]) -> Array2[f32]:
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
