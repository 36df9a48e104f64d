"""Processor instructions that kernels can call. The Python bodies are their reference, for tests."""

import ctypes
from typing import Any

import numpy as np

from attnindex.jit.functions import Intrinsic

# `multiply_strip` is a GEMM micro-kernel with a tile of this size. The tile's sums fill 8 of AVX2's 16
# registers, or 16 of NEON's 32.
STRIP_ROWS = 4
PANEL_COLUMNS = 16


@Intrinsic
def popcount(bits: Any) -> Any:
    """Return the number of set bits of an integer, in the integer's own type."""
    unsigned = int(bits) % (1 << 8 * np.asarray(bits).itemsize)
    return type(bits)(unsigned.bit_count())


@Intrinsic
def load_word(address: int, index: int) -> np.uint64:
    """Return the 64-bit word at `address + 8 * index`. The address need not be aligned."""
    return np.uint64(ctypes.c_uint64.from_address(int(address) + 8 * int(index)).value)


@Intrinsic
def prefetch(address: int) -> None:
    """Start to load the one cache line that holds `address`. Any address is safe."""


@Intrinsic
def multiply_strip(strip: np.ndarray, panels: np.ndarray, sums: np.ndarray) -> None:
    """Write the matrix product of an int16 `strip`, (`STRIP_ROWS`, k), and a (k, n) matrix to int32 `sums`.

    The matrix is given as int16 `panels` of shape (n / `PANEL_COLUMNS`, k / 2, `PANEL_COLUMNS`, 2): two
    rows are interleaved, because processors multiply pairs and add them in one instruction.
    """
    sums[:] = strip.astype(np.int32) @ panels.transpose(1, 3, 0, 2).reshape(strip.shape[1], -1)


def as_panels(weights: np.ndarray) -> np.ndarray:
    """Pack weights of shape (..., outputs) for `multiply_strip`. The outputs must fill whole panels."""
    matrix = weights.reshape(-1, weights.shape[-1])
    matrix = np.pad(matrix, ((0, len(matrix) % 2), (0, 0)))
    pairs = matrix.reshape(len(matrix) // 2, 2, -1, PANEL_COLUMNS)
    return np.ascontiguousarray(pairs.transpose(2, 0, 3, 1), np.int16)
