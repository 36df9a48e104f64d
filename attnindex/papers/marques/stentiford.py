"""Stentiford's attention map, in which a pixel is salient if its neighbourhood is rarely found elsewhere."""

import hashlib

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.images import fit
from attnindex.jit import Array2, Array3, f32, i16, i64, kernel, u8

MAP_SIDE = 128  # The longer side at which the map is computed.
TRIALS = 100  # Each trial compares a pixel's "fork" with the same fork at a random place.
FORK_PIXELS = 3  # A fork is the pixel itself and this many random neighbours.
FORK_RADIUS = 2  # The neighbours lie within this distance.
# Pixels match if no channel differs by more. At 40, busy photos saturate the map.
MAX_CHANNEL_DIFFERENCE = 60

# The random numbers come from a hash, so that no version of any library can change a stored region.
_NOISE = np.frombuffer(hashlib.shake_128(b"stentiford").digest(TRIALS * (FORK_PIXELS + 1) * 2), u8)
_DRAWS = _NOISE.reshape(TRIALS, FORK_PIXELS + 1, 2) / 256
FORKS = (_DRAWS[:, 1:] * (2 * FORK_RADIUS + 1)).astype(i64) - FORK_RADIUS


def stentiford(pixels: np.ndarray) -> np.ndarray:
    """Return the share of trials in which each pixel of a reduced RGB picture mismatched, as float32."""
    size = fit(pixels.shape[1::-1], MAP_SIDE)
    planes = np.rint([average_map(plane, size) for plane in pixels.transpose(2, 0, 1)])
    shifts = (_DRAWS[:, 0] * planes.shape[1:]).astype(i64)
    return mismatches(np.tile(planes.astype(i16), 2), shifts, FORKS) / f32(TRIALS)


@kernel
def mismatches(tiled: Array3[i16], shifts: Array2[i64], forks: Array3[i64]) -> Array2[u8]:
    """Count the trials in which any pixel of each pixel's fork differs from its shifted counterpart.

    In one trial, all pixels are compared with those at the same shift, wrapping around. Each pixel still
    meets a uniform sample of the picture, and neighbours share their comparisons. `tiled` holds the colour
    planes, each repeated once to its right.
    """
    height, width = tiled.shape[1], tiled.shape[2] // 2
    counts = np.zeros((height, width), u8)
    differs = np.zeros((height + 2 * FORK_RADIUS, width + 2 * FORK_RADIUS), u8)
    for trial in range(len(shifts)):
        for y in range(height):
            row = differs[y + FORK_RADIUS, FORK_RADIUS:]
            for x in range(width):
                row[x] = 0
            for channel in range(3):
                here = tiled[channel, y]
                there = tiled[channel, (y + shifts[trial, 0]) % height, shifts[trial, 1] :]
                for x in range(width):
                    row[x] |= abs(here[x] - there[x]) > MAX_CHANNEL_DIFFERENCE
        for y in range(height):
            fork, row = forks[trial], differs[y + FORK_RADIUS, FORK_RADIUS:]
            a = differs[y + FORK_RADIUS + fork[0, 0], FORK_RADIUS + fork[0, 1] :]
            b = differs[y + FORK_RADIUS + fork[1, 0], FORK_RADIUS + fork[1, 1] :]
            c = differs[y + FORK_RADIUS + fork[2, 0], FORK_RADIUS + fork[2, 1] :]
            for x in range(width):
                counts[y, x] += row[x] | a[x] | b[x] | c[x]
    return counts
