"""Reading codes by their address in the memory map.

A scan is then one call of a kernel. Passing each block as an array would take a fifth longer.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from attnindex.descriptors.sketch import CODE_WORDS

ROW_BYTES = 8 * (1 + CODE_WORDS)
_LINE_BYTES = 64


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
