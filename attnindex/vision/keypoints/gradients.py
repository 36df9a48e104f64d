"""A keypoint's direction, and the histograms of the gradients around it.

The histograms are Lowe's, with the square roots of Arandjelović and Zisserman ("Three Things Everyone Should
Know to Improve Object Retrieval"). A gradient's share of a bin is its projection on the bin's direction,
less a constant: that needs no arctangent, and vectorises.
"""

import numpy as np

from attnindex.geometry.frozen.maps import sample_between
from attnindex.jit import Array1, Array2, Out1, Out2, f32, helper, i64, kernel, u8, u32, u64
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
_OUTSIDE = (WINDOW > 0).argmax(axis=1)  # The samples at each end of a row that the round window leaves out.
_REACH = 8  # A cell's triangle covers at most this many samples, from its entry in _STARTS on.
_STARTS = np.minimum((POOLING > 0).argmax(axis=1), SAMPLES - _REACH)
_UPPER_ROWS = np.minimum(
    (POOLING > 0).argmax(axis=0), CELLS - 2
)  # A sample is in this cell and the next alone.


def _grid(side: int) -> np.ndarray:
    """Return the x and the y of each sample of a square, row by row, in steps from its middle."""
    return np.indices((side, side), f32)[::-1].reshape(2, -1) - f32((side - 1) / 2)


# Gradients need one more sample on every side.
_DIRECTION_GRID, _GRID = _grid(_DIRECTION_SAMPLES + 2), _grid(SAMPLES + 2)
_BATCH = 16  # Keypoints whose histograms are made side by side, so that every loop vectorises.


