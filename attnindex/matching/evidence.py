"""What a change map says about a whole pair of pictures, as the features by which the pair is judged."""

import math

import numpy as np

from attnindex.geometry.smoothing import smoothed
from attnindex.jit import Array1, Array2, Array3, Out2, bool_, f32, f64, helper, i16, i32, kernel, u8
from attnindex.matching.change import CHANGED, INPUT_SCALE, SAME, UNRELATED
from attnindex.matching.overlay import CELL_SIDE
from attnindex.vision.maps import map_maximum

CHANGE_FEATURES = (
    "cells",  # The size of the overlay.
    "same_area",  # The detailed cells that are the same.
    "same_of_seen",  # Their share of the detailed cells in view,
    "same_of_stored",  # of all the detailed cells,
    "same_of_attended",  # of the attended ones,
    "same_of_central",  # and of the central ones.
    "sure_area",  # The detailed cells that are surely the same.
    "changed_cell",  # The most changed cell,
    "changed_word",  # the most changed area of about 2 x 2 cells,
    "changed_line",  # and that of about 5 x 5.
    "changed_area",  # The cells that have surely changed,
    "changed_share",  # and their share beside the same ones.
    "replaced_print",  # The most changed area in which both pictures have print, as with another word.
    "bold_change",  # The most changed area, weighted by how far its grey levels differ.
    "central_change",  # The most changed area, weighted by how central it is.
    "enclosed_change",  # The most changed area that the same cells enclose.
    "enclosed_share",  # The share of the enclosed, detailed cells that are unrelated,
    "enclosed_hole",  # and the largest hole that those make.
    "outlier_cell",  # The cell that is the greatest outlier,
    "outlier_word",  # and the greatest area of about 2 x 2.
    "same_correlation",  # The normalised cross-correlation of the cells that are the same,
    "sharpness",  # and the query's contrast in them, relative to the stored picture's.
)
MIN_DETAILED_ENERGY = 0.25  # A cell with this much energy after contrast normalisation counts in full.
# A cell is half an outlier if its squared difference is this many times the usual one, plus the noise.
OUTLIER_RATIO = 5.0
OUTLIER_NOISE = 0.08
# A cell comes to be on the object over these shares of same cells, among the same and unrelated around it.
ON_OBJECT_RAMP = 0.3, 0.65
MIN_SURROUNDING_SHARE = 0.9  # Two pictures that differ along this much of the border have two backgrounds.

# The planes of `cell_moments`.
STORED_ENERGY = 0
QUERY_ENERGY = 1
JOINT_ENERGY = 2
GREY_GAP = 3


