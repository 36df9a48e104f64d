"""The features of Özyer's thesis (section 3.6): a colour histogram, mean colour, intensity and entropy."""

from collections.abc import Sequence

import numpy as np

from attnindex.descriptors.appearance import quantise
from attnindex.descriptors.rgb import histograms, rgb_histograms
from attnindex.papers.ozyer.layout import ENTROPY, HISTOGRAM, LEVELS, MEAN_COLOUR, MEAN_INTENSITY, WIDTH
from attnindex.regions.segment import Segment, cells_of


def describe_basics(pixels: np.ndarray, segments: Sequence[Segment]) -> np.ndarray:
    """Return a uint8 row for each segment: the roots of its histogram, then eq. 3.31 on a scale of 0..255."""
    rows = np.empty((len(segments), WIDTH), np.uint8)
    rows[:, HISTOGRAM] = quantise(rgb_histograms(pixels, segments, LEVELS))
    for row, segment in zip(rows, segments, strict=True):
        cells = cells_of(segment.box, pixels.shape)
        weights = segment.on_grid(pixels.shape)[cells].ravel()
        mean = weights @ pixels[cells].reshape(-1, 3) / max(weights.sum(dtype=float), 1e-30)
        row[MEAN_COLOUR], row[MEAN_INTENSITY] = mean.round(), mean.mean().round()
    red, green, blue = pixels.astype(np.uint16).transpose(2, 0, 1)
    shares = histograms((red + green + blue) // 3, segments, 256)
    bits = -(shares * np.log2(np.maximum(shares, 1e-30))).sum(axis=1, keepdims=True)
    rows[:, ENTROPY] = (bits * (255 / 8)).round()
    return rows
