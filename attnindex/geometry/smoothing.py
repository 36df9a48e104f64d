"""Smoothing maps with the binomial filter 1 2 1, a cheap approximation of a Gaussian blur."""

import numpy as np

from attnindex.jit import Array2, Out2, f32, helper, kernel


@kernel
def soften(values: Array2[f32], passes: int) -> Array2[f32]:
    """Filter a map of any size by 1 2 1 in one or more `passes`. Each adds 1/2 to the blur's variance."""
    out = smoothed(values, 1)
    for _ in range(passes - 1):
        out = smoothed(out, 1)
    return out


@helper
def smoothed(values: Array2[f32], step: int) -> Out2[f32]:
    """Filter a map by 1 2 1 along both axes, with the three taps `step` cells apart. Its border repeats."""
    rows, columns = values.shape
    out, left = np.empty((rows, columns), f32), np.empty(columns + 2 * step, f32)
    middle, right = left[step:], left[2 * step :]
    for y in range(rows):
        above, below = max(y - step, 0), min(y + step, rows - 1)
        for x in range(columns):
            middle[x] = values[above, x] + f32(2) * values[y, x] + values[below, x]
        for x in range(step):
            left[x], middle[columns + x] = middle[0], middle[columns - 1]
        for x in range(columns):
            out[y, x] = (left[x] + f32(2) * middle[x] + right[x]) * f32(1 / 16)
    return out


@kernel
def halved(grey: Array2[f32]) -> Array2[f32]:
    """Return the means of blocks of 2 x 2. An odd last row or column is dropped."""
    out = np.empty((grey.shape[0] // 2, grey.shape[1] // 2), f32)
    for y in range(out.shape[0]):
        upper, lower = grey[2 * y], grey[2 * y + 1]
        for x in range(out.shape[1]):
            out[y, x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * f32(0.25)
    return out
