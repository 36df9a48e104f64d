"""Where two overlaid pictures agree and differ, as the features by which an alignment is judged.

A cell *conflicts* if both show detail there and it is not the same: another word, another picture. Detail
that is *missing* from the query may lie under glare or a thumb, and *extra* detail may be a sticker or the
background. Where a difference lies matters as much. One that agreement encloses is in the object, while one
outside it may be another face of a box, or another background.
"""

import math

import numpy as np

from attnindex.geometry.smoothing import smoothed
from attnindex.jit import Array1, Array2, Array3, Out1, Out2, Out3, f32, f64, helper, kernel
from attnindex.matching.overlay import (
    ACROSS,
    ATTENTION,
    COARSE,
    DOWN,
    FLOW,
    JOINT,
    MIDDLE,
    QUERY,
    SEEN,
    STORED,
)
from attnindex.vision.maps import map_maximum

KINDS = "agreeing", "conflicting", "missing", "extra"
AGREEING, CONFLICTING, MISSING, EXTRA, DETAILED, SHARED, IN_STORED = range(
    7
)  # The last three: in either, both, one.
# Zones weigh the cells: all in view; those with agreement on two opposite sides, and on all four; and so on.
ZONES = "all", "flanked", "enclosed", "central", "attended", "rim"
ALL, FLANKED, ENCLOSED, CENTRAL, ATTENDED, RIM = range(6)

_WHOLE = "best_correlation", "correlation", "gain", "energy", "area", "solid", "remaining", "remaining_peak"
_IN_ZONE = *KINDS, "detailed", "shared", "stored", "peak"
_OF_BAND = *_WHOLE, *(f"{kind}_{zone}" for zone in ZONES for kind in _IN_ZONE)
NAMES = (
    *(f"{band}_{name}" for band in ("fine", "middle", "coarse") for name in _OF_BAND),
    "cells",
    "enclosed",
    "flow",
)
_PER_BAND, _PER_ZONE, _FIRST_ZONE, _COUNT = len(_OF_BAND), len(_IN_ZONE), len(_WHOLE), len(NAMES)

NOISE = f32(1e-5)  # Added to energies, so that flat cells correlate with nothing.
FAINT = 0.12  # A cell with this share of the agreeing cells' energy counts as half detailed.
SLACK = f32(0.15)  # Correlation and detail may fall short by this much before that is a difference.
CROSSTALK = f32(0.02)  # Of both directions, added to each, so that a straight edge agrees along itself.
BLOT = 1 / 3  # The side of the one patch that may be a sticker or a thumb, as a share of the picture's.


@kernel
def differences(cells: Array3[f32]) -> tuple[Array1[f64], Array2[f32]]:
    """Return the features `NAMES` of an overlay, and how much each cell's fine detail differs, in 0..1."""
    out, zones = np.empty(_COUNT), _zones(cells)
    fine = _classify(_fine_band(cells), cells[SEEN], out)
    _enclose(fine[AGREEING], zones)
    _summarise(fine, zones, out)
    for band, first in ((1, MIDDLE), (2, COARSE)):
        part = out[band * _PER_BAND :]
        _summarise(_classify(_coarser_band(cells[first:]), cells[SEEN], part), zones, part)
    out[-3] = math.log(_dot(cells[SEEN], cells[SEEN]) + 4)
    out[-2], out[-1] = _mean(zones[ENCLOSED], cells[SEEN]), math.log(_mean(cells[FLOW], fine[AGREEING]) + 0.1)
    return out, _unlike(fine)


@helper
def _dot(a: Array2[f32], b: Array2[f32]) -> float:
    """Sum the products column by column, which vectorises without reordering."""
    columns, total = np.zeros(a.shape[1], f32), 0.0
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            columns[x] += a[y, x] * b[y, x]
    for value in columns:
        total += value
    return total


@helper
def _mean(values: Array2[f32], weights: Array2[f32]) -> float:
    return _dot(values, weights) / (_dot(weights, np.ones(weights.shape, f32)) + 1e-3)


