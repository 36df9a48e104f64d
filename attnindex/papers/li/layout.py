"""The stored descriptor of "bof", which is a region's mean SIFT feature, and how its code is made."""

import numpy as np

from attnindex.vision.descriptors.simhash import SimHash

SIFT_LENGTH = 128

# `TYPICAL` is roughly the mean SIFT feature of everyday photos, as cells by orientations. SIFT rotates a
# patch so that its dominant orientation comes first, and so the lower two rows of cells mirror the upper two.
_UPPER_CELLS = np.array(
    [
        [
            [54, 46, 42, 42, 46, 34, 29, 35],
            [94, 64, 43, 38, 42, 32, 34, 54],
            [96, 58, 37, 34, 38, 35, 42, 64],
            [56, 37, 29, 32, 42, 38, 40, 46],
        ],
        [
            [67, 48, 42, 48, 58, 42, 33, 42],
            [124, 72, 46, 50, 55, 42, 38, 69],
            [128, 74, 40, 40, 50, 43, 43, 72],
            [72, 43, 32, 38, 51, 45, 42, 50],
        ],
    ],
    np.float32,
)
TYPICAL = np.concatenate([_UPPER_CELLS, _UPPER_CELLS[::-1, :, -np.arange(8)]]).ravel()

# The codebook changes with the collection, so the codes are made of each region's mean feature.
SIMHASH = SimHash(typical=TYPICAL, weights=np.ones_like(TYPICAL), scene_weights=np.ones_like(TYPICAL))


def unpack_features(features: np.ndarray) -> np.ndarray:
    """Return packed features as float32 rows of `SIFT_LENGTH` integers."""
    return np.hstack([features >> 4, features & 15]).astype(np.float32)
