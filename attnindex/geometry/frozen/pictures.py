"""Resizing 8-bit pictures, in fixed-point arithmetic.

There are three bilinear samplers, because stored descriptions depend on three different roundings. A decoded
picture is halved until less than a factor of 2 is left, and then sampled in sixteenths of a pixel. Regions
are sampled as OpenCV does on x86-64. The grey picture for keypoints is sampled in 64ths of a pixel.
"""

import math

import numpy as np

from attnindex.jit import Array2, Array3, Out3, f32, helper, i32, i64, kernel, u8, u16, u32, u64

PHASES = 16  # The weights of `shrink` are sixteenths, so that a pixel times both its weights fits in 16 bits.
WEIGHT_SCALE = 2048  # The weights of `sample_box` have 11 fractional bits, as OpenCV's do.
MAX_ENLARGEMENT = 2.0  # `resize_to_grey` enlarges a small picture, so that its finest keypoints can be found.


def reduce(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of 2 x 2 until `pixels` are reduced by `factor`, a power of 2. Odd sizes round up.

    Each halving rounds, so reducing by 2 and then by 2 gives exactly what reducing by 4 gives.
    """
    for _ in range(factor.bit_length() - 1):
        halved = _block_means(np.atleast_3d(pixels))
        pixels = halved.reshape(*halved.shape[:2], *pixels.shape[2:])
    return pixels


def reduce_towards(pixels: np.ndarray, side: int) -> np.ndarray:
    """Halve `pixels` until their long side is less than twice `side`."""
    while max(pixels.shape[:2]) >= 2 * side:
        pixels = reduce(pixels, 2)
    return pixels


def shrink(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample pixels with any number of channels bilinearly. Shrinking by more than 2 skips pixels."""
    if pixels.shape[1::-1] == size:
        return pixels
    return _shrink(np.atleast_3d(pixels), *size).reshape(size[1], size[0], *pixels.shape[2:])


def resize_picture(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample RGB pixels as `sample_box` does."""
    return _resize_picture(pixels, *size)


def halve(pixels: np.ndarray) -> np.ndarray:
    """Resample RGB pixels to half their size, rounded up, as `sample_box` does."""
    return _resize_picture(pixels, (pixels.shape[1] + 1) // 2, (pixels.shape[0] + 1) // 2)


@kernel
def _block_means(pixels: Array3[u8]) -> Array3[u8]:
    rows, columns, channels = pixels.shape
    out = np.empty(((rows + 1) // 2, (columns + 1) // 2, channels), u8)
    source, target, stride = pixels.ravel(), out.ravel(), columns * channels
    sums, means = np.empty(stride + channels, u16), np.empty(stride, u8)
    for y in range(len(out)):
        upper, lower = source[2 * y * stride :], source[min(2 * y + 1, rows - 1) * stride :]
        for i in range(stride):
            sums[i] = u16(upper[i]) + u16(lower[i])
        for c in range(channels):
            sums[stride + c] = sums[stride - channels + c]
        beside, row = sums[channels:], target[y * out.shape[1] * channels :]
        for i in range(stride):  # Half of these means are discarded, but this loop vectorises.
            means[i] = u16(sums[i] + beside[i] + 2) >> 2
        for c in range(channels):
            for x in range(out.shape[1]):
                row[u64(x * channels + c)] = means[u64(2 * x * channels + c)]
    return out


@helper
def _phase(index: int, old: int, new: int) -> int:
    """Return a new pixel's centre, measured from the first old pixel's centre in 1 / `PHASES` pixels."""
    # Ties round to even, so that a mirrored picture gives the mirrored result.
    centre = int(np.rint(((2 * index + 1) * old - new) * PHASES / (2 * new)))
    return min(max(centre, 0), (old - 1) * PHASES)


@kernel
def _shrink(pixels: Array3[u8], width: int, height: int) -> Array3[u8]:
    rows, columns, channels = pixels.shape
    out, stride, length = np.empty((height, width, channels), u8), columns * channels, width * channels
    source, target, line = pixels.ravel(), out.ravel(), np.zeros(stride + channels, u16)
    lefts, weights, beside = np.empty(length, u32), np.empty(length, u16), line[channels:]
    for i in range(length):
        at = _phase(i // channels, columns, width)
        lefts[i], weights[i] = at // PHASES * channels + i % channels, at % PHASES
    for y in range(height):
        above, down = divmod(_phase(y, rows, height), PHASES)
        upper, lower = source[above * stride :], source[min(above + 1, rows - 1) * stride :]
        for i in range(stride):
            line[i] = upper[i] * (PHASES - down) + lower[i] * down
        row = target[y * length :]
        for i in range(length):
            total = line[lefts[i]] * (PHASES - weights[i]) + beside[lefts[i]] * weights[i]
            row[i] = u16(total + PHASES**2 // 2) // u16(PHASES**2)
    return out


@kernel
def _resize_picture(pixels: Array3[u8], width: int, height: int) -> Array3[u8]:
    out = np.empty((height, width, 3), u8)
    sample_box(pixels, 0, 0, pixels.shape[1], pixels.shape[0], out)
    return out


@helper
def bilinear_taps(index: int, scale: float, length: int) -> tuple[int, int, f32]:
    """Return the two of `length` old cells around a new cell's centre, and the weight of the second."""
    at = f32((index + 0.5) * scale - 0.5)
    first = math.floor(at)
    return max(first, 0), min(first + 1, length - 1), at - f32(first)


@helper
def sample_box(pixels: Array3[u8], x0: int, y0: int, x1: int, y1: int, out: Out3[u8]) -> None:
    """Fill `out` with a box of RGB pixels, resampled bilinearly."""
    height, width, _ = out.shape
    source, target, stride = pixels.ravel(), out.ravel(), 3 * pixels.shape[1]
    # Exact halving gives the same result as the general case below, but it vectorises.
    if x1 - x0 == 2 * width and y1 - y0 == 2 * height:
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
        left, right, fraction = bilinear_taps(x, (x1 - x0) / width, x1 - x0)
        taps[x, 0], taps[x, 1], taps[x, 2] = 3 * left, 3 * right, np.rint(fraction * f32(WEIGHT_SCALE))
    # This holds two adjacent rows that are already resampled horizontally. Row `y` is kept at `y % 2`.
    wide, latest = np.empty((2, 3 * width), u32), -1
    for y in range(height):
        above, below, fraction = bilinear_taps(y, (y1 - y0) / height, y1 - y0)
        for needed in range(max(above, latest + 1), below + 1):
            old, new, latest = source[(y0 + needed) * stride + 3 * x0 :], wide[needed % 2], needed
            for x in range(width):
                left, right, weight = taps[x, 0], taps[x, 1], taps[x, 2]
                for c in range(3):
                    new[3 * x + c] = (
                        old[left + u64(c)] * (WEIGHT_SCALE - weight) + old[right + u64(c)] * weight
                    ) >> 4
        first, second, row = wide[above % 2], wide[below % 2], target[3 * width * y :]
        down = u32(np.rint(fraction * f32(WEIGHT_SCALE)))
        up = u32(WEIGHT_SCALE - down)
        for i in range(3 * width):
            row[i] = ((u32(up * first[i]) >> 16) + (u32(down * second[i]) >> 16) + 2) >> 2


def resize_to_grey(pixels: np.ndarray, side: int) -> np.ndarray:
    """Return the luma of RGB pixels at a long side of `side`, but enlarged by at most `MAX_ENLARGEMENT`.

    Sampling is bilinear, so the pixels should be less than twice that size.
    """
    zoom = min(side / max(pixels.shape[:2]), MAX_ENLARGEMENT)
    return _resize_luma(pixels, max(round(pixels.shape[1] * zoom), 2), max(round(pixels.shape[0] * zoom), 2))


@kernel
def _resize_luma(pixels: Array3[u8], width: int, height: int) -> Array2[u8]:
    rows, columns, _ = pixels.shape
    luma, flat = np.empty(rows * columns, u8), pixels.ravel()
    for i in range(len(luma)):
        luma[i] = u16(
            u16(77) * flat[3 * i] + u16(150) * flat[3 * i + 1] + u16(29) * flat[3 * i + 2] + u16(128)
        ) >> u16(8)
    # Positions are in 64ths of a pixel. Two adjacent pixels are packed in one word, and their weights in
    # another in the opposite order, so the upper half of the words' product is the weighted sum.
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
def cell_means(
    values: Array3[u8], x0: float, y0: float, x1: float, y1: float, columns: int, rows: int
) -> Array3[i32]:
    """Return the mean of each cell of a grid over a window. Pixels are weighted by their area in it."""
    height, width, channels = values.shape
    out, flat, edges = np.empty((rows, columns, channels), i32), values.ravel(), np.empty((columns, 2), i64)
    # `band` has the column sums of one row of cells, and `prefix_sums` has their running totals.
    band, prefix_sums = np.zeros((width + 1) * channels, i32), np.zeros((width + 1) * channels, i64)
    length = width * channels
    for column in range(columns):
        edges[column, 0], edges[column, 1] = _cell_span(x0, x1, column, columns, width)
    for row in range(rows):
        top, bottom = _cell_span(y0, y1, row, rows, height)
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
                prefix_sums[at], running = running, running + 64 * band[at]
        for column in range(columns):
            left, right = edges[column, 0], edges[column, 1]
            for channel in range(channels):
                first, last = u64((left >> 6) * channels + channel), u64((right >> 6) * channels + channel)
                total = (
                    prefix_sums[last]
                    + (right & 63) * band[last]
                    - prefix_sums[first]
                    - (left & 63) * band[first]
                )
                out[row, column, channel] = int(total / ((right - left) * (bottom - top)) + 0.5)
    return out


@helper
def _cell_span(start: float, stop: float, cell: int, cells: int, length: int) -> tuple[int, int]:
    """Return where a cell begins and ends, in 64ths of a pixel. It is never empty."""
    first = min(int((start + (stop - start) * cell / cells) * 64 * length), 64 * length - 1)
    return first, max(
        min(int((start + (stop - start) * (cell + 1) / cells) * 64 * length), 64 * length), first + 1
    )