@helper
def _peak(values: Array2[f32], weights: Array2[f32]) -> float:
    """Return the highest mean of the weighted values over a few cells."""
    weighted = np.empty(values.shape, f32)
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            weighted[y, x] = values[y, x] * weights[y, x]
    return float(map_maximum(smoothed(smoothed(weighted, 1), 2)))


@helper
def _coarser_band(planes: Array3[f32]) -> Out3[f32]:
    """Return a band's two energies, with their correlation in place of `JOINT`."""
    out = np.empty((3, planes.shape[1], planes.shape[2]), f32)
    for y in range(out.shape[1]):
        for x in range(out.shape[2]):
            a = out[STORED, y, x] = planes[STORED, y, x] + NOISE
            b = out[QUERY, y, x] = planes[QUERY, y, x] + NOISE
            out[JOINT, y, x] = planes[JOINT, y, x] / np.sqrt(a * b)
    return out


@helper
def _fine_band(cells: Array3[f32]) -> Out3[f32]:
    """As `_coarser_band`, with the lower of two directions' correlations: text lines all agree down."""
    out = np.empty((3, cells.shape[1], cells.shape[2]), f32)
    for y in range(out.shape[1]):
        for x in range(out.shape[2]):
            a, b = (
                cells[ACROSS + STORED, y, x] + cells[DOWN + STORED, y, x],
                cells[ACROSS + QUERY, y, x] + cells[DOWN + QUERY, y, x],
            )
            joint, lowest = cells[ACROSS + JOINT, y, x] + cells[DOWN + JOINT, y, x], f32(1)
            for way in (ACROSS, DOWN):
                ours = cells[way + STORED, y, x] + CROSSTALK * a + NOISE / f32(3)
                theirs = cells[way + QUERY, y, x] + CROSSTALK * b + NOISE / f32(3)
                lowest = min(lowest, (cells[way + JOINT, y, x] + CROSSTALK * joint) / np.sqrt(ours * theirs))
            out[STORED, y, x], out[QUERY, y, x], out[JOINT, y, x] = a + NOISE, b + NOISE, lowest
    return out


@helper
def _classify(band: Array3[f32], seen: Array2[f32], out: Out1[f64]) -> Out3[f32]:
    """Return how much each cell is of each kind, and write the band's first four features.

    All is measured against the cells that agree best, which takes out blur and the camera's contrast.
    """
    (rows, columns), correlation = seen.shape, band[JOINT]
    best, ours = np.empty((rows, columns), f32), np.empty((rows, columns), f32)
    for y in range(rows):
        for x in range(columns):
            a, cubed = band[STORED, y, x], max(correlation[y, x], f32(0)) ** 3
            best[y, x] = seen[y, x] * cubed * cubed * a / (a + f32(20) * NOISE)
            ours[y, x] = a / (a + band[QUERY, y, x])
    usual, share = f32(_mean(correlation, best)), _mean(ours, best)
    gain, faint = f32((share + 1e-3) / (1.001 - share)), f32(FAINT * _mean(band[STORED], best) + 4 * NOISE)
    kinds = np.zeros((7, rows, columns), f32)
    for y in range(rows):
        for x in range(columns):
            a, b = band[STORED, y, x], band[QUERY, y, x] * gain
            a, b = seen[y, x] * a / (a + faint), seen[y, x] * b / (b + faint)
            kinds[DETAILED, y, x], kinds[SHARED, y, x], kinds[IN_STORED, y, x] = max(a, b), min(a, b), a
            kinds[AGREEING, y, x] = min(a, b) * _unit(f32(2.5) * (correlation[y, x] - f32(0.5)))
            if (
                0 < y < rows - 1 and 0 < x < columns - 1
            ):  # The outermost cells see the query's background too.
                kinds[CONFLICTING, y, x] = min(a, b) * _unit(f32(2) * (usual - correlation[y, x] - SLACK))
                kinds[MISSING, y, x], kinds[EXTRA, y, x] = _unit(a - b - SLACK), _unit(b - a - SLACK)
    out[0], out[1] = -math.log(1.01 - usual), -math.log(1.01 - _mean(correlation, kinds[SHARED]))
    out[2], out[3] = math.log(gain), math.log(faint)
    return kinds


