"""Between segments and the rows in which they are stored."""

from collections.abc import Sequence

import cv2
import numpy as np

from attnindex.attention.itti_koch import SILENCE, Attention
from attnindex.description import MASK_SIDE, UNIT, region_dtype
from attnindex.images import Box
from attnindex.regions.segment import MASK_LEVEL, Segment
from attnindex.results import Region


def pack(segments: Sequence[Segment], descriptors: np.ndarray, attention: Attention) -> np.ndarray:
    """Return one row of `region_dtype` for each segment."""
    rows = np.empty(len(segments), region_dtype(descriptors.shape[1]))
    numbers = np.array([(*s.box, s.attention, s.area) for s in segments]) * UNIT + 0.5
    rows["box"] = numbers[:, :4]
    rows["attention"], rows["area"] = numbers[:, 4:].clip(1, UNIT).T
    points = np.array([segment.fixation for segment in segments])
    responses = attention.maps.at(points)
    rows["winner"] = attention.winners(points, responses)
    rows["responses"] = responses * (255 / np.maximum(attention.maps.maxima, SILENCE)) + 0.5
    masks = np.array([cv2.resize(s.weights, (MASK_SIDE, MASK_SIDE)) for s in segments]).reshape(len(rows), -1)
    rows["mask"] = np.packbits(masks >= MASK_LEVEL * masks.max(axis=1, keepdims=True), axis=1)
    rows["descriptor"] = descriptors
    return rows


def mask_of(row: np.void) -> np.ndarray:
    """Return a stored region's boolean mask, which covers its box."""
    return np.unpackbits(row["mask"]).reshape(MASK_SIDE, MASK_SIDE).astype(bool)


def box_of(stored: np.ndarray, size: tuple[int, int]) -> Box:
    """Return a region's `stored` box, never empty, in pixels of an image of `size`."""
    x0, y0, x1, y1 = (round(v * side / UNIT) for v, side in zip(stored.tolist(), size * 2, strict=True))
    x0, y0 = min(x0, size[0] - 1), min(y0, size[1] - 1)
    return x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)


def region_of(row: np.void, size: tuple[int, int]) -> Region:
    """Return a stored region of an image of `size` as users see it."""
    return Region(
        box_of(row["box"], size), int(row["attention"]) / UNIT, int(row["area"]) / UNIT, mask_of(row)
    )