@helper
def _sample(
    pixels: Array1[f32],
    layout: Array2[i64],
    level: int,
    centre: tuple[f32, f32],
    step: tuple[f32, f32],
    grid: Array2[f32],
    scratch: tuple[Out1[u32], Out1[f32], Out1[f32], Out1[f32], Out2[f32]],
    patch: Out1[f32],
    stride: int,
) -> None:
    """Sample a `grid` about `centre` bilinearly, into each `stride`th of `patch`. Its rows go by `step`."""
    level = min(max(level, 0), len(layout) - 1)
    shrink, (starts, across, down, samples, spare) = f32(1) / f32(1 << level // LEVELS), scratch
    x, y, step_x, step_y = centre[0] * shrink, centre[1] * shrink, step[0] * shrink, step[1] * shrink
    width = np.int32(layout[level, 2])
    right, bottom = f32(layout[level, 2]) - f32(1.01), f32(layout[level, 1]) - f32(1.01)
    for i in range(len(starts)):
        at_x = min(max(x + grid[0, i] * step_x - grid[1, i] * step_y, f32(0)), right)
        at_y = min(max(y + grid[0, i] * step_y + grid[1, i] * step_x, f32(0)), bottom)
        left, top = np.int32(at_x), np.int32(at_y)
        starts[i], across[i], down[i] = top * width + left, at_x - f32(left), at_y - f32(top)
    sample_between(pixels[layout[level, 0] :], int(width), starts, across, down, spare, samples)
    for i in range(len(starts)):
        patch[u64(i * stride)] = samples[i]


@helper
def _scratch(count: int) -> tuple[Out1[u32], Out1[f32], Out1[f32], Out1[f32], Out2[f32]]:
    return (
        np.empty(count, u32),
        np.empty(count, f32),
        np.empty(count, f32),
        np.empty(count, f32),
        np.empty((2, 2 * count), f32),
    )


@kernel
def directions(
    pixels: Array1[f32], layout: Array2[i64], x: Array1[f32], y: Array1[f32], scale: Array1[i64]
) -> Array2[i64]:
    """Return each keypoint's commonest direction of gradient in `ANGLES`, and a rival's or -1."""
    side = _DIRECTION_SAMPLES + 2
    out, patch = np.empty((len(x), 2), i64), np.empty(side * side, f32)
    votes, scratch = np.empty(_DIRECTION_BINS, f32), _scratch(side * side)
    for point in range(len(x)):
        level, step = (scale[point] + 1) // SCALE_STEPS, SIGMAS[scale[point]] * f32(_DIRECTION_STEP)
        _sample(
            pixels, layout, level, (x[point], y[point]), (step, f32(0)), _DIRECTION_GRID, scratch, patch, 1
        )
        for b in range(_DIRECTION_BINS):
            votes[b] = 0
        for j in range(_DIRECTION_SAMPLES):
            for i in range(_OUTSIDE[j], _DIRECTION_SAMPLES - _OUTSIDE[j]):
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
    out, scratch = np.empty((len(x), LENGTH), u8), _scratch(_GRID.shape[1])
    patches = np.zeros(_GRID.shape[1] * _BATCH, f32)
    for first in range(0, len(x), _BATCH):
        points = range(first, min(first + _BATCH, len(x)))
        for point in points:
            # One level finer than the keypoint's own tells more things apart.
            level, length = (scale[point] + 1) // SCALE_STEPS - 1, SIGMAS[scale[point]] * f32(SPAN / SAMPLES)
            step = length * COSINES[angle[point]], length * SINES[angle[point]]
            _sample(
                pixels,
                layout,
                level,
                (x[point], y[point]),
                step,
                _GRID,
                scratch,
                patches[point - first :],
                _BATCH,
            )
        levels = _pooled(patches, len(points))
        for point in points:
            for i in range(LENGTH):
                out[point, i] = np.int32(levels[i, point - first])
    return out


@helper
def _pooled(patches: Array1[f32], count: int) -> Array2[f32]:
    """Return the descriptors of `count` patches, a column each. Sample i of patch p is `i * _BATCH + p`."""
    line, inner = (SAMPLES + 2) * _BATCH, SAMPLES * _BATCH
    across, down, cut = np.empty(inner, f32), np.empty(inner, f32), np.empty(inner, f32)
    # Each row of samples is added to the rows of cells whose triangles cover it.
    bands = np.zeros((BINS, CELLS, inner), f32)
    for j in range(SAMPLES):
        left, right = patches[(j + 1) * line :], patches[(j + 1) * line + 2 * _BATCH :]
        above, below = patches[j * line + _BATCH :], patches[(j + 2) * line + _BATCH :]
        for i in range(inner):
            u, v = right[i] - left[i], below[i] - above[i]
            length = np.sqrt(u * u + v * v)
            damping = f32(1) / np.sqrt(length + f32(_QUIET))
            across[i], down[i], cut[i] = u * damping, v * damping, length * damping * COSINES[ANGLES // BINS]
        row = _UPPER_ROWS[j]
        upper, lower = POOLING[row, j], POOLING[row + 1, j]
        for b in range(BINS):
            cosine, sine = COSINES[b * (ANGLES // BINS)], SINES[b * (ANGLES // BINS)]
            for i in range(inner):
                share = across[i] * cosine + down[i] * sine - cut[i]
                share = share if share > 0 else f32(0)
                bands[b, row, i] += upper * share
                bands[b, row + 1, i] += lower * share
    sums, totals = np.zeros((LENGTH, _BATCH), f32), np.full(_BATCH, 1e-12, f32)
    for b in range(BINS):
        for row in range(CELLS):
            for column in range(CELLS):
                at, start = u64((row * CELLS + column) * BINS + b), u64(_STARTS[column])
                for p in range(count):
                    pooled = f32(0)
                    for i in range(_REACH):
                        sample = start + u64(i)
                        pooled += POOLING[column, sample] * bands[b, row, sample * u64(_BATCH) + u64(p)]
                    sums[at, p] = pooled
                    totals[p] += pooled
    for i in range(LENGTH):
        for p in range(count):
            sums[i, p] = min(np.sqrt(sums[i, p] / totals[p]) * f32(_LEVELS_PER_UNIT) + f32(0.5), f32(255))
    return sums