@helper
def _unit(value: f32) -> f32:
    return min(max(value, f32(0)), f32(1))


@helper
def _zones(cells: Array3[f32]) -> Out3[f32]:
    """Return the weights of each zone, but for the two that `_enclose` writes."""
    _, rows, columns = cells.shape
    zones = np.ones((len(ZONES), rows, columns), f32)
    for y in range(rows):
        for x in range(columns):
            u, v = (x + 0.5) / columns, (y + 0.5) / rows
            zones[CENTRAL, y, x] = 16 * u * (1 - u) * v * (1 - v)
            zones[ATTENDED, y, x] = cells[ATTENTION, y, x] + f32(0.02)
            zones[RIM, y, x] = min(x, y, columns - 1 - x, rows - 1 - y) < 2
    return zones


@helper
def _enclose(agreeing: Array2[f32], zones: Out3[f32]) -> None:
    (rows, columns), near = agreeing.shape, smoothed(smoothed(agreeing, 1), 1)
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
    scale = f32(1.5) / (map_maximum(near) + f32(1e-3))
    for y in range(rows):
        for x in range(columns):
            across, down = min(left[y, x], right[y, x]), min(above[y, x], below[y, x])
            zones[FLANKED, y, x], zones[ENCLOSED, y, x] = (
                _unit(scale * max(across, down)),
                _unit(scale * min(across, down)),
            )


@helper
def _unlike(kinds: Array3[f32]) -> Out2[f32]:
    """Return one number for each cell's differences. What is missing or extra has more innocent causes."""
    out = np.empty((kinds.shape[1], kinds.shape[2]), f32)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = _unit(
                kinds[CONFLICTING, y, x] + f32(0.5) * kinds[EXTRA, y, x] + f32(0.3) * kinds[MISSING, y, x]
            )
    return out


@helper
def _without_worst_patch(values: Array2[f32]) -> Out2[f32]:
    (rows, columns), near, worst = values.shape, smoothed(smoothed(values, 1), 3), (0, 0)
    for y in range(rows):
        for x in range(columns):
            worst = (y, x) if near[y, x] > near[worst] else worst
    out, reach = values.copy(), max(int(BLOT / 2 * math.sqrt(rows * columns) + 0.5), 1)
    for y in range(max(worst[0] - reach, 0), min(worst[0] + reach + 1, rows)):
        for x in range(max(worst[1] - reach, 0), min(worst[1] + reach + 1, columns)):
            out[y, x] = 0
    return out


@helper
def _summarise(kinds: Array3[f32], zones: Array3[f32], out: Out1[f64]) -> None:
    """Write a band's features, from the fifth on."""
    everywhere, remaining = zones[ALL], _without_worst_patch(_unlike(kinds))
    out[4], out[5] = math.log(_dot(kinds[AGREEING], everywhere) + 1), _peak(kinds[AGREEING], everywhere)
    out[6] = math.log(_dot(remaining, everywhere) / (_dot(kinds[DETAILED], everywhere) + 1e-3) + 0.01)
    out[7] = _peak(remaining, everywhere)
    for number in range(len(zones)):
        zone, part = zones[number], out[_FIRST_ZONE + number * _PER_ZONE :]
        detailed = _dot(kinds[DETAILED], zone) + 1e-3
        for kind in range(len(kinds)):
            part[kind] = _dot(kinds[kind], zone) / detailed
        for kind in (CONFLICTING, MISSING, EXTRA):  # Small shares of these already matter.
            part[kind] = math.log(part[kind] + 0.01)
        part[DETAILED], part[len(kinds)] = _mean(kinds[DETAILED], zone), _peak(kinds[CONFLICTING], zone)
