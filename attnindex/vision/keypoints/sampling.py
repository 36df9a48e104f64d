"""The two small pictures that keypoints need: a grey one to find them in, and the thumbnail."""

import math

import numpy as np

from attnindex.images.windows import Window
from attnindex.jit import Array2, Array3, helper, i32, kernel, u8, u16, u64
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
    # Positions are in 64ths of a pixel.
    lefts, line, out = np.empty(width, i32), np.empty(columns + 1, i32), np.empty((height, width), u8)
    for x in range(width):
        lefts[x] = max((2 * x + 1) * columns * 32 // width - 32, 0)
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
        for x in range(width):
            left, across = u64(lefts[x] >> 6), lefts[x] & 63
            out[y, x] = (line[left] * (64 - across) + line[left + u64(1)] * across + 2048) >> 12
    return out


@kernel
def _means(
    values: Array3[u8], x0: float, y0: float, x1: float, y1: float, columns: int, rows: int
) -> Array3[i32]:
    """Return the mean in each cell of a grid over a window. A pixel counts by its part in the cell."""
    height, width, channels = values.shape
    out, band, flat = (
        np.empty((rows, columns, channels), i32),
        np.empty(width * channels, i32),
        values.ravel(),
    )
    for row in range(rows):
        top, bottom = _span(y0, y1, row, rows, height)
        for i in range(len(band)):
            band[i] = 0
        for y in range(top // 64, (bottom + 63) // 64):
            weight, line = i32(min(bottom, 64 * y + 64) - max(top, 64 * y)), flat[y * len(band) :]
            for i in range(len(band)):
                band[i] += weight * line[i]
        for column in range(columns):
            left, right = _span(x0, x1, column, columns, width)
            for channel in range(channels):
                total = 0
                for x in range(left // 64, (right + 63) // 64):
                    total += (min(right, 64 * x + 64) - max(left, 64 * x)) * band[x * channels + channel]
                out[row, column, channel] = int(total / ((right - left) * (bottom - top)) + 0.5)
    return out


@helper
def _span(start: float, stop: float, cell: int, cells: int, length: int) -> tuple[int, int]:
    """Return where a cell begins and ends, in 64ths of a pixel. It is never empty."""
    first = min(int((start + (stop - start) * cell / cells) * 64 * length), 64 * length - 1)
    return first, max(
        min(int((start + (stop - start) * (cell + 1) / cells) * 64 * length), 64 * length), first + 1
    )
