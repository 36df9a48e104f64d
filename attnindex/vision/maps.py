"""Normalising and summing maps, which are 2-D arrays of floats, with the same bits on every processor."""

import numpy as np

from attnindex.jit import Array1, Array2, Out2, f32, helper, i32

MIN_DIVISOR = f32(1e-30)  # A maximum or an area of 0 is raised to this before it is divided by.
SUM_SCALE = f32(2**24)  # Sums are taken in fixed point with this scale, so that their order does not matter.


def normalise_max(values: np.ndarray) -> np.ndarray:
    """Scale a non-negative map so that its maximum is 1, unless it is all zero."""
    return values / max(values.max(), MIN_DIVISOR)


@helper(reorder=True)
def map_maximum(values: Array2[f32]) -> f32:
    """Return the maximum of a non-negative map."""
    top, flat = f32(0), values.ravel()
    for i in range(len(flat)):
        top = flat[i] if flat[i] > top else top
    return top


@helper
def normalise_max_in_place(values: Out2[f32]) -> None:
    """Scale a non-negative map in place so that its maximum is 1, unless it is all zero."""
    top, flat = max(map_maximum(values), MIN_DIVISOR), values.ravel()
    for i in range(len(flat)):
        flat[i] /= top


@helper
def fixed_point_sum(values: Array1[f32]) -> float:
    """Return the sum of values in 0..1, each rounded down to a multiple of 1 / `SUM_SCALE`."""
    fixed_sum = 0
    for i in range(len(values)):
        fixed_sum += int(i32(values[i] * SUM_SCALE))
    return fixed_sum / float(SUM_SCALE)
