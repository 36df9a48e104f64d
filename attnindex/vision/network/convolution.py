"""Convolutions of int16 maps of shape (height, width, channels), with "same" zero padding.

The sums are integers, and each is then requantised by one float32 multiplication and addition. So every
processor gives the same bits, in whatever order it adds.
"""

import numpy as np

from attnindex.jit import (
    STRIP_ROWS,
    Array1,
    Array2,
    Array3,
    Array4,
    Out1,
    f32,
    helper,
    i16,
    i32,
    kernel,
    multiply_strip,
    u8,
    u64,
)

MAX_INT16 = 32767  # Values saturate at this and at its negative.


@kernel
def convolve(
    values: Array3[i16], panels: Array4[i16], scaling: Array2[f32], size: int, stride: int, relu: bool
) -> Array3[i16]:
    """Convolve by im2col and a matrix product, for one strip of output pixels at a time.

    `panels` holds the weights, and `scaling` holds the gain and the bias of each output channel.
    """
    height, width, depth = values.shape
    rows, columns, outputs = -(-height // stride), -(-width // stride), scaling.shape[1]
    out = np.empty((rows, columns, outputs), i16)
    strip, sums = np.zeros((STRIP_ROWS, 2 * panels.shape[1]), i16), np.empty((STRIP_ROWS, outputs), i32)
    source = (_padded(values, size // 2) if size > 1 else values).ravel()
    target, windows, totals = out.ravel(), strip.ravel(), sums.ravel()
    line, run, y, x = (width + size - 1) * depth, size * depth, 0, 0
    for first in range(0, rows * columns, STRIP_ROWS):
        count = min(STRIP_ROWS, rows * columns - first)
        for pixel in range(count):  # A row of the strip is the receptive field of one output pixel.
            for kernel_row in range(size):
                start = (y * stride + kernel_row) * line + x * stride * depth
                _copy(source, start, windows, pixel * strip.shape[1] + kernel_row * run, run)
            y, x = (y, x + 1) if x + 1 < columns else (y + 1, 0)
        multiply_strip(strip, panels, sums)
        for pixel in range(count):
            _requantise(totals, pixel * outputs, scaling, relu, target, (first + pixel) * outputs)
    return out


@kernel
def convolve_depthwise(
    values: Array3[i16], weights: Array3[i16], scaling: Array2[f32], stride: int, relu: bool
) -> Array3[i16]:
    """Convolve each channel with its own filter. `weights` is (size, size, channels), of size 3 or 5."""
    (height, width, depth), size = values.shape, len(weights)
    rows, columns = -(-height // stride), -(-width // stride)
    out, sums = np.empty((rows, columns, depth), i16), np.empty(depth, i32)
    source, taps, target = _padded(values, size // 2).ravel(), weights.ravel(), out.ravel()
    line, step = (width + size - 1) * depth, u64(depth)
    for y in range(rows):
        for x in range(columns):
            for channel in range(depth):
                sums[channel] = 0
            for kernel_row in range(size):
                start = u64((y * stride + kernel_row) * line + x * stride * depth)
                tap = u64(kernel_row * size * depth)
                if size == 3:  # A constant length is unrolled, so the loop over channels vectorises.
                    for c in range(step):
                        sums[c] += _row_sum(source, start + c, taps, tap + c, step, 3)
                else:
                    for c in range(step):
                        sums[c] += _row_sum(source, start + c, taps, tap + c, step, 5)
            _requantise(sums, 0, scaling, relu, target, (y * columns + x) * depth)
    return out


@kernel
def apply_lookup_table(pixels: Array3[u8], table: Array2[i16]) -> Array3[i16]:
    """Map each channel of RGB `pixels` through its own column of the (256, 3) lookup `table`."""
    out = np.empty(pixels.shape, i16)
    source, target = pixels.ravel(), out.ravel()
    for pixel in range(len(source) // 3):
        for channel in range(3):
            at = u64(3 * pixel + channel)
            target[at] = table[source[at], channel]
    return out


@kernel
def add_saturating(first: Array3[i16], second: Array3[i16]) -> Array3[i16]:
    """Return the saturating sum of two maps of one shape."""
    out = np.empty(first.shape, i16)
    a, b, target = first.ravel(), second.ravel(), out.ravel()
    for i in range(len(target)):
        target[i] = min(max(int(a[i]) + int(b[i]), -MAX_INT16), MAX_INT16)
    return out


@kernel
def add_upsampled(fine: Array3[i16], coarse: Array3[i16]) -> Array3[i16]:
    """Return the saturating sum of a map and one of half its size, whose cells are repeated."""
    out = np.empty(fine.shape, i16)
    for y in range(fine.shape[0]):
        for x in range(fine.shape[1]):
            a, b, target = fine[y, x], coarse[y // 2, x // 2], out[y, x]
            for i in range(len(target)):
                target[i] = min(max(i32(a[i]) + i32(b[i]), -MAX_INT16), MAX_INT16)
    return out


@helper
def _row_sum(source: Array1[i16], start: u64, taps: Array1[i16], tap: u64, step: u64, length: int) -> i32:
    total = i32(0)
    for i in range(length):
        total = i32(total + i32(source[start + u64(i) * step]) * i32(taps[tap + u64(i) * step]))
    return total


@helper
def _padded(values: Array3[i16], margin: int) -> Array3[i16]:
    height, width, depth = values.shape
    out = np.zeros((height + 2 * margin, width + 2 * margin, depth), i16)
    source, target, line = values.ravel(), out.ravel(), out.shape[1] * depth
    for y in range(height):
        _copy(source, y * width * depth, target, (y + margin) * line + margin * depth, width * depth)
    return out


@helper
def _copy(source: Array1[i16], start: int, target: Out1[i16], at: int, count: int) -> None:
    for i in range(count):  # Unsigned indices need no test for negative ones, so the loop vectorises.
        target[u64(at + i)] = source[u64(start + i)]


@helper
def _requantise(
    sums: Array1[i32], start: int, scaling: Array2[f32], relu: bool, out: Out1[i16], at: int
) -> None:
    """Scale one pixel's sums, clip them to the range of ReLU or of int16, and write them at `out[at:]`."""
    lowest, highest = f32(0 if relu else -MAX_INT16), f32(MAX_INT16)
    for i in range(scaling.shape[1]):
        value = f32(sums[u64(start + i)]) * scaling[0, i] + scaling[1, i]
        value = value if value > lowest else lowest
        out[u64(at + i)] = i32(np.rint(value if value < highest else highest))
