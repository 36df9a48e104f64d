"""The default descriptor: colour, shape and texture, side by side.

Colour co-occurrence, and colour by rings or rows, add nothing to it across sets.
"""

import math
from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array1, Array2, Out1, f32, f64, helper, i64, kernel, u8
from attnindex.vision.descriptors.hsv import COLOUR_BINS, colour_histograms, white_balance
from attnindex.vision.descriptors.patches import cut_patches
from attnindex.vision.descriptors.shape import GRID_BINS, RING_BINS, gradient_histograms
from attnindex.vision.descriptors.texture import TEXTURE_BINS, TINT_BINS, texture_histograms, ycrcb_planes
from attnindex.vision.regions.segment import Segment

ASPECT_BINS, ASPECT_STEP = 5, 0.62  # Soft bins of the log of a box's aspect ratio, which patches lose.
COLOUR_POWER = 0.42  # A little below the square root, so that a small patch of a telling colour counts.

# Where each part of the descriptor starts, and where the last ends.
_STARTS = np.cumsum([0, COLOUR_BINS, GRID_BINS, RING_BINS, TEXTURE_BINS, TINT_BINS, ASPECT_BINS], dtype=i64)


def describe_appearance(
    pixels: np.ndarray, segments: Sequence[Segment], half: np.ndarray | None = None
) -> np.ndarray:
    """Return one uint8 row for each segment. `presets/default/layout.py` names its parts."""
    patches, weights = cut_patches(pixels, segments, half)
    height, width, _ = pixels.shape
    aspects = [(x1 - x0) * width / ((y1 - y0) * height) for x0, y0, x1, y1 in (s.box for s in segments)]
    return describe_patches(patches, weights, weights, white_balance(pixels), np.array(aspects))


def describe_patches(
    patches: np.ndarray,
    weights: np.ndarray,
    colour_weights: np.ndarray,
    gains: np.ndarray,
    aspects: np.ndarray,
) -> np.ndarray:
    """Return the descriptors of RGB patches, which were cut from boxes of these `aspects`."""
    planes = ycrcb_planes(patches)
    colour = colour_histograms(patches, colour_weights, gains)
    return _join(
        colour, gradient_histograms(planes[0], weights), texture_histograms(planes, weights), aspects
    )


def quantise(histograms: np.ndarray) -> np.ndarray:
    """Return the square roots of each row, scaled to length 255, as uint8.

    The dot product of two such rows is their Bhattacharyya coefficient.
    """
    return _quantise(np.asarray(histograms, f32))


@kernel
def _quantise(histograms: Array2[f32]) -> Array2[u8]:
    out = np.empty(histograms.shape, u8)
    for row in range(len(out)):
        _write_roots(histograms[row], 0.5, out[row])
    return out


@kernel
def _join(colour: Array2[f32], shape: Array2[f32], texture: Array2[f32], aspects: Array1[f64]) -> Array2[u8]:
    out, aspect = np.empty((len(colour), _STARTS[-1]), u8), np.empty(ASPECT_BINS, f32)
    for row in range(len(out)):
        at = min(max(math.log(aspects[row]) / ASPECT_STEP + ASPECT_BINS // 2, 0.0), ASPECT_BINS - 1.0)
        for i in range(ASPECT_BINS):
            aspect[i] = max(1 - abs(at - i), 0.0)
        _write_roots(colour[row], COLOUR_POWER, out[row])
        _write_roots(shape[row, :GRID_BINS], 0.5, out[row, _STARTS[1] :])
        _write_roots(shape[row, GRID_BINS:], 0.5, out[row, _STARTS[2] :])
        _write_roots(texture[row, :TEXTURE_BINS], 0.5, out[row, _STARTS[3] :])
        _write_roots(texture[row, TEXTURE_BINS:], 0.5, out[row, _STARTS[4] :])
        _write_roots(aspect, 0.5, out[row, _STARTS[5] :])
    return out


@helper
def _write_roots(histogram: Array1[f32], power: float, out: Out1[u8]) -> None:
    """Start `out` with the histogram raised to `power`, and scaled to length 255."""
    roots, energy = np.empty(len(histogram), f32), 1e-24
    for i in range(len(roots)):
        value = max(f64(histogram[i]), 0.0)
        roots[i] = math.sqrt(value) if power == 0.5 or value == 0 else value**power
        energy += roots[i] * roots[i]
    for i in range(len(roots)):
        out[i] = int(roots[i] * (255 / math.sqrt(energy)) + 0.5)
