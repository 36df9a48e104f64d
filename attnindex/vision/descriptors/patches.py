"""Resampling each region to a patch of one size, which makes its descriptor scale-invariant."""

import math
from collections.abc import Sequence

import numpy as np

from attnindex.geometry.frozen.pictures import halve, sample_box
from attnindex.geometry.windows import cells_between
from attnindex.jit import Array2, Array3, Array4, f64, i64, kernel, u8
from attnindex.vision.regions.masks import RegionMask, square_weights

PATCH_SIDE = 48  # Sides of 64 and 96 are slower, and no more accurate.


def cut_patches(
    pixels: np.ndarray, regions: Sequence[RegionMask], half: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each region's RGB pixels and its weights, resampled to squares of `PATCH_SIDE`."""
    boxes = np.array([region.box for region in regions], f64)
    patches = _sample_patches(pixels, halve(pixels) if half is None else half, boxes)
    return patches, square_weights(regions, PATCH_SIDE)[0]


@kernel
def _sample_patches(pixels: Array3[u8], half: Array3[u8], boxes: Array2[f64]) -> Array4[u8]:
    """Sample each box from a mipmap level near the patch's size, since skipping pixels would alias."""
    levels, deepest = np.empty(len(boxes), i64), 0
    for index in range(len(boxes)):
        box = boxes[index]
        side = math.sqrt((box[2] - box[0]) * pixels.shape[1] * (box[3] - box[1]) * pixels.shape[0])
        levels[index] = max(int(math.log2(side / PATCH_SIDE) + 0.4), 0)
        deepest = max(deepest, levels[index])
    out, source = np.empty((len(boxes), PATCH_SIDE, PATCH_SIDE, 3), u8), pixels
    for level in range(deepest + 1):
        if level == 1:
            source = half
        elif level > 1:
            smaller = np.empty(((source.shape[0] + 1) // 2, (source.shape[1] + 1) // 2, 3), u8)
            sample_box(source, 0, 0, source.shape[1], source.shape[0], smaller)
            source = smaller
        for index in range(len(boxes)):
            if levels[index] == level:
                x0, x1 = cells_between(boxes[index, 0], boxes[index, 2], source.shape[1])
                y0, y1 = cells_between(boxes[index, 1], boxes[index, 3], source.shape[0])
                sample_box(source, x0, y0, x1, y1, out[index])
    return out