@kernel
def change_features(
    inputs: Array3[i16], change: Array3[f32], seen: Array2[f32], attention: Array2[u8]
) -> Array1[f64]:
    """Return `CHANGE_FEATURES`, from the network's inputs and outputs and the stored attention thumbnail."""
    (rows, columns), moments = seen.shape, cell_moments(inputs)
    detailed, same = np.empty(seen.shape, f32), np.empty(seen.shape, f32)
    attended, central = np.empty(seen.shape, f32), np.empty(seen.shape, f32)
    printed = np.empty(seen.shape, f32)
    for y in range(rows):
        for x in range(columns):
            u, v = (x + 0.5) / columns, (y + 0.5) / rows
            detailed[y, x] = min(moments[STORED_ENERGY, y, x] / f32(MIN_DETAILED_ENERGY), f32(1))
            printed[y, x] = min(min(moments[STORED_ENERGY, y, x], moments[QUERY_ENERGY, y, x]), f32(1))
            same[y, x] = change[SAME, y, x] * detailed[y, x]
            attended[y, x] = attention[int(v * attention.shape[0]), int(u * attention.shape[1])] / 255 + 0.02
            central[y, x] = (16 * u * (1 - u) * v * (1 - v)) ** 2
    changed, enclosed, ones = _on_object(change), _enclosed(same), np.ones(seen.shape, f32)
    word, surely = smoothed(changed, 1), _times(changed, _times(changed, changed))
    holes, same_area = _times(_times(change[UNRELATED], enclosed), detailed), _dot(same, ones)
    stored, query = _dot(moments[STORED_ENERGY], same) + 0.01, _dot(moments[QUERY_ENERGY], same) + 0.01
    outliers = _outliers(moments, change, seen)
    features = (
        math.log(rows * columns),
        math.log(same_area + 1),
        _logit(same_area / (_dot(detailed, seen) + 1)),
        _logit(same_area / (_dot(detailed, ones) + 1)),
        _logit(_dot(same, attended) / (_dot(detailed, attended) + 0.1)),
        _logit(_dot(same, central) / (_dot(detailed, central) + 0.1)),
        math.log(_dot(_times(same, change[SAME]), _times(change[SAME], change[SAME])) + 1),
        _logit(float(map_maximum(changed))),
        _logit(float(map_maximum(word))),
        _logit(float(map_maximum(smoothed(word, 2)))),
        math.log(_dot(surely, ones) + 0.1),
        math.log(_dot(surely, ones) / (same_area + 1) + 0.002),
        _logit(float(map_maximum(smoothed(smoothed(_times(changed, printed), 1), 2)))),
        _logit(float(map_maximum(smoothed(smoothed(_times(changed, moments[GREY_GAP]), 1), 2))) / 4),
        _logit(float(map_maximum(smoothed(_times(word, central), 2)))),
        _logit(float(map_maximum(_times(word, enclosed)))),
        _logit(_dot(holes, ones) / (_dot(_times(detailed, seen), enclosed) + 1)),
        _logit(float(map_maximum(smoothed(smoothed(holes, 1), 2)))),
        _logit(float(map_maximum(outliers))),
        _logit(float(map_maximum(smoothed(outliers, 1)))),
        _logit(_dot(moments[JOINT_ENERGY], same) / math.sqrt(stored * query)),
        math.log(query / stored),
    )
    out = np.empty(len(features))
    for at in range(len(features)):
        out[at] = features[at]
    return out


@kernel
def difference_map(inputs: Array3[i16], change: Array3[f32], seen: Array2[f32]) -> Array2[f32]:
    """Return the chance that each cell of the object differs: that it has changed, or is an outlier.

    The network allows for a camera's blur and noise. Between two clean pictures, outliers show finer print.
    """
    out, outliers = _on_object(change), _outliers(cell_moments(inputs), change, seen)
    outside = _background(change[SAME])
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            beside, is_outside = f32(0), False
            # On the object's boundary, two backgrounds make differences.
            for row in range(max(y - 1, 0), min(y + 2, seen.shape[0])):
                for column in range(max(x - 1, 0), min(x + 2, seen.shape[1])):
                    is_outside |= outside[row, column]
                    if abs(row - y) + abs(column - x) == 1:
                        beside = max(beside, change[UNRELATED, row, column])
            out[y, x] = 0 if is_outside else max(out[y, x], outliers[y, x] * (1 - beside))
    return out


@helper
def _background(same: Array2[f32]) -> Out2[bool_]:
    """Return the differing cells that are connected to the border, if they surround the object. Else none."""
    (rows, columns), out, count = same.shape, np.zeros(same.shape, bool_), 0
    for y in range(rows):
        for x in range(columns):
            out[y, x] = same[y, x] < 0.5 and (min(x, y) == 0 or y == rows - 1 or x == columns - 1)
            count += out[y, x]
    if count < MIN_SURROUNDING_SHARE * 2 * (rows + columns - 2):
        return np.zeros(same.shape, bool_)
    while count:  # A flood fill.
        count = 0
        for y in range(1, rows - 1):
            for x in range(1, columns - 1):
                touches = out[y - 1, x] or out[y + 1, x] or out[y, x - 1] or out[y, x + 1]
                if touches and same[y, x] < 0.5 and not out[y, x]:
                    out[y, x], count = True, count + 1
    return out


