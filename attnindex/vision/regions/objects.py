"""The default regions: of all components of the objectness layers, those that look most like objects."""

import json
import math
from importlib.resources import files

import numpy as np

from attnindex.jit import Array1, Array2, Array3, Out2, f32, f64, helper, i64, kernel
from attnindex.vision.attention.objectness import Objectness
from attnindex.vision.maps import total
from attnindex.vision.regions.components import (
    AREA,
    EDGE,
    LAYER,
    LEVEL,
    LEVELS,
    PERIMETER,
    SALIENCY,
    SEED,
    X0,
    X1,
    Y0,
    Y1,
    components,
)
from attnindex.vision.regions.segment import Segment
from attnindex.vision.regions.suppression import best_boxes

# The weights of `features` in the log-odds that a component is an object. `tools/fit.py regions` fits them.
WEIGHTS = np.array(list(json.loads((files(__package__) / "weights.json").read_bytes()).values()))
BEST_SIZE = -2.0  # The logarithm of an object's usual share of its picture.

OVERLAP = 0.5  # Of two boxes whose intersection over union is above this, the weaker is inhibited.
REACH = 6.0  # Components this many log-odds below the best are not regions.


def find_objects(maps: Objectness, count: int) -> list[Segment]:
    """Return up to `count` segments, the likeliest object first. Their attention is its probability."""
    height, width = maps.saliency.shape
    rows = components(maps.layers, maps.lab, maps.saliency)
    found, masks = _choose(rows, maps.layers, maps.saliency, count)
    segments, start = [], 0
    for x0, y0, x1, y1, x, y, odds in found.tolist():
        shape = int(y1 - y0), int(x1 - x0)
        mask = masks[start : start + shape[0] * shape[1]].reshape(shape)
        start += mask.size
        box = x0 / width, y0 / height, x1 / width, y1 / height
        segments.append(
            Segment(box, mask, 1 / (1 + math.exp(-odds)), ((x + 0.5) / width, (y + 0.5) / height))
        )
    return segments


@kernel
def _choose(
    rows: Array2[f32], layers: Array3[f32], saliency: Array2[f32], count: int
) -> tuple[Array2[f32], Array1[f32]]:
    """Return (x0, y0, x1, y1, fixation x and y, log-odds) of the best rows, and their masks end to end."""
    boxes, odds, all_saliency = np.empty((len(rows), 4)), np.empty(len(rows)), total(saliency.ravel())
    for index in range(len(rows)):
        odds[index] = log_odds(rows[index], saliency.size, all_saliency)
        for column in range(4):
            boxes[index, column] = rows[index, column]
    winners, found, cells = best_boxes(boxes, odds, count, OVERLAP, False), 0, 0
    while found < len(winners) and odds[winners[found]] >= odds[winners[0]] - REACH:
        row = rows[winners[found]]
        found, cells = found + 1, cells + int(row[X1] - row[X0]) * int(row[Y1] - row[Y0])
    out, masks, start = np.empty((found, 7), f32), np.zeros(cells, f32), 0
    for index in range(found):
        row = rows[winners[index]]
        x0, y0, width, height = int(row[X0]), int(row[Y0]), int(row[X1] - row[X0]), int(row[Y1] - row[Y0])
        mask = masks[start : start + width * height].reshape(height, width)
        start += width * height
        x, y = flood(layers[int(row[LAYER])], row[LEVEL] / LEVELS, int(row[SEED]), saliency, x0, y0, mask)
        for column in range(4):
            out[index, column] = row[column]
        out[index, 4], out[index, 5], out[index, 6] = x, y, odds[winners[index]]
    return out, masks


@helper
def flood(
    layer: Array2[f32], level: float, seed: int, saliency: Array2[f32], x0: int, y0: int, mask: Out2[f32]
) -> tuple[int, int]:
    """Mark the component of `seed` in a `mask` that starts at (x0, y0); return its most salient (x, y)."""
    height, width = mask.shape
    waiting, count = np.empty(2 * mask.size + 1, i64), 1
    # `waiting` is a stack of places in the mask, each with its y above the 16 bits of its x.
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
            up = y > 0 and layer[y0 + y - 1, x0 + x] >= level
            down = y < height - 1 and layer[y0 + y + 1, x0 + x] >= level
            if up and not above:
                waiting[count], count = (y - 1) << 16 | x, count + 1
            if down and not below:
                waiting[count], count = (y + 1) << 16 | x, count + 1
            above, below, x = up, down, x + 1
    return peak_x, peak_y


@helper
def features(row: Array1[f32], pixels: int, saliency: float) -> tuple[float, ...]:
    """Return what tells whether a component is an object, in a picture of this size and total `saliency`."""
    width, height, area = f64(row[X1] - row[X0]), f64(row[Y1] - row[Y0]), f64(row[AREA])
    size, fill = math.log(area / pixels) - BEST_SIZE, math.log(area / (width * height))
    edge = math.log(
        max(f64(row[EDGE]), 0.0) / row[PERIMETER] + 0.1
    )  # The mean colour step along its outline.
    salient = math.log(f64(row[SALIENCY]) / (saliency + 1e-6) + 1e-4)
    return 1.0, size * size, fill, edge, abs(math.log(width / height)), salient


@helper
def log_odds(row: Array1[f32], pixels: int, saliency: float) -> f32:
    odds = 0.0
    for at, value in enumerate(features(row, pixels, saliency)):
        odds += WEIGHTS[at] * value
    return f32(odds)  # Rounding drops the last bits of the logarithms, which differ between platforms.
