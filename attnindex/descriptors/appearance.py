"""The default descriptor: colour, shape and texture, side by side.

Colour co-occurrence, and colour by rings or rows, add nothing to it across sets.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from attnindex.descriptors.hsv import colour_histograms, white_balance
from attnindex.descriptors.patches import PATCH_SIDE, cut_patches
from attnindex.descriptors.shape import gradient_histograms
from attnindex.descriptors.texture import texture_histograms
from attnindex.jit import kernel
from attnindex.regions.segment import Segment

ASPECT_BINS, ASPECT_STEP = 5, 0.62  # Soft bins of the log of a box's aspect ratio, which patches lose.
COLOUR_POWER = 0.42  # A little below the square root, so that a small patch of a telling colour counts.


def quantise(histograms: np.ndarray, power: float = 0.5) -> np.ndarray:
    """Return each row raised to `power` and scaled to length 255, as uint8.

    With square roots, the dot product of two rows is their Bhattacharyya coefficient.
    """
    return _quantise(np.ascontiguousarray(histograms, np.float32), np.float32(power))


@kernel
def _quantise(histograms: np.ndarray, power: np.float32) -> np.ndarray:
    count, width = histograms.shape
    out, roots = np.empty((count, width), np.uint8), np.empty(width, np.float32)
    for row in range(count):
        energy = 1e-24
        for i in range(width):
            value = max(histograms[row, i], np.float32(0))
            roots[i] = np.sqrt(value) if power == 0.5 or value == 0 else value**power
            energy += roots[i] * roots[i]
        for i in range(width):
            out[row, i] = roots[i] * (255 / np.sqrt(energy)) + 0.5
    return out


def describe_appearance(pixels: np.ndarray, segments: Sequence[Segment]) -> np.ndarray:
    """Return one uint8 row for each segment. `presets/default/layout.py` names its parts."""
    patches, weights = cut_patches(pixels, segments)
    parts = describe_patches(patches, weights, weights, white_balance(pixels))
    return np.hstack([*parts, quantise(_aspects(pixels.shape, segments))])


def describe_patches(
    patches: np.ndarray, weights: np.ndarray, colour_weights: np.ndarray, gains: np.ndarray
) -> list[np.ndarray]:
    """Return the parts of the descriptors of RGB patches, but for the aspect, which they have lost."""
    planes = np.array(cv2.split(cv2.cvtColor(patches.reshape(-1, PATCH_SIDE, 3), cv2.COLOR_RGB2YCrCb)))
    planes = planes.reshape(3, *weights.shape)
    colour = quantise(colour_histograms(patches, colour_weights, gains), COLOUR_POWER)
    others = *gradient_histograms(planes[0], weights), *texture_histograms(planes, weights)
    return [colour, *map(quantise, others)]


def _aspects(shape: tuple[int, ...], segments: Sequence[Segment]) -> np.ndarray:
    ratios = [(x1 - x0) * shape[1] / ((y1 - y0) * shape[0]) for x0, y0, x1, y1 in (s.box for s in segments)]
    at = np.minimum(np.maximum(np.log(ratios) / ASPECT_STEP + ASPECT_BINS // 2, 0), ASPECT_BINS - 1)
    return np.maximum(1 - abs(at[:, None] - np.arange(ASPECT_BINS)), 0)