@helper
def _outliers(moments: Array3[f32], change: Array3[f32], seen: Array2[f32]) -> Out2[f32]:
    """Return how much more each cell differs than the same ones do, in 0..1."""
    (rows, columns), gaps, out = seen.shape, np.empty(seen.shape, f32), np.zeros(seen.shape, f32)
    for y in range(rows):
        for x in range(columns):
            energy = moments[STORED_ENERGY, y, x] + moments[QUERY_ENERGY, y, x]
            gaps[y, x] = energy - 2 * moments[JOINT_ENERGY, y, x]
    usual = _dot(gaps, change[SAME]) / (_dot(moments[STORED_ENERGY], change[SAME]) + 0.01)
    for y in range(1, rows - 1):  # At the edge of either picture, the surroundings make outliers.
        for x in range(1, columns - 1):
            inside = min(min(seen[y - 1, x], seen[y + 1, x]), min(seen[y, x - 1], seen[y, x + 1]))
            share = gaps[y, x] / (gaps[y, x] + OUTLIER_RATIO * usual + OUTLIER_NOISE)
            out[y, x] = share * inside * (seen[y, x] - change[UNRELATED, y, x])
    return out


@kernel
def cell_moments(inputs: Array3[i16]) -> Array3[f32]:
    """Return each cell's mean products of the two pictures, after local contrast normalisation.

    `GREY_GAP` is their mean squared difference after the global one, in which faint print counts little.
    """
    height, width, _ = inputs.shape
    out, sums = np.zeros((4, height // CELL_SIDE, width // CELL_SIDE), f32), np.empty((4, width), i32)
    for row in range(out.shape[1]):
        sums[:] = 0
        for y in range(row * CELL_SIDE, (row + 1) * CELL_SIDE):
            line = inputs[y].ravel()
            for x in range(width):
                a, b = i32(line[4 * x]), i32(line[4 * x + 1])
                sums[STORED_ENERGY, x] += a * a
                sums[QUERY_ENERGY, x] += b * b
                sums[JOINT_ENERGY, x] += a * b
                gap = i32(line[4 * x + 2]) - i32(line[4 * x + 3])
                sums[GREY_GAP, x] += gap * gap
        for plane in range(4):
            for x in range(width):
                out[plane, row, x // CELL_SIDE] += f32(sums[plane, x]) * f32(
                    1 / (CELL_SIDE * INPUT_SCALE) ** 2
                )
    return out


@helper
def _logit(share: float) -> float:
    share = min(max(share, 0.0), 1.0)
    return math.log((share + 0.005) / (1.005 - share))


@helper
def _times(a: Array2[f32], b: Array2[f32]) -> Out2[f32]:
    out = np.empty(a.shape, f32)
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            out[y, x] = a[y, x] * b[y, x]
    return out


@helper
def _dot(a: Array2[f32], b: Array2[f32]) -> float:
    total = 0.0
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            total += a[y, x] * b[y, x]
    return total


@helper
def _on_object(change: Array3[f32]) -> Out2[f32]:
    """Return the changed cells, without those among unrelated ones. Two carpets differ as two words do."""
    same, unrelated = smoothed(smoothed(change[SAME], 1), 2), smoothed(smoothed(change[UNRELATED], 1), 2)
    for y in range(same.shape[0]):
        for x in range(same.shape[1]):
            share = (same[y, x] + f32(0.02)) / (same[y, x] + unrelated[y, x] + f32(0.02))
            same[y, x] = change[CHANGED, y, x] * min(
                max(share - ON_OBJECT_RAMP[0], 0) / (ON_OBJECT_RAMP[1] - ON_OBJECT_RAMP[0]), 1
            )
    return same


@helper
def _enclosed(same: Array2[f32]) -> Out2[f32]:
    """Return how far each cell has the same cells on two opposite sides, and so lies within the object."""
    (rows, columns), near = same.shape, smoothed(same, 1)
    # The most agreement that lies to the left of each cell, to its right, above it and below it.
    left, right, above, below = near.copy(), near.copy(), near.copy(), near.copy()
    for y in range(rows):
        for x in range(1, columns):
            left[y, x] = max(left[y, x], left[y, x - 1])
            right[y, columns - 1 - x] = max(right[y, columns - 1 - x], right[y, columns - x])
    for y in range(1, rows):
        for x in range(columns):
            above[y, x] = max(above[y, x], above[y - 1, x])
            below[rows - 1 - y, x] = max(below[rows - 1 - y, x], below[rows - y, x])
    for y in range(rows):
        for x in range(columns):
            near[y, x] = min(
                f32(1.6) * max(min(left[y, x], right[y, x]), min(above[y, x], below[y, x])), f32(1)
            )
    return near
