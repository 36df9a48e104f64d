"""Resizing pictures and maps, with the same result on every processor. Sizes are (width, height).

Sampling, borders and rounding are those of OpenCV on x86-64, with which format 1 indexes were made.
"""

import math

import numpy as np

from attnindex.jit import Array2, Array3, Out2, Out3, f32, helper, i32, kernel, u8, u32, u64

ONE = 2048  # The bilinear weights of 8-bit pictures are whole multiples of 1 / ONE.


def resize_picture(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample uint8 RGB pixels bilinearly. Shrinking by more than 2 skips pixels."""
    return _resize_picture(pixels, *size)


def halve(pixels: np.ndarray) -> np.ndarray:
    """Return uint8 RGB pixels at half their size, rounded up. Even sides average blocks of 2 x 2."""
    return _resize_picture(pixels, (pixels.shape[1] + 1) // 2, (pixels.shape[0] + 1) // 2)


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
def _resize_picture(pixels: Array3[u8], width: int, height: int) -> Array3[u8]:
    out = np.empty((height, width, 3), u8)
    sample_box(pixels, 0, 0, pixels.shape[1], pixels.shape[0], out)
    return out


@kernel
def _resize_map(values: Array2[f32], width: int, height: int) -> Array2[f32]:
    out = np.zeros((height, width), f32)
    add_resized(values, out)
    return out


@helper
def _neighbours(index: int, scale: float, length: int) -> tuple[int, int, f32]:
    """Return the two of `length` old cells around the centre of a new one, and the second's share."""
    at = f32((index + 0.5) * scale - 0.5)
    first = math.floor(at)
    return max(first, 0), min(first + 1, length - 1), at - f32(first)


@helper
def sample_box(pixels: Array3[u8], x0: int, y0: int, x1: int, y1: int, out: Out3[u8]) -> None:
    """Fill `out` with a box of RGB pixels, resampled bilinearly."""
    height, width, _ = out.shape
    source, target, stride = pixels.ravel(), out.ravel(), 3 * pixels.shape[1]
    if x1 - x0 == 2 * width and y1 - y0 == 2 * height:  # The same result as below, but it vectorises.
        for y in range(height):
            upper, row = source[(y0 + 2 * y) * stride + 3 * x0 :], target[3 * width * y :]
            lower = upper[stride:]
            for x in range(width):
                for c in range(3):
                    pair = i32(upper[6 * x + c]) + i32(lower[6 * x + c])
                    row[3 * x + c] = (pair + upper[6 * x + c + 3] + lower[6 * x + c + 3] + 2) >> 2
        return
    taps = np.empty((width, 3), u32)
    for x in range(width):
        left, right, share = _neighbours(x, (x1 - x0) / width, x1 - x0)
        taps[x, 0], taps[x, 1], taps[x, 2] = 3 * left, 3 * right, np.rint(share * f32(ONE))
    # Two neighbouring rows, resampled from left to right. Row `y` is kept at `y % 2`.
    wide, latest = np.empty((2, 3 * width), u32), -1
    for y in range(height):
        above, below, share = _neighbours(y, (y1 - y0) / height, y1 - y0)
        for needed in range(max(above, latest + 1), below + 1):
            old, new, latest = source[(y0 + needed) * stride + 3 * x0 :], wide[needed % 2], needed
            for x in range(width):
                left, right, weight = taps[x, 0], taps[x, 1], taps[x, 2]
                for c in range(3):
                    new[3 * x + c] = (old[left + u64(c)] * (ONE - weight) + old[right + u64(c)] * weight) >> 4
        first, second, row = wide[above % 2], wide[below % 2], target[3 * width * y :]
        down = u32(np.rint(share * f32(ONE)))
        up = u32(ONE - down)
        for i in range(3 * width):
            row[i] = ((u32(up * first[i]) >> 16) + (u32(down * second[i]) >> 16) + 2) >> 2


@helper
def add_resized(values: Array2[f32], out: Out2[f32]) -> None:
    """Add a map to `out`, resampled bilinearly to its size."""
    (rows, columns), (height, width) = values.shape, out.shape
    wide = np.empty((rows, width), f32)
    for x in range(width):
        left, right, share = _neighbours(x, columns / width, columns)
        for y in range(rows):
            wide[y, x] = values[y, u64(left)] + share * (values[y, u64(right)] - values[y, u64(left)])
    for y in range(height):
        above, below, share = _neighbours(y, rows / height, rows)
        for x in range(width):
            out[y, x] += wide[above, x] + share * (wide[below, x] - wide[above, x])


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
