"""The network's part of each region's descriptor, in which background patches are weighted down."""

from collections.abc import Sequence

import numpy as np

from attnindex.presets.neural.layout import FEATURE_SCALE, FEATURES, ZERO_POINT
from attnindex.presets.neural.network import Features
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.vision.descriptors.simhash import rotation
from attnindex.vision.network.pooling import l2_normalise_rows, pool_features, region_coverage
from attnindex.vision.regions.masks import RegionMask
from attnindex.vision.vectors import l2_normalise

PATCH_CONTRAST_POWER = 2.5  # A patch is weighted by its contrast to this power. From 2 to 3 is about as good.
COVER_POWER = 2  # A patch that an object only partly covers mostly describes what is around it.
# The network's summary (the class token) is added to the scene and the attended region with this weight,
# beside 1 for the pooled patches. On objects it lowers accuracy.
SUMMARY_WEIGHT = 0.8


def region_features(features: Features, regions: Sequence[RegionMask]) -> tuple[np.ndarray, np.ndarray]:
    """Return each region's `FEATURES` bytes, and one more byte for its contrast with the border."""
    depth = features.grid.shape[2]
    cover, patch_contrasts, region_contrasts = region_coverage(features.grid, regions)
    cover[FIRST_OBJECT:] **= COVER_POWER
    cover[ATTENDED:] *= patch_contrasts**PATCH_CONTRAST_POWER
    vectors = pool_features(cover, l2_normalise_rows(features.grid.reshape(-1, depth)))
    if regions[SCENE].weights.all():  # Otherwise the summary covers a part that the user ignores.
        vectors[:FIRST_OBJECT] += SUMMARY_WEIGHT * l2_normalise_rows(features.summary[None])
    stored = np.rint(ZERO_POINT + FEATURE_SCALE * l2_normalise(vectors @ rotation(depth, FEATURES))).clip(
        0, 255
    )
    return stored.astype(np.uint8), np.rint(255 * region_contrasts).clip(1, 255).astype(np.uint8)
