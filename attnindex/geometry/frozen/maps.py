"""Resampling and blurring maps, which are 2-D arrays of float32, in strict IEEE arithmetic."""

import numpy as np

from attnindex.geometry.frozen.pictures import bilinear_taps
from attnindex.jit import Array1, Array2, Array3, Out1, Out2, Out3, f32, helper, kernel, u32, u64

BLUR_RADIUS = 4  # `gaussian_blur` has this many taps on each side of the centre. Its loops are unrolled.


def resize_map(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resample a 2-D map bilinearly, as float32."""
    return _resize_map(values.astype(f32, copy=False), *size)


def average_map(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resample a 2-D map by area averaging, as OpenCV's `INTER_AREA` does. The result is float32."""
    return _average_rows(_average_rows(values.astype(f32, copy=False).T, size[0]).T, size[1])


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
        left, right, weight = bilinear_taps(x, columns / width, columns)
        for y in range(rows):
            wide[y, x] = values[y, u64(left)] + weight * (values[y, u64(right)] - values[y, u64(left)])
    for y in range(height):
        above, below, weight = bilinear_taps(y, rows / height, rows)
        for x in range(width):
            out[y, x] += wide[above, x] + weight * (wide[below, x] - wide[above, x])


@helper
def gather_bilinear(
    pixels: Array1[f32],
    width: int,
    starts: Array1[u32],
    across: Array1[f32],
    down: Array1[f32],
    scratch: Out2[f32],
    out: Out1[f32],
) -> None:
    """Sample a flattened map bilinearly, at fractions `across` and `down` from each pixel in `starts`.

    `scratch` is working space: two rows, each twice as long as `starts`.
    """
    for i in range(len(starts)):  # Only this gather cannot be vectorised, so it does nothing but fetch.
        at, below = u64(starts[i]), u64(starts[i]) + u64(width)
        a, b, c, d = pixels[at], pixels[at + u64(1)], pixels[below], pixels[below + u64(1)]
        scratch[0, 2 * i], scratch[0, 2 * i + 1], scratch[1, 2 * i], scratch[1, 2 * i + 1] = a, b, c, d
    for i in range(len(starts)):
        upper = scratch[0, 2 * i] + across[i] * (scratch[0, 2 * i + 1] - scratch[0, 2 * i])
        lower = scratch[1, 2 * i] + across[i] * (scratch[1, 2 * i + 1] - scratch[1, 2 * i])
        out[i] = upper + down[i] * (lower - upper)


@helper
def _reflect(index: int, length: int) -> int:
    """Reflect an index into `range(length)`, as OpenCV's `BORDER_REFLECT_101` does."""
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
            a, b = _reflect(2 * y - 2, rows), _reflect(2 * y - 1, rows)
            d, e = _reflect(2 * y + 1, rows), _reflect(2 * y + 2, rows)
            for x in range(columns):
                near, far = planes[p, b, x] + planes[p, d, x], planes[p, a, x] + planes[p, e, x]
                line[x + 2] = f32(6) * planes[p, 2 * y, x] + f32(4) * near + far
            for x in range(2):
                line[x] = line[2 + _reflect(x - 2, columns)]
                line[columns + 2 + x] = line[2 + _reflect(columns + x, columns)]
            for x in range(out.shape[2]):
                near, far = line[2 * x + 1] + line[2 * x + 3], line[2 * x] + line[2 * x + 4]
                out[p, y, x] = (f32(6) * line[2 * x + 2] + f32(4) * near + far) * f32(1 / 256)
    return out


@kernel
def _average_rows(values: Array2[f32], height: int) -> Array2[f32]:
    rows, width = values.shape
    out = np.zeros((height, width), f32)
    for y in range(height):
        # On an axis of rows * height units, both old and new rows begin at integers.
        for old in range(y * rows // height, ((y + 1) * rows - 1) // height + 1):
            overlap = f32(min((old + 1) * height, (y + 1) * rows) - max(old * height, y * rows))
            for x in range(width):
                out[y, x] += overlap * values[old, x]
        for x in range(width):
            out[y, x] /= f32(rows)
    return out


@helper
def gaussian_blur(source: Array1[f32], height: int, width: int, taps: Array1[f32], out: Out1[f32]) -> None:
    """Blur a flattened picture with a separable filter, first vertically. Edge pixels are replicated.

    `taps` holds the centre and one side of the filter.
    """
    t0, t1, t2, t3, t4 = taps[0], taps[1], taps[2], taps[3], taps[4]
    line = np.empty(width + 2 * BLUR_RADIUS, f32)
    for y in range(height):
        centre, last = source[y * width :], height - 1
        a1, b1 = source[max(y - 1, 0) * width :], source[min(y + 1, last) * width :]
        a2, b2 = source[max(y - 2, 0) * width :], source[min(y + 2, last) * width :]
        a3, b3 = source[max(y - 3, 0) * width :], source[min(y + 3, last) * width :]
        a4, b4 = source[max(y - 4, 0) * width :], source[min(y + 4, last) * width :]
        for x in range(width):
            near = t0 * centre[x] + t1 * (a1[x] + b1[x]) + t2 * (a2[x] + b2[x])
            line[x + BLUR_RADIUS] = near + (t3 * (a3[x] + b3[x]) + t4 * (a4[x] + b4[x]))
        for x in range(BLUR_RADIUS):
            line[x], line[BLUR_RADIUS + width + x] = line[BLUR_RADIUS], line[BLUR_RADIUS + width - 1]
        row = out[y * width :]
        for x in range(width):
            near = t0 * line[x + 4] + t1 * (line[x + 3] + line[x + 5]) + t2 * (line[x + 2] + line[x + 6])
            row[x] = near + (t3 * (line[x + 1] + line[x + 7]) + t4 * (line[x] + line[x + 8]))
