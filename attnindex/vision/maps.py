"""Normalising and summing maps, which are 2-D arrays of floats, with the same bits on every processor."""

import numpy as np

from attnindex.jit import Array1, Array2, Out2, f32, helper, i32

TINY = f32(1e-30)  # Stands in for a maximum of 0 where that is divided by.
STEPS = f32(2**24)  # Sums are taken in whole numbers of 1 / STEPS, so that their order does not matter.


def to_unit(values: np.ndarray) -> np.ndarray:
    """Scale a non-negative map so that its maximum is 1, unless it is all zero."""
    return values / max(values.max(), TINY)


@helper(reorder=True)
def highest(values: Array2[f32]) -> f32:
    top, flat = f32(0), values.ravel()
    for i in range(len(flat)):
        top = flat[i] if flat[i] > top else top
    return top


@helper
def scale_to_unit(values: Out2[f32]) -> None:
    """As `to_unit`, in place."""
    top, flat = max(highest(values), TINY), values.ravel()
    for i in range(len(flat)):
        flat[i] /= top


@helper
def total(values: Array1[f32]) -> float:
    """Return the sum of values in 0..1, each rounded down to a multiple of 1 / STEPS."""
    steps = 0
    for i in range(len(values)):
        steps += int(i32(values[i] * STEPS))
    return steps / float(STEPS)
