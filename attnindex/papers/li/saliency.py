"""Saliency by iterative normalisation and global contrast, and its regions (Li et al., section 3.1)."""

from functools import lru_cache

import cv2
import numpy as np

from attnindex.vision.attention.feature_maps import CHANNEL_COUNT, centre_surround
from attnindex.vision.attention.itti_koch import MIN_CONTRAST, Attention, normalisation_gains
from attnindex.vision.maps import normalise_max
from attnindex.vision.regions.masks import RegionMask, from_mask

RECEPTIVE_FIELD_SIGMAS = (0.7, 2.1)  # A receptive field is a difference of Gaussians: centre minus surround.
SURROUND_WEIGHT = 0.5  # With half of the surround subtracted, a flat colour still responds.
MIN_BRIGHTNESS = 0.1  # Hue is not seen below this brightness, so eq. 1 and 2 divide by no less.

# Eq. 4 has two Gaussians. Each is given by its gain c, and its sigma as a share of the longer side.
EXCITATION = (0.5, 0.02)
INHIBITION = (1.5, 0.25)
CONSTANT_INHIBITION = 0.02  # This is Itti's value.
NORMALISATION_ITERATIONS = 3  # With more iterations, only one peak survives.
GLOBAL_CONTRAST_SHARE = 0.6  # The share of eq. 5 in the final map. The paper gives none.

REGION_THRESHOLD = 0.12  # A region ends at this share of the highest saliency: low, as eq. 5 is a square.
MIN_FOCUS_SALIENCY = 0.5  # A region must hold a focus of attention, which is at least this salient.
MIN_AREA_SHARE = 0.004  # A region with a smaller share of the picture has too few local features.
MAX_REGIONS = 8  # This many fit a code.


def li_attention(pixels: np.ndarray) -> Attention:
    """Return the attention of an RGB picture at working size. Its maps have a quarter of that size."""
    small = cv2.pyrDown(cv2.pyrDown(pixels))
    maps = centre_surround(receptive_fields(small))
    size = maps.stacks[1].shape[:0:-1]
    sums = np.zeros((CHANNEL_COUNT, *size[::-1]), np.float32)
    for stack in maps.stacks:
        for index, values in enumerate(iterative_normalisation(stack)):
            sums[index % CHANNEL_COUNT] += cv2.resize(values, size)
    features = np.stack([sums[0], sums[1] + sums[2], iterative_normalisation(sums[3:]).sum(axis=0)])
    conspicuity = np.stack(
        [cv2.resize(values, small.shape[1::-1]) for values in iterative_normalisation(features)]
    )
    local = normalise_max(conspicuity.sum(axis=0))
    saliency = (1 - GLOBAL_CONTRAST_SHARE) * local + GLOBAL_CONTRAST_SHARE * global_contrast(small)
    gains = normalisation_gains(maps.maxima, maps.local_maxima)
    return Attention(maps, gains, conspicuity=conspicuity, saliency=saliency)


def receptive_fields(pixels: np.ndarray) -> np.ndarray:
    """Return intensity, and the responses of red-green and blue-yellow double-opponent cells (eq. 1 to 3)."""
    cones = pixels / np.float32(255)
    centre, surround = (cv2.GaussianBlur(cones, (0, 0), sigma) for sigma in RECEPTIVE_FIELD_SIGMAS)
    r, g, b = cv2.split(centre - SURROUND_WEIGHT * surround)
    brightness = np.maximum(surround.max(axis=2), np.maximum(centre.max(axis=2), MIN_BRIGHTNESS))
    return np.stack([cones.mean(axis=2), (r - g) / brightness, (b - np.minimum(r, g)) / brightness])


def iterative_normalisation(stack: np.ndarray) -> np.ndarray:
    """Scale each map to 0..1, and then let near pixels excite and far ones inhibit each other (eq. 4)."""
    _, height, width = stack.shape
    highest = stack.max(axis=(1, 2), keepdims=True)
    stack = stack * (highest > MIN_CONTRAST) / np.maximum(highest, MIN_CONTRAST)
    for _ in range(NORMALISATION_ITERATIONS):
        excited, inhibited = (
            gain**2
            * _gaussian_matrix(height, sigma * max(height, width))
            @ stack
            @ _gaussian_matrix(width, sigma * max(height, width)).T
            for gain, sigma in (EXCITATION, INHIBITION)
        )
        stack = np.maximum(stack + excited - inhibited - CONSTANT_INHIBITION, 0)
    return stack


@lru_cache(256)
def _gaussian_matrix(length: int, sigma: float) -> np.ndarray:
    """Return a Gaussian filter as a matrix. Its rows sum to 1, so the border is inhibited like the rest."""
    at = np.arange(length)
    taps = np.exp(-((at[:, None] - at) ** 2) / (2 * sigma**2))
    # Tiny taps would make subnormal products, which are slow.
    return (taps / taps.sum(axis=1, keepdims=True)).round(7).astype(np.float32)


def global_contrast(pixels: np.ndarray) -> np.ndarray:
    """Return each smoothed pixel's squared distance from the mean colour in Lab (eq. 5), scaled to 0..1."""
    lab = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2Lab)
    squares = np.square(cv2.GaussianBlur(lab, (3, 3), 0) - lab.mean(axis=(0, 1), dtype=float)).sum(axis=2)
    # A Lab distance below 1 cannot be seen, and is not stretched to full range.
    return normalise_max((squares * (squares.max() > 1)).astype(np.float32))


def regions_by_area(saliency: np.ndarray) -> list[RegionMask]:
    """Return regions, the largest first. The attention of each is its share of their area (eq. 6)."""
    saliency = normalise_max(saliency)
    _, labels, measures, _ = cv2.connectedComponentsWithStats((saliency > REGION_THRESHOLD).view(np.uint8))
    areas = measures[:, cv2.CC_STAT_AREA]
    focused = np.unique(labels[saliency >= MIN_FOCUS_SALIENCY]).astype(int)
    kept = focused[areas[focused] >= MIN_AREA_SHARE * saliency.size]
    kept = kept[np.argsort(-areas[kept], kind="stable")[:MAX_REGIONS]]
    return [from_mask(labels == label, saliency, areas[label] / areas[kept].sum()) for label in kept]
