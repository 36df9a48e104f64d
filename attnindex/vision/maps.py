"""Maps, which are 2-D arrays of floats: scaling, summing and smoothing them, alike on every processor."""

import math

import numpy as np

from attnindex.images.resampling import neighbours
from attnindex.jit import Array1, Array2, Array3, Out1, Out2, Out3, f32, helper, i32, kernel, u32, u64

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


def resize_map(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resample a 2-D map bilinearly, as float32."""
    return _resize_map(values.astype(f32, copy=False), *size)


def average_map(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resample a 2-D map, as float32, so that each new cell is the mean of the area that it covers."""
    return _average_rows(_average_rows(values.astype(f32, copy=False).T, size[0]).T, size[1])


def blur_map(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return a small 2-D map under a Gaussian filter. The border is mirrored."""
    radius = math.ceil(4 * sigma)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    values = np.pad(values, radius, "reflect")
    for axis in range(2):
        values = np.lib.stride_tricks.sliding_window_view(values, len(taps), axis) @ (taps / taps.sum())
    return values.astype(f32)


@kernel
def _resize_map(values: Array2[f32], width: int, height: int) -> Array2[f32]:
    out = np.zeros((height, width), f32)
    add_resized(values, out)
    return out


@helper
def add_resized(values: Array2[f32], out: Out2[f32]) -> None:
    """Add a map to `out`, resampled bilinearly to its size."""
    (rows, columns), (height, width) = values.shape, out.shape
    wide = np.empty((rows, width), f32)
    for x in range(width):
        left, right, share = neighbours(x, columns / width, columns)
        for y in range(rows):
            wide[y, x] = values[y, u64(left)] + share * (values[y, u64(right)] - values[y, u64(left)])
    for y in range(height):
        above, below, share = neighbours(y, rows / height, rows)
        for x in range(width):
            out[y, x] += wide[above, x] + share * (wide[below, x] - wide[above, x])


@helper
def sample_between(
    pixels: Array1[f32],
    width: int,
    starts: Array1[u32],
    across: Array1[f32],
    down: Array1[f32],
    spare: Out2[f32],
    out: Out1[f32],
) -> None:
    """Sample a map, given as rows end to end, a fraction `across` and `down` from each pixel in `starts`.

    Sampling is bilinear. `spare` is working space: two rows, each twice as long as `starts`.
    """
    for i in range(len(starts)):  # Only this loop cannot vectorise, so it does no more than fetch.
        at, below = u64(starts[i]), u64(starts[i]) + u64(width)
        a, b, c, d = pixels[at], pixels[at + u64(1)], pixels[below], pixels[below + u64(1)]
        spare[0, 2 * i], spare[0, 2 * i + 1], spare[1, 2 * i], spare[1, 2 * i + 1] = a, b, c, d
    for i in range(len(starts)):
        upper = spare[0, 2 * i] + across[i] * (spare[0, 2 * i + 1] - spare[0, 2 * i])
        lower = spare[1, 2 * i] + across[i] * (spare[1, 2 * i + 1] - spare[1, 2 * i])
        out[i] = upper + down[i] * (lower - upper)


@kernel
def soften(values: Array2[f32], passes: int) -> Array2[f32]:
    """Filter a map of any size by 1 2 1, so many times. Each adds a half to the blur's variance."""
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


@helper
def _mirrored(index: int, length: int) -> int:
    """Reflect an index at the first and last of `length` cells, until it lies among them."""
    while length > 1 and not 0 <= index < length:
        index = -index if index < 0 else 2 * length - 2 - index
    return index if length > 1 else 0


@helper
def pyramid_step(planes: Array3[f32]) -> Out3[f32]:
    """Return the next level of each plane's Gaussian pyramid: filtered by 1 4 6 4 1, and half the size."""
    count, rows, columns = planes.shape
    out, line = np.empty((count, (rows + 1) // 2, (columns + 1) // 2), f32), np.empty(columns + 4, f32)
    for p in range(count):
        for y in range(out.shape[1]):
            a, b = _mirrored(2 * y - 2, rows), _mirrored(2 * y - 1, rows)
            d, e = _mirrored(2 * y + 1, rows), _mirrored(2 * y + 2, rows)
            for x in range(columns):
                near, far = planes[p, b, x] + planes[p, d, x], planes[p, a, x] + planes[p, e, x]
                line[x + 2] = f32(6) * planes[p, 2 * y, x] + f32(4) * near + far
            for x in range(2):
                line[x] = line[2 + _mirrored(x - 2, columns)]
                line[columns + 2 + x] = line[2 + _mirrored(columns + x, columns)]
            for x in range(out.shape[2]):
                near, far = line[2 * x + 1] + line[2 * x + 3], line[2 * x] + line[2 * x + 4]
                out[p, y, x] = (f32(6) * line[2 * x + 2] + f32(4) * near + far) * f32(1 / 256)
    return out


@kernel
def _average_rows(values: Array2[f32], height: int) -> Array2[f32]:
    rows, width = values.shape
    out = np.zeros((height, width), f32)
    for y in range(height):
        # On an axis of rows * height units, both old and new rows begin at whole numbers.
        for old in range(y * rows // height, ((y + 1) * rows - 1) // height + 1):
            overlap = f32(min((old + 1) * height, (y + 1) * rows) - max(old * height, y * rows))
            for x in range(width):
                out[y, x] += overlap * values[old, x]
        for x in range(width):
            out[y, x] /= f32(rows)
    return out
