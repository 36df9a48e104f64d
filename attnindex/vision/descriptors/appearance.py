"""The default descriptor: concatenated histograms of colour, gradient orientation and texture.

Adding colour co-occurrence, or colour by rings or rows, gains nothing across data sets.
"""

import math
from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array1, Array2, f32, f64, i64, kernel, u8, u64
from attnindex.vision.descriptors.hsv import colour_histograms, white_balance
from attnindex.vision.descriptors.parts import PARTS
from attnindex.vision.descriptors.patches import cut_patches
from attnindex.vision.descriptors.shape import gradient_histograms
from attnindex.vision.descriptors.texture import texture_histograms, ycrcb_planes
from attnindex.vision.regions.masks import RegionMask

# Resampling to a square loses a box's aspect ratio, so its logarithm is kept in soft bins of this width.
ASPECT_BIN_WIDTH = 0.62
COLOUR_POWER = 0.42  # This is a little below the square root, so that a small patch of a rare colour counts.

# Each part of the descriptor is power-normalised on its own.
_PART_OFFSETS = np.cumsum([0, *PARTS.values()], dtype=i64)
_PART_POWERS = np.array([COLOUR_POWER if name == "colour" else 0.5 for name in PARTS])


def describe_appearance(
    pixels: np.ndarray, regions: Sequence[RegionMask], half: np.ndarray | None = None
) -> np.ndarray:
    """Return one uint8 descriptor for each region. `parts.py` lists the parts of a descriptor."""
    patches, weights = cut_patches(pixels, regions, half)
    height, width, _ = pixels.shape
    aspects = [(x1 - x0) * width / ((y1 - y0) * height) for x0, y0, x1, y1 in (s.box for s in regions)]
    return describe_patches(
        patches, weights, colour_weights=weights, gains=white_balance(pixels), aspects=aspects
    )


def describe_patches(
    patches: np.ndarray,
    weights: np.ndarray,
    colour_weights: np.ndarray,
    gains: np.ndarray,
    aspects: Sequence[float],
) -> np.ndarray:
    """Return the descriptors of RGB patches, given their white balance `gains` and boxes' aspect ratios."""
    planes, last_bin = ycrcb_planes(patches), PARTS["aspect"] - 1
    aspect_bins = [min(max(math.log(a) / ASPECT_BIN_WIDTH + last_bin / 2, 0), last_bin) for a in aspects]
    histograms = (
        colour_histograms(patches, colour_weights, gains),
        gradient_histograms(planes[0], weights),
        texture_histograms(planes, weights),
        np.maximum(1 - abs(np.array(aspect_bins)[:, None] - np.arange(last_bin + 1)), 0),
    )
    return _power_normalise(np.concatenate(histograms, axis=1, dtype=f32), _PART_OFFSETS, _PART_POWERS)


def hellinger_bytes(histograms: np.ndarray) -> np.ndarray:
    """Return the square roots of each row, scaled to length 255, as uint8.

    This is the Hellinger mapping: the dot product of two such rows is their Bhattacharyya coefficient.
    """
    return _power_normalise(np.asarray(histograms, f32), np.array([0, histograms.shape[1]]), np.array([0.5]))


@kernel
def _power_normalise(histograms: Array2[f32], offsets: Array1[i64], powers: Array1[f64]) -> Array2[u8]:
    """Raise each part of each row to its power, and scale it to length 255. `offsets` delimit the parts."""
    out, roots = np.empty(histograms.shape, u8), np.empty(histograms.shape[1], f32)
    for row in range(len(out)):
        for part, power in enumerate(powers):
            energy, elements = 1e-24, range(u64(offsets[part]), u64(offsets[part + 1]))
            for i in elements:
                value = max(f64(histograms[row, i]), 0.0)
                roots[i] = math.sqrt(value) if power == 0.5 or value == 0 else value**power
                energy += roots[i] * roots[i]
            for i in elements:
                out[row, i] = int(roots[i] * (255 / math.sqrt(energy)) + 0.5)
    return out
