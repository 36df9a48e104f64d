"""Processor instructions that kernels can call. The Python bodies say what they do, and serve tests."""

import ctypes
from typing import Any

import numpy as np

from attnindex.jit.functions import Intrinsic


@Intrinsic
def popcount(bits: Any) -> Any:
    """Return the number of set bits of an integer, in the integer's own type."""
    unsigned = int(bits) % (1 << 8 * np.asarray(bits).itemsize)
    return type(bits)(unsigned.bit_count())


@Intrinsic
def word(address: int, index: int) -> np.uint64:
    """Return the 64-bit word at `address + 8 * index`. The address need not be aligned."""
    return np.uint64(ctypes.c_uint64.from_address(int(address) + 8 * int(index)).value)


@Intrinsic
def prefetch(address: int) -> None:
    """Start to load the one cache line that holds `address`. Any address is safe."""
