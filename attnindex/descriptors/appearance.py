"""The default descriptor: colour, shape and texture, side by side."""

from collections.abc import Sequence

import cv2
import numpy as np

from attnindex.descriptors.colour import COLOUR_BINS, colour_histograms, white_balance
from attnindex.descriptors.patches import PATCH_SIDE, cut_patches
from attnindex.descriptors.shape import GRADIENT_BINS, gradient_histograms
from attnindex.descriptors.texture import TEXTURE_BINS, texture_histograms
from attnindex.regions.segment import Segment

ASPECT_BINS, ASPECT_STEP = 5, 0.62  # Soft bins of the log of a box's aspect ratio, which patches lose.
COLOUR_POWER = 0.42  # A little below the square root, so that a small patch of a telling colour counts.

PARTS = {"colour": COLOUR_BINS, "shape": GRADIENT_BINS, "texture": TEXTURE_BINS, "aspect": ASPECT_BINS}

# Roughly the mean descriptor of everyday photos: warm hues and sky blue are common, the middle of a box
# holds more edges than its corners, and patterns grow busier with their radius.
_HUES = [24, 27, 26, 22, 13, 7, 4, 3, 3, 3, 4, 8, 11, 8, 4, 2, 2, 2, 4, 11]
_PATTERNS = [
    [67, 34, 30, 40, 27, 14, 9, 9, 3, 29],
    [60, 37, 29, 35, 28, 16, 12, 12, 7, 39],
    [50, 36, 29, 30, 26, 19, 18, 22, 14, 49],
]
TYPICAL = np.concatenate(
    [
        np.outer(_HUES, [1.15, 1.05, 1.1, 1.1, 0.7, 0.9]).ravel(),
        [13, 25, 31, 38, 41, 24],
        21
        * np.einsum("y,x,o", *[[0.91, 1.09, 1.09, 0.91]] * 2, [1.08, 0.96, 0.96, 0.96] * 2)
        .transpose(2, 1, 0)
        .ravel(),
        np.repeat(_PATTERNS, 2, axis=0).ravel(),
        [4, 53, 173, 90, 15],
    ],
    dtype=np.float32,
)


def part_weights(**weights: float) -> np.ndarray:
    """Return a weight for each number of the descriptor from one for each part."""
    return np.repeat([weights[name] for name in PARTS], list(PARTS.values())).astype(np.float32)


def quantise(histograms: np.ndarray, power: float = 0.5) -> np.ndarray:
    """Return each row raised to `power` and scaled to length 255, as uint8.

    With square roots, the dot product of two rows is their Bhattacharyya coefficient.
    """
    roots = histograms**power
    lengths = np.sqrt(np.square(roots).sum(axis=1, keepdims=True))
    return (roots * (255 / (lengths + 1e-12)) + 0.5).astype(np.uint8)


def describe_appearance(pixels: np.ndarray, segments: Sequence[Segment]) -> np.ndarray:
    """Return one uint8 row of `PARTS` for each segment of an RGB picture."""
    patches, weights = cut_patches(pixels, segments)
    grey = cv2.cvtColor(patches.reshape(-1, PATCH_SIDE, 3), cv2.COLOR_RGB2GRAY).reshape(weights.shape)
    x0, y0, x1, y1 = np.array([segment.box for segment in segments]).T
    aspect = (
        np.log((x1 - x0) * pixels.shape[1] / ((y1 - y0) * pixels.shape[0])) / ASPECT_STEP + ASPECT_BINS // 2
    )
    aspects = np.maximum(1 - abs(aspect.clip(0, ASPECT_BINS - 1)[:, None] - np.arange(ASPECT_BINS)), 0)
    return np.hstack(
        [
            quantise(colour_histograms(patches, weights, white_balance(pixels)), COLOUR_POWER),
            quantise(gradient_histograms(grey, weights)),
            quantise(texture_histograms(grey, weights)),
            quantise(aspects),
        ]
    )
