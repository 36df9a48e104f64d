"""Li et al., section 3.1: saliency by iterated normalisation with a global term, and its regions."""

from functools import lru_cache

import cv2
import numpy as np

from attnindex.vision.attention.feature_maps import CHANNEL, CHANNEL_COUNT, centre_surround
from attnindex.vision.attention.itti_koch import SILENCE, Attention, normalisation_gains
from attnindex.vision.maps import to_unit
from attnindex.vision.regions.segment import Segment, from_mask

# A receptive field is a centre less a share of its surround; at half, flat colour still responds.
CENTRE_SIGMA, SURROUND_SIGMA, SURROUND_SHARE = 0.7, 2.1, 0.5
DARK = 0.1  # Hue is not seen below this brightness, so eq. 1 and 2 divide by no less.

EXCITATION, INHIBITION = (0.5, 0.02), (1.5, 0.25)  # Eq. 4: c, and sigma as a share of the longer side.
BIAS, ITERATIONS = 0.02, 3  # Itti's constant; with more iterations only one peak survives.
GLOBAL_SHARE = 0.6  # Of the final map, for eq. 5. The paper gives none.


def li_attention(pixels: np.ndarray) -> Attention:
    """Return the attention of an RGB picture at working size, at a quarter of that size."""
    small = cv2.pyrDown(cv2.pyrDown(pixels))
    maps = centre_surround(receptive_fields(small))
    size = maps.stacks[1].shape[:0:-1]
    sums = np.zeros((CHANNEL_COUNT, *size[::-1]), np.float32)
    for stack in maps.stacks:
        for channel, values in zip(CHANNEL, compete(stack), strict=False):
            sums[channel] += cv2.resize(values, size)
    features = np.stack([sums[0], sums[1] + sums[2], compete(sums[3:]).sum(axis=0)])
    conspicuity = np.stack([cv2.resize(values, small.shape[1::-1]) for values in compete(features)])
    local = to_unit(conspicuity.sum(axis=0))
    saliency = (1 - GLOBAL_SHARE) * local + GLOBAL_SHARE * global_contrast(small)
    return Attention(maps, normalisation_gains(maps.maxima, maps.local_maxima), conspicuity, saliency)


def receptive_fields(pixels: np.ndarray) -> np.ndarray:
    """Return intensity, and the responses of red-green and blue-yellow double-opponent cells (eq. 1 to 3)."""
    cones = pixels / np.float32(255)
    centre, surround = (cv2.GaussianBlur(cones, (0, 0), sigma) for sigma in (CENTRE_SIGMA, SURROUND_SIGMA))
    r, g, b = cv2.split(centre - SURROUND_SHARE * surround)
    brightness = np.maximum(surround.max(axis=2), np.maximum(centre.max(axis=2), DARK))
    return np.stack([cones.mean(axis=2), (r - g) / brightness, (b - np.minimum(r, g)) / brightness])


def compete(stack: np.ndarray) -> np.ndarray:
    """Scale each map to 0..1, then let near places excite and far ones inhibit each other (eq. 4)."""
    _, height, width = stack.shape
    highest = stack.max(axis=(1, 2), keepdims=True)
    stack = stack * (highest > SILENCE) / np.maximum(highest, SILENCE)
    for _ in range(ITERATIONS):
        excited, inhibited = (
            gain**2
            * _blur(height, sigma * max(height, width))
            @ stack
            @ _blur(width, sigma * max(height, width)).T
            for gain, sigma in (EXCITATION, INHIBITION)
        )
        stack = np.maximum(stack + excited - inhibited - BIAS, 0)
    return stack


@lru_cache(256)
def _blur(length: int, sigma: float) -> np.ndarray:
    """Return a Gaussian filter as a matrix. Its rows sum to 1, so the border is inhibited like the rest."""
    at = np.arange(length)
    taps = np.exp(-((at[:, None] - at) ** 2) / (2 * sigma**2))
    # Tiny taps would make subnormal products, which are slow.
    return (taps / taps.sum(axis=1, keepdims=True)).round(7).astype(np.float32)


def global_contrast(pixels: np.ndarray) -> np.ndarray:
    """Return each smoothed pixel's squared distance from the mean colour in Lab (eq. 5), scaled to 0..1."""
    lab = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2Lab)
    squares = np.square(cv2.GaussianBlur(lab, (3, 3), 0) - lab.mean(axis=(0, 1), dtype=float)).sum(axis=2)
    # A distance below 1 cannot be seen, and is not stretched.
    return to_unit((squares * (squares.max() > 1)).astype(np.float32))


THRESHOLD = 0.12  # Of the highest saliency: where a region ends. It is low because eq. 5 is a square.
FOCUS = 0.5  # A region must hold a focus of attention, which is at least this salient.
SMALLEST_SHARE = 0.004  # Of the picture. A smaller region has too few local features to describe.
MOST_REGIONS = 8


def regions_by_area(saliency: np.ndarray) -> list[Segment]:
    """Return regions, the largest first. The attention of each is its share of their area (eq. 6)."""
    saliency = to_unit(saliency)
    _, labels, measures, _ = cv2.connectedComponentsWithStats((saliency > THRESHOLD).view(np.uint8))
    areas, focused = measures[:, cv2.CC_STAT_AREA], np.unique(labels[saliency >= FOCUS]).astype(int)
    kept = focused[areas[focused] >= SMALLEST_SHARE * saliency.size]
    kept = kept[np.argsort(-areas[kept], kind="stable")[:MOST_REGIONS]]
    return [from_mask(labels == label, saliency, areas[label] / areas[kept].sum()) for label in kept]
