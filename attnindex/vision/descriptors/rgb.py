"""Histograms over a uniform grid of RGB, as the papers use: 27, 125 or 216 bins."""

from collections.abc import Sequence

import numpy as np

from attnindex.geometry.windows import cells_of
from attnindex.vision.regions.masks import RegionMask


def rgb_histograms(pixels: np.ndarray, regions: Sequence[RegionMask], levels: int) -> np.ndarray:
    """Return a float32 histogram of `levels ** 3` bins for each region. Blue varies fastest."""
    return region_histograms(rgb_bins(pixels, levels), regions, levels**3)


def rgb_bins(pixels: np.ndarray, levels: int) -> np.ndarray:
    """Return the bin of each pixel."""
    red, green, blue = (pixels.astype(np.uint16) * levels >> 8).transpose(2, 0, 1)
    return (red * levels + green) * levels + blue


def region_histograms(bins: np.ndarray, regions: Sequence[RegionMask], count: int) -> np.ndarray:
    """Return each region's weighted histogram of the map `bins`, with `count` bins that sum to 1."""
    out = np.empty((len(regions), count), np.float32)
    for row, region in zip(out, regions, strict=True):
        cells = cells_of(region.box, bins.shape)
        sums = np.bincount(bins[cells].ravel(), region.on_grid(bins.shape)[cells].ravel(), count)
        row[:] = sums / max(sums.sum(), 1e-30)
    return out
