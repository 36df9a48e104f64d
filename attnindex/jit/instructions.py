"""The compiled forms of the functions in `intrinsics.py`. Each returns a signature and emits LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from attnindex.jit.intrinsics import PANEL_COLUMNS, STRIP_ROWS

_LANES = 8  # A vector holds this many sums. LLVM splits it where registers are narrower.
_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_PAIR_PRODUCTS = "attn_pair_products"  # tools/wheels/machine_code.py has another form of it, for WebAssembly.


@intrinsic
def popcount(_typing: Any, bits: Any) -> Any:
    if not isinstance(bits, types.Integer):
        return None
    return bits(bits), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def load_word(_typing: Any, address: Any, index: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]), align=1)

    return types.uint64(types.int64, types.int64), emit


@intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, keep_in_all_caches, data = number(0), number(3), number(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), to_read, keep_in_all_caches, data])

    return types.void(types.int64), emit


@intrinsic
def multiply_strip(_typing: Any, strip: Any, panels: Any, sums: Any) -> Any:
    kinds = [(array.dtype, array.ndim, array.layout) for array in (strip, panels, sums)]
    if kinds != [(types.int16, 2, "C"), (types.int16, 4, "C"), (types.int32, 2, "C")]:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        count, pairs = cgutils.unpack_tuple(builder, right.shape)[:2]
        number, vector, shorts = count.type, ir.VectorType(_INT32, _LANES), ir.VectorType(_INT16, 2 * _LANES)
        vectors = PANEL_COLUMNS // _LANES

        def pointer_to(array: Any, unit: Any, row: Any, length: Any, column: Any, offset: int = 0) -> Any:
            """Return a pointer into an array that is treated as rows of `length` items of the type `unit`."""
            index = builder.add(builder.add(builder.mul(row, length), column), number(offset))
            return builder.gep(builder.bitcast(array.data, unit.as_pointer()), [index])

        totals = {
            (row, part): cgutils.alloca_once(builder, vector)
            for row in range(STRIP_ROWS)
            for part in range(vectors)
        }
        with cgutils.for_range(builder, count) as panel:
            for total in totals.values():
                builder.store(vector(None), total)
            with cgutils.for_range(builder, pairs) as pair:
                line = builder.add(builder.mul(panel.index, pairs), pair.index)
                for (row, part), total in totals.items():
                    weights = builder.load(
                        pointer_to(right, shorts, line, number(vectors), number(part)), align=1
                    )
                    both = builder.load(pointer_to(left, _INT32, number(row), pairs, pair.index), align=1)
                    values = builder.bitcast(_broadcast(builder, both), shorts)
                    products = builder.call(_pair_products(builder.module), [values, weights])
                    builder.store(builder.add(builder.load(total), products), total)
            width, first = (builder.mul(value, number(vectors)) for value in (count, panel.index))
            for (row, part), total in totals.items():
                builder.store(
                    builder.load(total), pointer_to(out, vector, number(row), width, first, part), align=1
                )

    return types.void(strip, panels, sums), emit


def _broadcast(builder: Any, value: Any) -> Any:
    """Broadcast an int32 to every lane of a vector."""
    zeros = ir.VectorType(_INT32, _LANES)(None)
    return builder.shuffle_vector(builder.insert_element(zeros, value, _INT32(0)), zeros, zeros)


def _pair_products(module: Any) -> Any:
    """Return a function that multiplies two int16 vectors and adds adjacent pairs, as x86's `pmaddwd`."""
    if _PAIR_PRODUCTS in module.globals:
        return module.globals[_PAIR_PRODUCTS]
    shorts, wide = (ir.VectorType(kind, 2 * _LANES) for kind in (_INT16, _INT32))
    function = ir.Function(
        module, ir.FunctionType(ir.VectorType(_INT32, _LANES), [shorts] * 2), _PAIR_PRODUCTS
    )
    function.linkage = "linkonce_odr"
    function.attributes.add("alwaysinline")
    builder, (first, second) = ir.IRBuilder(function.append_basic_block()), function.args
    products = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
    lanes = (ir.VectorType(_INT32, _LANES)(list(range(start, 2 * _LANES, 2))) for start in (0, 1))
    builder.ret(builder.add(*(builder.shuffle_vector(products, products, chosen) for chosen in lanes)))
    return function
