"""The two small pictures that keypoints need: a grey one to find them in, and the thumbnail."""

import math

import numpy as np

from attnindex.images.windows import Window
from attnindex.jit import Array2, Array3, helper, i32, i64, kernel, u8, u16, u32, u64
from attnindex.vision.keypoints.values import UNKNOWN

MOST_ENLARGED = 2.0  # A small picture is enlarged, which brings its finest keypoints within reach.


def grey_at(pixels: np.ndarray, side: int) -> np.ndarray:
    """Return the luma of RGB pixels with a longer side of `side`, unless that enlarges them too much.

    Sampling is bilinear, so the pixels should be less than twice that size.
    """
    zoom = min(side / max(pixels.shape[:2]), MOST_ENLARGED)
    return _grey(pixels, max(round(pixels.shape[1] * zoom), 2), max(round(pixels.shape[0] * zoom), 2))


def thumbnail(
    pixels: np.ndarray, attention: np.ndarray, window: Window, size: tuple[int, int], cells: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the `colours`, `attention` and `brightest` of `Keypoints`, for a window of this `size`."""
    short, long = sorted(size)
    along = min(max(round(math.sqrt(cells * long / short)), 1), cells, long)
    across = min(cells // along, short)
    grid = (along, across) if size[0] == long else (across, along)

    rgb = _means(pixels, *window, *grid)
    brightest = max(int(rgb.max()), 1)
    rgb = rgb * 255 // brightest
    colours = np.maximum(rgb[..., 0] >> 3 << 11 | rgb[..., 1] >> 2 << 5 | rgb[..., 2] >> 3, UNKNOWN + 1)
    weights = _means((attention[..., None] * 255 + 0.5).astype(u8), *window, *grid)[..., 0]
    return colours.astype("<u2"), (weights * 255 // max(int(weights.max()), 1)).astype(u8), brightest


@kernel
def _grey(pixels: Array3[u8], width: int, height: int) -> Array2[u8]:
    rows, columns, _ = pixels.shape
    luma, flat = np.empty(rows * columns, u8), pixels.ravel()
    for i in range(len(luma)):
        luma[i] = u16(
            u16(77) * flat[3 * i] + u16(150) * flat[3 * i + 1] + u16(29) * flat[3 * i + 2] + u16(128)
        ) >> u16(8)
    # Positions are in 64ths of a pixel. Two neighbours share a word, as do their weights in the other order,
    # so that the upper half of one product is their weighted sum.
    lefts, weights, out = np.empty(width, u32), np.empty(width, u64), np.empty((height, width), u8)
    line, pairs = np.empty(columns + 1, u32), np.empty(columns, u64)
    for x in range(width):
        position = max((2 * x + 1) * columns * 32 // width - 32, 0)
        lefts[x], weights[x] = position // 64, (64 - position % 64) << 32 | position % 64
    for y in range(height):
        top = max((2 * y + 1) * rows * 32 // height - 32, 0)
        upper, lower, down = (
            luma[top // 64 * columns :],
            luma[min(top // 64 + 1, rows - 1) * columns :],
            top % 64,
        )
        for x in range(columns):
            line[x] = upper[x] * (64 - down) + lower[x] * down
        line[columns] = line[columns - 1]
        for x in range(columns):
            pairs[x] = u64(line[x + 1]) << u64(32) | u64(line[x])
        for x in range(width):
            out[y, x] = (pairs[lefts[x]] * weights[x] + u64(2048 << 32)) >> u64(32 + 12)
    return out


@kernel
def _means(
    values: Array3[u8], x0: float, y0: float, x1: float, y1: float, columns: int, rows: int
) -> Array3[i32]:
    """Return the mean in each cell of a grid over a window. A pixel counts by its part in the cell."""
    height, width, channels = values.shape
    out, flat, edges = np.empty((rows, columns, channels), i32), values.ravel(), np.empty((columns, 2), i64)
    # The pixels of a row of cells, summed down; and for each, the sum of those to its left.
    band, before = np.zeros((width + 1) * channels, i32), np.zeros((width + 1) * channels, i64)
    length = width * channels
    for column in range(columns):
        edges[column, 0], edges[column, 1] = _span(x0, x1, column, columns, width)
    for row in range(rows):
        top, bottom = _span(y0, y1, row, rows, height)
        for i in range(length):
            band[i] = 0
        for y in range(top // 64, (bottom + 63) // 64):
            weight, line = i32(min(bottom, 64 * y + 64) - max(top, 64 * y)), flat[y * length :]
            for i in range(length):
                band[i] += weight * line[i]
        for channel in range(channels):
            running = 0
            for x in range(width + 1):
                at = u64(x * channels + channel)
                before[at], running = running, running + 64 * band[at]
        for column in range(columns):
            left, right = edges[column, 0], edges[column, 1]
            for channel in range(channels):
                first, last = u64((left >> 6) * channels + channel), u64((right >> 6) * channels + channel)
                total = before[last] + (right & 63) * band[last] - before[first] - (left & 63) * band[first]
                out[row, column, channel] = int(total / ((right - left) * (bottom - top)) + 0.5)
    return out


@helper
def _span(start: float, stop: float, cell: int, cells: int, length: int) -> tuple[int, int]:
    """Return where a cell begins and ends, in 64ths of a pixel. It is never empty."""
    first = min(int((start + (stop - start) * cell / cells) * 64 * length), 64 * length - 1)
    return first, max(
        min(int((start + (stop - start) * (cell + 1) / cells) * 64 * length), 64 * length), first + 1
    )
