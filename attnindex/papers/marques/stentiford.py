"""Stentiford's attention map: a pixel stands out as much as its neighbourhood is found nowhere else."""

import hashlib

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.images import fit
from attnindex.jit import Array2, Array3, f32, i16, i64, kernel, u8

GRID_SIDE = 128
TRIALS, FORK, RADIUS = 100, 3, 2  # Each trial compares a pixel and 3 others that lie within 2 of it.
TOLERANCE = 60  # Two pixels match if no channel differs by more. At 40, busy photos saturate the map.

# Hashed rather than drawn, so that no version of any library can change a stored region.
_NOISE = np.frombuffer(hashlib.shake_128(b"stentiford").digest(TRIALS * (FORK + 1) * 2), u8)
_DRAWS = _NOISE.reshape(TRIALS, FORK + 1, 2) / 256
FORKS = (_DRAWS[:, 1:] * (2 * RADIUS + 1)).astype(i64) - RADIUS


def stentiford(pixels: np.ndarray) -> np.ndarray:
    """Return the share of trials in which each place of an RGB picture mismatched, as float32."""
    size = fit(pixels.shape[1::-1], GRID_SIDE)
    planes = np.rint([average_map(plane, size) for plane in pixels.transpose(2, 0, 1)])
    shifts = (_DRAWS[:, 0] * planes.shape[1:]).astype(i64)
    return mismatches(np.tile(planes.astype(i16), 2), shifts, FORKS) / f32(TRIALS)


@kernel
def mismatches(twice: Array3[i16], shifts: Array2[i64], forks: Array3[i64]) -> Array2[u8]:
    """Count the trials in which a pixel, or one at a (dy, dx) of its fork, differs from its counterpart.

    In one trial all pixels look the same (dy, dx) away, wrapping around. Each still meets a uniform
    sample of the picture, and the comparisons are shared between neighbours. `twice` holds the colour
    planes, each repeated to its right.
    """
    height, width = twice.shape[1], twice.shape[2] // 2
    counts = np.zeros((height, width), u8)
    differs = np.zeros((height + 2 * RADIUS, width + 2 * RADIUS), u8)
    for trial in range(len(shifts)):
        for y in range(height):
            row = differs[y + RADIUS, RADIUS:]
            for x in range(width):
                row[x] = 0
            for channel in range(3):
                here = twice[channel, y]
                there = twice[channel, (y + shifts[trial, 0]) % height, shifts[trial, 1] :]
                for x in range(width):
                    row[x] |= abs(here[x] - there[x]) > TOLERANCE
        for y in range(height):
            fork, row = forks[trial], differs[y + RADIUS, RADIUS:]
            a = differs[y + RADIUS + fork[0, 0], RADIUS + fork[0, 1] :]
            b = differs[y + RADIUS + fork[1, 0], RADIUS + fork[1, 1] :]
            c = differs[y + RADIUS + fork[2, 0], RADIUS + fork[2, 1] :]
            for x in range(width):
                counts[y, x] += row[x] | a[x] | b[x] | c[x]
    return counts
