"""Compiling loops to machine code: ahead of time when a wheel is built, or else by numba on first use.

A kernel's annotations are its signature::

    @kernel
    def scale(image: Array2[f32], gain: float, out: Out2[f32]) -> None: ...

Importing this package does not import numba. docs/kernels.md has the rules for writing a kernel.
"""

from attnindex.jit.functions import on_compile
from attnindex.jit.intrinsics import STRIP_ROWS, as_panels, load_word, multiply_strip, popcount, prefetch
from attnindex.jit.kernels import helper, kernel, warmup
from attnindex.jit.signatures import (
    Array1,
    Array2,
    Array3,
    Array4,
    Out1,
    Out2,
    Out3,
    Out4,
    bool_,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)
