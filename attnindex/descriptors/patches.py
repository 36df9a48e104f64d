"""Cutting each region out at one size, so that its descriptor does not depend on its scale."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from attnindex.attention.feature_maps import halve
from attnindex.regions.segment import Segment, cells_of

PATCH_SIDE = 48  # 64 and 96 are slower, and no more accurate.


def cut_patches(pixels: np.ndarray, segments: Sequence[Segment]) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's RGB pixels and its weights, resampled to squares of `PATCH_SIDE`."""
    patches = np.empty((len(segments), PATCH_SIDE, PATCH_SIDE, 3), np.uint8)
    weights = np.empty((len(segments), PATCH_SIDE, PATCH_SIDE), np.float32)
    pyramid = [pixels]
    for segment, patch, weight in zip(segments, patches, weights, strict=True):
        x0, y0, x1, y1 = segment.box
        side = math.sqrt((x1 - x0) * pixels.shape[1] * (y1 - y0) * pixels.shape[0])
        # Bilinear sampling aliases when it skips pixels, so large boxes are cut from a reduced copy.
        level = max(int(math.log2(side / PATCH_SIDE) + 0.4), 0)
        while len(pyramid) <= level:
            pyramid.append(halve(pyramid[-1]))
        source = pyramid[level]
        cv2.resize(source[cells_of(segment.box, source.shape)], (PATCH_SIDE, PATCH_SIDE), patch)
        cv2.resize(segment.weights, (PATCH_SIDE, PATCH_SIDE), weight)
    return patches, weights
