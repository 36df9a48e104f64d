"""Regions seeded by Itti-Koch peaks and bounded by Stentiford's map (Marques et al., section 3.3.2)."""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.morphology import closing, opening

from attnindex.vision.attention.itti_koch import MIN_CONTRAST
from attnindex.vision.maps import normalise_max
from attnindex.vision.regions.masks import RegionMask, from_mask

SEED_THRESHOLD = 190 / 255  # A seed has this share of the highest saliency. It is the paper's best value.
NOVELTY_THRESHOLD = 0.8  # A region's bounds have this share of the maximum of Stentiford's map.
# A seed for which that map gives no bounds gets a square of this share of the picture.
SQUARE_AREA_SHARE = 0.05
MAX_AREA_SHARE = 0.4  # A larger component of that map is busy background, and no object.
MAX_REGIONS = 8  # This many fit a code.


def seeded_regions(
    saliency: np.ndarray, novelty: np.ndarray, *, threshold: float = SEED_THRESHOLD
) -> list[RegionMask]:
    """Return regions on the grid of `novelty`, the most salient first. Their attention is their peak."""
    if saliency.max() <= MIN_CONTRAST:
        return []
    saliency = normalise_max(cv2.resize(saliency, novelty.shape[::-1]))
    bounds = binary_fill_holes(closing(normalise_max(novelty) > NOVELTY_THRESHOLD, np.ones((3, 3), bool)))
    components = cv2.connectedComponents(opening(bounds, np.ones((5, 5), bool)).view(np.uint8))[1]
    count, blobs, _, centroids = cv2.connectedComponentsWithStats(_remove_spurs(saliency > threshold))
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, blobs.ravel().astype(int), saliency.ravel())
    regions: list[RegionMask] = []
    taken = np.zeros(novelty.shape, bool)
    for blob in (np.argsort(-peaks[1:], kind="stable") + 1).tolist():
        seed = blobs == blob
        if len(regions) < MAX_REGIONS and not taken[seed].any():  # Peaks on one object make one region.
            mask = _grow_seed(seed, centroids[blob], components, bounds)
            regions.append(from_mask(mask, saliency, min(float(peaks[blob]), 1)))
            taken |= mask
    return regions


def _remove_spurs(seeds: np.ndarray) -> np.ndarray:
    """Remove isolated pixels and spurs, which are the pixels with fewer than two neighbours."""
    ones = seeds.view(np.uint8)
    return ones * (cv2.boxFilter(ones, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) > 2)


def _grow_seed(
    seed: np.ndarray, centroid: np.ndarray, components: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Return the pruned component that a seed overlaps most, or else what a square around it holds."""
    overlaps = np.bincount(components[seed], minlength=2)[1:]
    component = components == overlaps.argmax() + 1
    if overlaps.any() and component.mean() <= MAX_AREA_SHARE:
        return component
    half_side, (y, x) = (SQUARE_AREA_SHARE * seed.size) ** 0.5 / 2, np.indices(seed.shape)
    square = (abs(x - centroid[0]) <= half_side) & (abs(y - centroid[1]) <= half_side)
    return seed | (square & bounds if bounds[seed].any() else square)
