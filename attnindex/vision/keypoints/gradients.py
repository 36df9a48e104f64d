"""A keypoint's direction, and the histograms of the gradients around it.

The histograms are Lowe's, with the square roots of Arandjelović and Zisserman ("Three Things Everyone Should
Know to Improve Object Retrieval"). A gradient's share of a bin is its projection on the bin's direction,
less a constant: that needs no arctangent, and vectorises.
"""

import numpy as np

from attnindex.jit import Array1, Array2, Out1, f32, helper, i64, kernel, u8, u64
from attnindex.vision.keypoints.detector import LEVELS, SCALE_STEPS, SIGMAS, vertex

ANGLES = 256  # Steps in a full turn.
CELLS, BINS = 4, 8  # A descriptor has CELLS x CELLS histograms of BINS directions.
LENGTH = CELLS * CELLS * BINS
SPAN = 15  # The side of the described square, in units of the keypoint's blur.
SAMPLES = 16  # Gradients along that side.
SECOND_PEAK = 0.75  # A direction with this share of the strongest one's votes is a second reading.

_DIRECTION_BINS, _DIRECTION_SAMPLES = 32, 11
_DIRECTION_STEP = 0.8  # Between the gradients that vote for a direction, in units of the keypoint's blur.
_DIRECTION_CUT = 0.85  # A gradient votes for the directions with which its cosine is above this.
_QUIET = 0.01  # Stronger gradients count by their square root, so that one hard edge does not drown the rest.
_LEVELS_PER_UNIT = 600  # Of a descriptor's bytes; few numbers of a unit vector reach 255 / 600.

