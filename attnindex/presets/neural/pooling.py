"""Pooling a network's patch features under each region, with the background's patches turned down."""

from collections.abc import Sequence

import numpy as np

from attnindex.presets.neural.layout import POOLED, SCALE, ZERO
from attnindex.presets.neural.network import Features
from attnindex.vision.attention.objectness import GRID_SIDE
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.vision.descriptors.sketch import rotation
from attnindex.vision.maps import average_map, to_unit
from attnindex.vision.regions.segment import Segment
from attnindex.vision.vectors import unit

BORDER_PATCHES = 64  # At most this many stand for the background.
NEAREST_SHARE = 2 / 15  # A patch is compared with this share of them, so an object may touch the frame.
LEAST_CONTRAST = 0.01  # A region that lies all on background still gets a vector.
CONTRAST_POWER = 2.5  # On a patch's contrast, as its weight. From 2 to 3 is about as good.
COVER_POWER = 2  # A patch that an object only partly covers mostly describes what is around it.
SUMMARY = 0.8  # The weight of the network's summary beside 1 for the patches. On objects, it only hurt.


def pool(features: Features, segments: Sequence[Segment]) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's `POOLED` bytes, and one byte for how much it stands out from the border."""
    height, width, depth = features.grid.shape
    patches = _unit(features.grid)
    contrast = patch_contrast(patches).ravel()
    fine = [segment.on_grid((GRID_SIDE, GRID_SIDE)) for segment in segments]
    cover = np.array([average_map(m, (width, height)).ravel() for m in fine])
    standing_out = cover @ contrast / np.maximum(cover.sum(axis=1), 1e-30)
    cover[FIRST_OBJECT:] **= COVER_POWER
    cover[ATTENDED:] *= contrast**CONTRAST_POWER
    vectors = _unit(cover @ patches.reshape(-1, depth))
    if segments[SCENE].weights.all():  # Otherwise the user ignores a part, which the summary has seen.
        vectors[:FIRST_OBJECT] += SUMMARY * _unit(features.summary)
    stored = np.rint(ZERO + SCALE * _unit(vectors @ rotation(depth, POOLED))).clip(0, 255)
    return stored.astype(np.uint8), np.rint(255 * standing_out).clip(1, 255).astype(np.uint8)


def patch_contrast(patches: np.ndarray) -> np.ndarray:
    """Return how unlike the nearest border patches each of a grid of unit vectors is; the most gets 1."""
    is_border = np.ones(patches.shape[:2], bool)
    is_border[1:-1, 1:-1] = False
    border = patches[is_border]
    border = border[:: -(-len(border) // BORDER_PATCHES)]
    nearest = np.sort(patches @ border.T)[..., -max(round(NEAREST_SHARE * len(border)), 1) :]
    # The floor is above rounding error, which must not pick out patches in a plain picture.
    return to_unit((1 - nearest.mean(axis=2)).clip(1e-4)).clip(LEAST_CONTRAST)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """Scale in float64, since a network's numbers may be of any size."""
    return unit(vectors.astype(float), floor=1e-300).astype(np.float32)
