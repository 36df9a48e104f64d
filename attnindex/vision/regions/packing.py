"""Packing regions into the rows in which they are stored, and reading those rows back."""

from collections.abc import Sequence

import numpy as np

from attnindex.images import Box
from attnindex.results import Region
from attnindex.vision.attention.itti_koch import MIN_CONTRAST, Attention
from attnindex.vision.description import MASK_SIDE, UINT16_SCALE, region_dtype
from attnindex.vision.regions.masks import MASK_THRESHOLD, RegionMask, square_weights


def pack_regions(regions: Sequence[RegionMask], descriptors: np.ndarray, attention: Attention) -> np.ndarray:
    """Return one row of `region_dtype` for each region."""
    rows = np.empty(len(regions), region_dtype(descriptors.shape[1]))
    masks, means = square_weights(regions, MASK_SIDE)
    boxes = np.array([region.box for region in regions])
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]) * means
    rows["box"] = boxes * UINT16_SCALE + 0.5
    shares = np.array([[region.attention for region in regions], areas])
    rows["attention"], rows["area"] = np.minimum(np.maximum(shares * UINT16_SCALE + 0.5, 1), UINT16_SCALE)
    responses, rows["winner"] = attention.responses_at(np.array([region.fixation for region in regions]))
    rows["responses"] = responses * (255 / np.maximum(attention.maps.maxima, MIN_CONTRAST)) + 0.5
    masks = masks.reshape(len(rows), -1)
    rows["mask"] = np.packbits(masks >= MASK_THRESHOLD * masks.max(axis=1, keepdims=True), axis=1)
    rows["descriptor"] = descriptors
    return rows


def mask_of(row: np.void) -> np.ndarray:
    """Return a stored region's boolean mask, which covers its box."""
    return np.unpackbits(row["mask"]).reshape(MASK_SIDE, MASK_SIDE).astype(bool)


def box_of(stored: np.ndarray, size: tuple[int, int]) -> Box:
    """Convert a region's `stored` box to pixels of an image of `size`. The result is never empty."""
    x0, y0, x1, y1 = (
        round(v * side / UINT16_SCALE) for v, side in zip(stored.tolist(), size * 2, strict=True)
    )
    x0, y0 = min(x0, size[0] - 1), min(y0, size[1] - 1)
    return x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)


def region_of(row: np.void, size: tuple[int, int]) -> Region:
    """Return a stored region of an image of `size` as users see it."""
    return Region(
        box=box_of(row["box"], size),
        attention=int(row["attention"]) / UINT16_SCALE,
        area=int(row["area"]) / UINT16_SCALE,
        mask=mask_of(row),
    )
