"""Regions seeded by Itti-Koch peaks and bounded by Stentiford's map (Marques et al., section 3.3.2)."""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.morphology import closing, opening

from attnindex.vision.attention.itti_koch import SILENCE
from attnindex.vision.maps import to_unit
from attnindex.vision.regions.segment import Segment, from_mask

THRESHOLD = 190 / 255  # On saliency, of its maximum: the paper's best value.
NOVELTY_THRESHOLD = 0.8  # On Stentiford's map, of its maximum.
SQUARE_SHARE = 0.05  # Of the picture: the square about a seed for which that map gives no bounds.
LARGEST_SHARE = 0.4  # A larger part of that map is busy background, and no object.
MOST_REGIONS = 8

_CLOSING, _PRUNING = np.ones((3, 3), bool), np.ones((5, 5), bool)


def seeded_regions(
    saliency: np.ndarray, novelty: np.ndarray, *, threshold: float = THRESHOLD
) -> list[Segment]:
    """Return regions on the grid of `novelty`, the most salient first. Their attention is their peak."""
    if saliency.max() <= SILENCE:
        return []
    saliency = to_unit(cv2.resize(saliency, novelty.shape[::-1]))
    bounds = binary_fill_holes(closing(to_unit(novelty) > NOVELTY_THRESHOLD, _CLOSING))
    areas = cv2.connectedComponents(opening(bounds, _PRUNING).view(np.uint8))[1]
    count, blobs, _, centroids = cv2.connectedComponentsWithStats(_cleaned(saliency > threshold))
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, blobs.ravel().astype(int), saliency.ravel())
    segments: list[Segment] = []
    taken = np.zeros(novelty.shape, bool)
    for blob in (np.argsort(-peaks[1:], kind="stable") + 1).tolist():
        seed = blobs == blob
        if len(segments) < MOST_REGIONS and not taken[seed].any():  # Peaks on one object make one region.
            mask = _grown(seed, centroids[blob], areas, bounds)
            segments.append(from_mask(mask, saliency, min(float(peaks[blob]), 1)))
            taken |= mask
    return segments


def _cleaned(seeds: np.ndarray) -> np.ndarray:
    """Remove isolated pixels and spurs, which have no neighbour or one."""
    ones = seeds.view(np.uint8)
    return ones * (cv2.boxFilter(ones, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) > 2)


def _grown(seed: np.ndarray, centroid: np.ndarray, areas: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the pruned area that a seed overlaps most, or else what a square about it holds."""
    overlaps = np.bincount(areas[seed], minlength=2)[1:]
    area = areas == overlaps.argmax() + 1
    if overlaps.any() and area.mean() <= LARGEST_SHARE:
        return area
    reach, (y, x) = (SQUARE_SHARE * seed.size) ** 0.5 / 2, np.indices(seed.shape)
    square = (abs(x - centroid[0]) <= reach) & (abs(y - centroid[1]) <= reach)
    return seed | (square & bounds if bounds[seed].any() else square)
