"""The network's part of each region's descriptor, with the background's patches turned down."""

from collections.abc import Sequence

import numpy as np

from attnindex.presets.neural.layout import POOLED, SCALE, ZERO
from attnindex.presets.neural.network import Features
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.vision.descriptors.sketch import rotation
from attnindex.vision.network.pooling import Coverage, pooled, unit_rows
from attnindex.vision.regions.segment import Segment
from attnindex.vision.vectors import unit

CONTRAST_POWER = 2.5  # On a patch's contrast, as its weight. From 2 to 3 is about as good.
COVER_POWER = 2  # A patch that an object only partly covers mostly describes what is around it.
SUMMARY = 0.8  # The weight of the network's summary beside 1 for the patches. On objects, it only hurt.


def region_features(features: Features, segments: Sequence[Segment]) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's `POOLED` bytes, and one byte for how much it stands out from the border."""
    depth = features.grid.shape[2]
    cover, contrast, standing_out = Coverage.of(features.grid, segments)
    cover[FIRST_OBJECT:] **= COVER_POWER
    cover[ATTENDED:] *= contrast**CONTRAST_POWER
    vectors = pooled(cover, unit_rows(features.grid.reshape(-1, depth)))
    if segments[SCENE].weights.all():  # Otherwise the user ignores a part, which the summary has seen.
        vectors[:FIRST_OBJECT] += SUMMARY * unit_rows(features.summary[None])
    stored = np.rint(ZERO + SCALE * unit(vectors @ rotation(depth, POOLED))).clip(0, 255)
    return stored.astype(np.uint8), np.rint(255 * standing_out).clip(1, 255).astype(np.uint8)
