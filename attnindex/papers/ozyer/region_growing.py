"""Regions grown from fixations in their winning feature maps (Özyer, section 3.5; Walther and Koch)."""

import math
from dataclasses import replace

import numpy as np

from attnindex.geometry.frozen.maps import resize_map
from attnindex.jit import Array1, Array2, Array3, Out2, bool_, f32, f64, i64, kernel
from attnindex.vision.attention.itti_koch import FOCUS_RADIUS, MIN_CONTRAST, Attention
from attnindex.vision.regions.masks import RegionMask, from_mask
from attnindex.vision.regions.objects import flood_fill

# A region takes in the cells with this share of the response at its fixation. At 0.1 it floods the picture.
GROWTH_THRESHOLD = 0.5
INHIBITION_DECAY = 0.15  # This share of inhibition fades at each fixation, for the thesis' cycles of 4 to 7.
SALIENCY_UNIT = 0.1  # Eq. 3.45 measures saliency in units of this.


def grow_regions(attention: Attention, count: int) -> list[RegionMask]:
    """Return the regions of up to `count` fixations. Each is inhibited before the next is chosen."""
    remaining = attention.saliency.copy()
    height, width = remaining.shape
    regions: list[RegionMask] = []
    while len(regions) < count:
        y, x = divmod(int(remaining.argmax()), width)
        if remaining[y, x] <= MIN_CONTRAST:
            break
        point = (x + 0.5) / width, (y + 0.5) / height
        winner = attention.responses_at(np.array([point]))[1][0]
        mask = grow(resize_map(attention.maps[winner], (width, height)), x, y)
        found = from_mask(mask, remaining, float(attention_value(remaining[y, x])))
        regions.append(replace(found, fixation=point))
        _inhibit(remaining, mask, x, y)
    return regions


def grow(values: np.ndarray, x: int, y: int) -> np.ndarray:
    """Return the mask of the cells connected to (x, y) that have `GROWTH_THRESHOLD` times its value."""
    mask = np.zeros(values.shape, f32)
    flood_fill(values, GROWTH_THRESHOLD * values[y, x], y * values.shape[1] + x, values, 0, 0, mask)
    return mask > 0


def attention_value(saliency: np.ndarray) -> np.ndarray:
    """Return eq. 3.45, log(saliency) + 1, in a form that stays within 0..1 for faint regions too."""
    return np.log1p(saliency / SALIENCY_UNIT) / math.log1p(1 / SALIENCY_UNIT)


def saliency_of(value: np.ndarray) -> np.ndarray:
    """Return the saliency that has this attention value."""
    return np.expm1(value * math.log1p(1 / SALIENCY_UNIT)) * SALIENCY_UNIT


def is_past_scan_path(values: np.ndarray, first: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return which fixations come too late, because after their `steps` the `first` one has recovered."""
    return saliency_of(values) < saliency_of(first) * (1 - (1 - INHIBITION_DECAY) ** steps)


@kernel
def refixate(
    conspicuity: Array3[f32], masks: Array3[bool_], features: Array1[i64], count: int
) -> Array1[f64]:
    """Scan new conspicuity maps, and return the saliency at which each stored region is fixated, or 0.

    A fixation takes the first unvisited region that holds it, preferring one that was grown in the feature
    that now wins there. `masks` and `features` give each region's cells and that feature.
    """
    _, height, width = conspicuity.shape
    remaining, found = np.empty((height, width), f32), np.zeros(len(masks))
    for y in range(height):
        for x in range(width):
            remaining[y, x] = (conspicuity[0, y, x] + conspicuity[1, y, x] + conspicuity[2, y, x]) / f32(3)
    while count > 0:
        y = x = feature = 0
        for row in range(height):
            for column in range(width):
                if remaining[row, column] > remaining[y, x]:
                    y, x = row, column
        if remaining[y, x] <= MIN_CONTRAST:
            break
        for other in range(1, 3):
            if conspicuity[other, y, x] > conspicuity[feature, y, x]:
                feature = other
        chosen = -1
        for region in range(len(masks)):
            if found[region] == 0 and masks[region, y, x]:
                if features[region] == feature:
                    chosen = region
                    break
                if chosen < 0:
                    chosen = region
        if chosen < 0:
            _inhibit(remaining, np.zeros((height, width), bool_), x, y)
            continue
        found[chosen] = remaining[y, x]
        _inhibit(remaining, masks[chosen], x, y)
        count -= 1
    return found


@kernel
def _inhibit(saliency: Out2[f32], mask: Array2[bool_], x: int, y: int) -> None:
    """Apply inhibition of return to a region, and to the focus of attention around its fixation."""
    height, width = saliency.shape
    squared_radius = (FOCUS_RADIUS * max(height, width)) ** 2
    for row in range(height):
        for column in range(width):
            if mask[row, column] or (row - y) * (row - y) + (column - x) * (column - x) <= squared_radius:
                saliency[row, column] = 0
