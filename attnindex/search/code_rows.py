"""Reading codes by their address in the memory map.

A scan is then one call of a kernel. Passing each block as an array would take a fifth longer.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from attnindex.descriptors.sketch import CODE_WORDS
from attnindex.store import Snapshot

ROW_BYTES = 8 * (1 + CODE_WORDS)
_LINE_BYTES = 64


@dataclass(frozen=True, eq=False)
class Codes:
    """Block `i` lies at the address `starts[i]`, and holds the images `offsets[i]:offsets[i + 1]`.

    The addresses hold only in a snapshot of the version that they were taken from.
    """

    blocks: list[np.ndarray]  # A block that had to be copied lives as long as this list.
    starts: np.ndarray
    offsets: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        blocks = list(snapshot.code_blocks())
        assert all(block.strides == (ROW_BYTES, 8) for block in blocks), "the codes are not this sketch's"
        starts = np.array([block.ctypes.data for block in blocks], np.int64)
        return cls(blocks, starts, np.cumsum([0, *map(len, blocks)], dtype=np.int64), snapshot.ids())

    def rows(self, images: np.ndarray) -> np.ndarray:
        """Return the addresses of the rows of these images, given by their position."""
        block = np.searchsorted(self.offsets, images, side="right") - 1
        return self.starts[block] + ROW_BYTES * (images - self.offsets[block])


def _word(_context: Any, row: Any, index: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]))

    return types.uint64(types.int64, types.int64), generate


def _prefetch(_context: Any, row: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for offset in range(0, ROW_BYTES, _LINE_BYTES):
            line = builder.inttoptr(builder.add(arguments[0], arguments[0].type(offset)), pointer)
            builder.call(function, [line, number(0), number(3), number(1)])  # Data, to read, and to keep.

    return types.void(types.int64), generate


def _popcount(_context: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


# For kernels: word(row, index), prefetch(row) and popcount(bits).
word: Any = intrinsic(_word)
prefetch: Any = intrinsic(_prefetch)
popcount: Any = intrinsic(_popcount)
