"""The default regions: of all components of the objectness layers, those that look most like objects."""

import math

import numpy as np

from attnindex.attention.objectness import Objectness
from attnindex.jit import kernel
from attnindex.regions.components import (
    AREA,
    EDGE,
    LEVEL,
    LEVELS,
    PERIMETER,
    SALIENCY,
    SEED,
    components,
    edge_strengths,
)
from attnindex.regions.segment import Segment
from attnindex.regions.suppression import suppress

# The log-odds that a component is an object. The weights are a logistic fit to labelled boxes, rounded.
BIAS = -6.5
SIZE_WEIGHT, BEST_SIZE = -0.24, -2.0  # On the squared distance of log(area) from that of 1/7 of the picture.
FILL_WEIGHT = 0.7  # On the log of the share of its box that it fills.
EDGE_WEIGHT = 3.7  # On the log of the mean colour step along its outline.
STRETCH_WEIGHT = -1.8  # On |log| of its aspect ratio.
SALIENCY_WEIGHT = 0.55  # On the log of its share of the Itti-Koch saliency.

OVERLAP = 0.5  # Of two boxes whose intersection over union is above this, the weaker is inhibited.
REACH = 6.0  # Components this many log-odds below the best are not regions.


def find_objects(maps: Objectness, count: int) -> list[Segment]:
    """Return up to `count` segments, the likeliest object first. Their attention is its probability."""
    height, width = maps.saliency.shape
    edges = edge_strengths(maps.lab)
    found = [components(layer, edges, maps.saliency) for layer in maps.layers]
    rows = np.concatenate(found)
    layers = np.repeat(np.arange(len(found)), [len(part) for part in found])
    odds = _log_odds(rows, height * width, float(maps.saliency.sum()))
    winners = suppress(rows[:, :4], odds, count, OVERLAP)
    winners = winners[odds[winners] >= odds.max(initial=-np.inf) - REACH]
    segments = []
    for row, layer, value in zip(
        rows[winners].astype(int).tolist(), layers[winners], odds[winners].tolist(), strict=True
    ):
        x0, y0, x1, y1 = row[:4]
        mask = np.zeros((y1 - y0, x1 - x0), np.float32)
        x, y = _flood(maps.layers[layer], row[LEVEL] / LEVELS, row[SEED], maps.saliency, x0, y0, mask)
        box, fixation = (
            (x0 / width, y0 / height, x1 / width, y1 / height),
            ((x + 0.5) / width, (y + 0.5) / height),
        )
        segments.append(Segment(box, mask, 1 / (1 + math.exp(-value)), fixation))
    return segments


@kernel
def _flood(
    layer: np.ndarray, level: float, seed: int, saliency: np.ndarray, x0: int, y0: int, mask: np.ndarray
) -> tuple[int, int]:
    """Mark the component of `seed` in a `mask` that starts at (x0, y0); return its most salient (x, y)."""
    height, width = mask.shape
    waiting, count = np.empty(2 * mask.size + 1, np.int64), 1
    peak_y, peak_x = seed // layer.shape[1], seed % layer.shape[1]
    waiting[0] = (peak_y - y0) << 16 | (peak_x - x0)
    while count:
        count -= 1
        y, x = waiting[count] >> 16, waiting[count] & 0xFFFF
        if mask[y, x]:
            continue
        while x > 0 and layer[y0 + y, x0 + x - 1] >= level:
            x -= 1
        above = below = False
        # Fill one run, and queue the runs that it touches.
        while x < width and layer[y0 + y, x0 + x] >= level:
            mask[y, x] = 1
            if saliency[y0 + y, x0 + x] > saliency[peak_y, peak_x]:
                peak_y, peak_x = y0 + y, x0 + x
            up, down = (
                y > 0 and layer[y0 + y - 1, x0 + x] >= level,
                y < height - 1 and layer[y0 + y + 1, x0 + x] >= level,
            )
            if up and not above:
                waiting[count], count = (y - 1) << 16 | x, count + 1
            if down and not below:
                waiting[count], count = (y + 1) << 16 | x, count + 1
            above, below, x = up, down, x + 1
    return peak_x, peak_y


@kernel
def _log_odds(rows: np.ndarray, pixels: int, saliency: float) -> np.ndarray:
    out = np.empty(len(rows))
    for index in range(len(rows)):
        row = rows[index]
        width, height = row[2] - row[0], row[3] - row[1]
        out[index] = (
            BIAS
            + SIZE_WEIGHT * (np.log(row[AREA] / pixels) - BEST_SIZE) ** 2
            + FILL_WEIGHT * np.log(row[AREA] / (width * height))
            + EDGE_WEIGHT * np.log(max(row[EDGE], 0) / row[PERIMETER] + 0.1)
            + STRETCH_WEIGHT * abs(np.log(width / height))
            + SALIENCY_WEIGHT * np.log(row[SALIENCY] / (saliency + 1e-6) + 1e-4)
        )
    return out
