"""The default regions: of all components of the objectness layers, those that look most like objects."""

import cv2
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
from attnindex.regions.segment import Segment, cut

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
    segments = []
    for index in _winners(rows, odds, count):
        row = rows[index].astype(int).tolist()
        x0, y0, x1, y1 = row[:4]
        mask = (maps.layers[layers[index]][y0:y1, x0:x1] >= row[LEVEL] / LEVELS).view(np.uint8)
        cv2.floodFill(mask, None, (row[SEED] % width - x0, row[SEED] // width - y0), 2)
        attention = 1 / (1 + np.exp(-odds[index]))
        segments.append(cut((mask >> 1).astype(np.float32), (x0, y0, x1, y1), maps.saliency, attention))
    return segments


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


@kernel
def _winners(boxes: np.ndarray, odds: np.ndarray, count: int) -> np.ndarray:
    """Winner-take-all over boxes, with inhibition of those that overlap a winner."""
    alive, winners, found = np.ones(len(odds), np.bool_), np.empty(count, np.int64), 0
    while found < count:
        best = -1
        for index in range(len(odds)):
            if alive[index] and (best < 0 or odds[index] > odds[best]):
                best = index
        if best < 0 or (found > 0 and odds[best] < odds[winners[0]] - REACH):
            break
        winners[found] = best
        found += 1
        a = boxes[best]
        for index in range(len(odds)):
            b = boxes[index]
            both = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
            if both > OVERLAP * ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both):
                alive[index] = False
    return winners[:found]
