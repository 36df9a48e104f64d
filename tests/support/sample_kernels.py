"""Small kernels that between them use all that a kernel may, to test numba and a prebuilt library."""

import numpy as np

from attnindex.jit import (
    Array1,
    Array2,
    Out1,
    bool_,
    f32,
    helper,
    i32,
    kernel,
    load_word,
    popcount,
    prefetch,
    u8,
    u64,
)

STEPS = np.array([3, 5, 7])


@helper
def _stepped(value, index):
    return value + STEPS[index % 3], index


@kernel
def scalars(out: Out1[f32], whole: int, real: float, flag: bool, single: f32, bits: u64, byte: u8):
    out[0] = _stepped(real, whole)[0] + single
    return -whole, real / 2, not flag, single * f32(2), bits, byte


@kernel
def views(image: Array2[u8], rows: int):
    made = np.zeros((rows, image.size), i32)
    flat = image.reshape(image.size)
    for row in range(rows):
        for column in range(len(flat)):
            made[row, column] = flat[column] * row
    return made[1:], made[:, ::2], np.ones(rows, bool_), STEPS[1:]


@kernel
def bits_at(addresses: Array1[np.int64], index: int) -> int:
    total = 0
    for address in addresses:
        prefetch(address)
        total += int(popcount(load_word(address, index)))
    return total


@kernel
def dot(a: Array1[f32], b: Array1[f32]) -> f32:
    total = f32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(reorder=True)
def maths(values: Array1[f32], out: Out1[f32]) -> None:
    for i, x in enumerate(values):
        out[i] = np.exp(x) + np.log(x) + np.sin(x) * np.cos(x) + np.arctan2(x, 2.0) + x**x + np.floor(x)
