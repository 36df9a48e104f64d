"""The default region proposals: the connected components that a logistic model rates most like objects."""

import json
import math
from importlib.resources import files

import numpy as np

from attnindex.jit import Array1, Array2, Out2, f32, f64, helper, i64, kernel
from attnindex.vision.attention.objectness import Objectness
from attnindex.vision.maps import fixed_point_sum
from attnindex.vision.regions.components import (
    AREA,
    EDGE,
    LAYER,
    LEVEL,
    PERIMETER,
    SALIENCY,
    SEED,
    THRESHOLD_LEVELS,
    X0,
    X1,
    Y0,
    Y1,
    connected_components,
)
from attnindex.vision.regions.masks import RegionMask
from attnindex.vision.regions.suppression import non_max_suppression

# The weights of the logistic model on `component_features`. `tools/fit.py regions` fits them.
WEIGHTS = np.array(list(json.loads((files(__package__) / "weights.json").read_bytes()).values()))
TYPICAL_LOG_AREA = -2.0  # The logarithm of the share of its picture that an object usually covers.
MAX_IOU = 0.5  # Non-maximum suppression drops a box that overlaps a better one by more.
MAX_LOG_ODDS_GAP = 6.0  # A component whose log-odds are further below the best one's is dropped.


def find_objects(maps: Objectness, count: int) -> list[RegionMask]:
    """Return up to `count` regions, the most probable object first. Their attention is that probability."""
    rows = connected_components(maps.layers, maps.lab, maps.saliency)
    log_odds = object_log_odds(rows, maps.saliency)
    likely = np.flatnonzero(log_odds >= log_odds.max(initial=-np.inf) - MAX_LOG_ODDS_GAP)
    kept = likely[non_max_suppression(rows[likely, :4], log_odds[likely], count, MAX_IOU)]
    return [
        _region(maps, row, probability=1 / (1 + math.exp(-odds)))
        for row, odds in zip(rows[kept].tolist(), log_odds[kept].tolist(), strict=True)
    ]


def _region(maps: Objectness, row: list[float], probability: float) -> RegionMask:
    """Recover the mask of the component that `row` measures."""
    height, width = maps.saliency.shape
    x0, y0, x1, y1 = map(int, row[:4])
    mask, layer = np.zeros((y1 - y0, x1 - x0), f32), maps.layers[int(row[LAYER])]
    x, y = flood_fill(layer, row[LEVEL] / THRESHOLD_LEVELS, int(row[SEED]), maps.saliency, x0, y0, mask)
    box = x0 / width, y0 / height, x1 / width, y1 / height
    return RegionMask(box, mask, attention=probability, fixation=((x + 0.5) / width, (y + 0.5) / height))


@kernel
def flood_fill(
    layer: Array2[f32], threshold: float, seed: int, saliency: Array2[f32], x0: int, y0: int, mask: Out2[f32]
) -> tuple[int, int]:
    """Fill the component of `layer >= threshold` that holds `seed`, and return its most salient (x, y).

    This is a scanline flood fill. `mask` covers the part of the layer that starts at (x0, y0).
    """
    height, width = mask.shape
    stack, count = np.empty(2 * mask.size + 1, i64), 1
    # The stack holds positions in the mask, packed as y << 16 | x.
    peak_y, peak_x = seed // layer.shape[1], seed % layer.shape[1]
    stack[0] = (peak_y - y0) << 16 | (peak_x - x0)
    while count:
        count -= 1
        y, x = stack[count] >> 16, stack[count] & 0xFFFF
        if mask[y, x]:
            continue
        while x > 0 and layer[y0 + y, x0 + x - 1] >= threshold:
            x -= 1
        above = below = False
        # Fill one run, and push the runs that touch it.
        while x < width and layer[y0 + y, x0 + x] >= threshold:
            mask[y, x] = 1
            if saliency[y0 + y, x0 + x] > saliency[peak_y, peak_x]:
                peak_y, peak_x = y0 + y, x0 + x
            up = y > 0 and layer[y0 + y - 1, x0 + x] >= threshold
            down = y < height - 1 and layer[y0 + y + 1, x0 + x] >= threshold
            if up and not above:
                stack[count], count = (y - 1) << 16 | x, count + 1
            if down and not below:
                stack[count], count = (y + 1) << 16 | x, count + 1
            above, below, x = up, down, x + 1
    return peak_x, peak_y


@helper
def component_features(row: Array1[f32], pixels: int, total_saliency: float) -> tuple[float, ...]:
    """Return the inputs of the logistic model for one component of a map that has this many `pixels`."""
    width, height, area = f64(row[X1] - row[X0]), f64(row[Y1] - row[Y0]), f64(row[AREA])
    size = math.log(area / pixels) - TYPICAL_LOG_AREA
    return (
        1.0,  # The bias.
        size * size,  # How unusual its size is.
        math.log(area / (width * height)),  # How much of its box it fills.
        math.log(max(f64(row[EDGE]), 0.0) / row[PERIMETER] + 0.1),  # The mean edge strength on its outline.
        abs(math.log(width / height)),  # How elongated it is.
        math.log(f64(row[SALIENCY]) / (total_saliency + 1e-6) + 1e-4),  # Its share of the saliency.
    )


@kernel
def object_log_odds(rows: Array2[f32], saliency: Array2[f32]) -> Array1[f64]:
    """Return the log-odds that each component is an object."""
    out, total_saliency = np.zeros(len(rows)), fixed_point_sum(saliency.ravel())
    for index in range(len(rows)):
        for at, value in enumerate(component_features(rows[index], saliency.size, total_saliency)):
            out[index] += WEIGHTS[at] * value
        out[index] = f32(out[index])  # This drops the logarithms' last bits, which differ between platforms.
    return out