_TURN = np.arange(ANGLES) * (2 * np.pi / ANGLES)
COSINES, SINES = (np.round(wave(_TURN), 7).astype(f32) for wave in (np.cos, np.sin))
_BIN_COSINES, _BIN_SINES = (wave[:: ANGLES // _DIRECTION_BINS].copy() for wave in (COSINES, SINES))


def _direction_window() -> np.ndarray:
    steps = np.arange(_DIRECTION_SAMPLES) - _DIRECTION_SAMPLES // 2
    squares = steps[:, None] ** 2 + steps**2
    return (np.exp(-squares / (2 * 2.2**2)) * (squares <= 27)).astype(f32)


def _pooling() -> np.ndarray:
    """Return each sample's weight in each cell, along one side: triangles that overlap by half."""
    at = (np.arange(SAMPLES) + 0.5) / SAMPLES * (CELLS + 0.5) - 0.75
    return np.maximum(1 - abs(at - np.arange(CELLS)[:, None]), 0).astype(f32)


WINDOW, POOLING = _direction_window(), _pooling()
_REACH = 8  # A cell's triangle covers at most this many samples, from its entry in _STARTS on.
_STARTS = np.minimum((POOLING > 0).argmax(axis=1), SAMPLES - _REACH)


@helper
def _sample(
    pixels: Array1[f32],
    layout: Array2[i64],
    level: int,
    x: f32,
    y: f32,
    step_x: f32,
    step_y: f32,
    side: int,
    patch: Out1[f32],
) -> None:
    """Fill a square `patch` around (x, y), bilinearly. One step along its rows is (step_x, step_y)."""
    level = min(max(level, 0), len(layout) - 1)
    shrink, middle = f32(1) / f32(1 << level // LEVELS), f32(side - 1) * f32(0.5)
    x, y, step_x, step_y = x * shrink, y * shrink, step_x * shrink, step_y * shrink
    source, width = pixels[layout[level, 0] :], u64(layout[level, 2])
    right, bottom = f32(layout[level, 2]) - f32(1.01), f32(layout[level, 1]) - f32(1.01)
    for j in range(side):
        row = patch[j * side :]
        for i in range(side):
            u, v = f32(i) - middle, f32(j) - middle
            at_x = min(max(x + u * step_x - v * step_y, f32(0)), right)
            at_y = min(max(y + u * step_y + v * step_x, f32(0)), bottom)
            left, top = np.int32(at_x), np.int32(at_y)
            across, down, at = at_x - f32(left), at_y - f32(top), u64(top) * width + u64(left)
            upper = source[at] + across * (source[at + u64(1)] - source[at])
            lower = source[at + width] + across * (source[at + width + u64(1)] - source[at + width])
            row[i] = upper + down * (lower - upper)


@kernel
def directions(
    pixels: Array1[f32], layout: Array2[i64], x: Array1[f32], y: Array1[f32], scale: Array1[i64]
) -> Array2[i64]:
    """Return each keypoint's commonest direction of gradient in `ANGLES`, and a rival's or -1."""
    side = _DIRECTION_SAMPLES + 2
    out, patch = np.empty((len(x), 2), i64), np.empty(side * side, f32)
    votes = np.empty(_DIRECTION_BINS, f32)
    for point in range(len(x)):
        level, step = (scale[point] + 1) // SCALE_STEPS, SIGMAS[scale[point]] * f32(_DIRECTION_STEP)
        _sample(pixels, layout, level, x[point], y[point], step, f32(0), side, patch)
        for b in range(_DIRECTION_BINS):
            votes[b] = 0
        for j in range(_DIRECTION_SAMPLES):
            for i in range(_DIRECTION_SAMPLES):
                at = j * side + i
                across = (patch[at + side + 2] - patch[at + side]) * WINDOW[j, i]
                down = (patch[at + 2 * side + 1] - patch[at + 1]) * WINDOW[j, i]
                cut = np.sqrt(across * across + down * down) * f32(_DIRECTION_CUT)
                for b in range(_DIRECTION_BINS):
                    share = across * _BIN_COSINES[b] + down * _BIN_SINES[b] - cut
                    votes[b] += share if share > 0 else f32(0)
        first, second, most, next_most = 0, -1, f32(0), f32(0)
        for b in range(_DIRECTION_BINS):
            before, after = votes[(b - 1) % _DIRECTION_BINS], votes[(b + 1) % _DIRECTION_BINS]
            if votes[b] > before and votes[b] >= after and votes[b] > next_most:
                peak = (f32(b) + vertex(before, votes[b], after)) * f32(ANGLES // _DIRECTION_BINS)
                second, next_most = int(peak + f32(ANGLES + 0.5)) % ANGLES, votes[b]
                if next_most > most:
                    first, second, most, next_most = second, first, next_most, most
        out[point, 0], out[point, 1] = first, second if next_most > f32(SECOND_PEAK) * most else -1
    return out


@kernel
def histograms(
    pixels: Array1[f32],
    layout: Array2[i64],
    x: Array1[f32],
    y: Array1[f32],
    scale: Array1[i64],
    angle: Array1[i64],
) -> Array2[u8]:
    """Return each keypoint's descriptor, by row of cells, column and direction, in its own turned frame."""
    side = SAMPLES + 2
    used = SAMPLES * side - 2  # Gradients keep the patch's rows, so that each step is one long loop.
    out, patch = np.empty((len(x), LENGTH), u8), np.empty(side * side, f32)
    across, down, cut, shares = (
        np.empty(used, f32),
        np.empty(used, f32),
        np.empty(used, f32),
        np.empty(used, f32),
    )
    band, sums = np.empty(SAMPLES, f32), np.empty(LENGTH, f32)
    for point in range(len(x)):
        # One level finer than the keypoint's own tells more things apart.
        level, step = (scale[point] + 1) // SCALE_STEPS - 1, SIGMAS[scale[point]] * f32(SPAN / SAMPLES)
        step_x, step_y = step * COSINES[angle[point]], step * SINES[angle[point]]
        _sample(pixels, layout, level, x[point], y[point], step_x, step_y, side, patch)
        for i in range(used):
            u, v = patch[i + side + 2] - patch[i + side], patch[i + 2 * side + 1] - patch[i + 1]
            length = np.sqrt(u * u + v * v)
            damping = f32(1) / np.sqrt(length + f32(_QUIET))
            across[i], down[i], cut[i] = u * damping, v * damping, length * damping * COSINES[ANGLES // BINS]
        total = f32(1e-12)
        for b in range(BINS):
            cosine, sine = COSINES[b * (ANGLES // BINS)], SINES[b * (ANGLES // BINS)]
            for i in range(used):
                share = across[i] * cosine + down[i] * sine - cut[i]
                shares[i] = share if share > 0 else f32(0)
            for row in range(CELLS):
                rows, weights = shares[_STARTS[row] * side :], POOLING[row, _STARTS[row] :]
                for i in range(SAMPLES):
                    pooled = f32(0)
                    for j in range(_REACH):
                        pooled += weights[j] * rows[j * side + i]
                    band[i] = pooled
                for column in range(CELLS):
                    pooled = f32(0)
                    for i in range(_REACH):
                        at = u64(_STARTS[column] + i)
                        pooled += POOLING[column, at] * band[at]
                    sums[(row * CELLS + column) * BINS + b] = pooled
                    total += pooled
        for i in range(LENGTH):
            out[point, i] = np.int32(
                min(np.sqrt(sums[i] / total) * f32(_LEVELS_PER_UNIT) + f32(0.5), f32(255))
            )
    return out
