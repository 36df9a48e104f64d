"""Write kernels as one module of LLVM IR, with the C signatures that `attnindex.jit.prebuilt` calls.

python -m tools.wheels.export FOLDER PART PARTS [MODULE]

It runs in a process of its own with `ENVIRONMENT` set, so that numba only simplifies each function, and
leaves the IR fit for any processor. It relies on numba's internals, so the `wheels` extra pins numba.
"""

import ast
import gc
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from llvmlite import ir

ENVIRONMENT = {
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_LOOP_VECTORIZE": "0",
    "NUMBA_SLP_VECTORIZE": "0",
    "NUMBA_DISABLE_INTEL_SVML": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}

# numba's reference counting is already compiled for this machine, so that of runtime.c replaces it.
_REFCOUNT_FUNCTIONS = re.compile(r"^define [^\n]*@(NRT_incref|NRT_decref)\(.*?^}", re.MULTILINE | re.DOTALL)

_WORD = ir.IntType(64)
_DOUBLE = ir.DoubleType()
_STATUS = ir.IntType(32)  # A kernel returns 0, or 1 if it raised an exception.
_POINTER = ir.IntType(8).as_pointer()


@dataclass(frozen=True)
class Exported:
    """The IR, and for each kernel's name its symbol and a description of what it returns."""

    code: str
    kernels: dict[str, tuple[str, Any]]

    @property
    def symbols(self) -> list[str]:
        return [symbol for symbol, _ in self.kernels.values()]


def export(tree: Path, module: str | None = None, *, part: int = 0, parts: int = 1) -> Exported:
    """Export a part of the kernels of the attnindex that lies in `tree`, or of one `module` there."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    # pip passes its isolated build environment in PYTHONPATH.
    search_path = [str(tree), str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    environment |= ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    with tempfile.TemporaryDirectory() as folder:
        arguments = [folder, str(part), str(parts), *filter(None, [module])]
        subprocess.run([sys.executable, "-P", "-m", __name__, *arguments], env=environment, check=True)
        return Exported(
            Path(folder, "kernels.ll").read_text(), ast.literal_eval(Path(folder, "kernels.txt").read_text())
        )


def _add_entry(module: ir.Module, symbol: str, compiled: Any) -> None:
    """Add the C function that unpacks its arguments, calls the kernel and packs what it returns."""
    from numba import types

    context, signature = compiled.target_context, compiled.signature
    passed = [
        _POINTER if isinstance(each, types.Array) else _DOUBLE if isinstance(each, types.Float) else _WORD
        for each in signature.args
    ]
    entry = ir.Function(module, ir.FunctionType(_STATUS, [_WORD.as_pointer(), _WORD, *passed]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    results, header, *values = entry.args

    def put(words: list[Any]) -> None:
        for index, word in enumerate(words):
            builder.store(word, builder.gep(results, [_WORD(index)]))

    arguments = [
        _array(context, builder, builder.gep(value, [header]), kind)
        if isinstance(kind, types.Array)
        else context.cast(builder, value, _widened(kind), kind)
        for value, kind in zip(values, signature.args, strict=True)
    ]
    kernel = context.declare_function(module, compiled.fndesc)
    status, returned = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, arguments
    )
    with builder.if_then(status.is_error, likely=False):
        with builder.if_then(status.is_user_exc):
            exception = builder.load(status.excinfoptr)
            pickled, size = (builder.extract_value(exception, field) for field in (0, 1))
            put([builder.ptrtoint(pickled, _WORD), builder.zext(size, _WORD)])
        builder.ret(_STATUS(1))
    put(list(_words(context, builder, returned, signature.return_type)))
    builder.ret(_STATUS(0))


def _widened(scalar: Any) -> Any:
    """Return the 64-bit type in which a scalar crosses to or from Python."""
    from numba import types

    if isinstance(scalar, types.Float):
        return types.float64
    return types.uint64 if scalar == types.uint64 else types.int64


def _array(context: Any, builder: ir.IRBuilder, fields: Any, kind: Any) -> Any:
    """Make numba's form of a C-contiguous array from the fields of a NumPy array. It owns nothing."""
    from numba.core.cgutils import get_or_insert_function

    def read(function: str, returned: ir.Type, *more: Any) -> Any:
        """Call a function of runtime.c, which knows the platform's sizes of the fields."""
        signature = ir.FunctionType(returned, [_POINTER, *(each.type for each in more)])
        return builder.call(get_or_insert_function(builder.module, signature, function), [fields, *more])

    data = read("attn_array_data", _POINTER)
    shape = [read("attn_array_length", _WORD, _WORD(axis)) for axis in range(kind.ndim)]
    itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(data, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


def _words(context: Any, builder: ir.IRBuilder, value: Any, kind: Any) -> Iterator[Any]:
    """Yield a returned value as 64-bit words."""
    from numba import types
    from numba.core.cgutils import unpack_tuple

    if isinstance(kind, types.BaseTuple):
        for item, item_kind in zip(unpack_tuple(builder, value), kind, strict=True):
            yield from _words(context, builder, item, item_kind)
    elif isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        yield from (builder.ptrtoint(pointer, _WORD) for pointer in (array.meminfo, array.data))
        yield from unpack_tuple(builder, array.shape) + unpack_tuple(builder, array.strides)
    elif kind != types.none:
        yield builder.bitcast(context.cast(builder, value, kind, _widened(kind)), _WORD)


def _describe(name: str, returned: Any) -> Any:
    """Describe a return type: None, a NumPy type string and a number of dimensions, or a list of those."""
    from numba import types
    from numba.np.numpy_support import as_dtype

    def part(kind: Any) -> tuple[str, int]:
        if isinstance(kind, types.Array) and kind.ndim:
            return as_dtype(kind.dtype).str, kind.ndim
        if isinstance(kind, types.Integer | types.Float | types.Boolean):
            return as_dtype(types.unliteral(kind)).str, 0
        raise TypeError(f"{name} returns {returned}; a kernel returns scalars and arrays, or a tuple of them")

    if returned == types.none:
        return None
    return list(map(part, returned)) if isinstance(returned, types.BaseTuple) else part(returned)


def _holds_addresses(library: Any) -> bool:
    """Return whether the code embeds addresses of this process, other than the unused ones of callees."""
    from attnindex.jit.functions import Helper

    addresses = {int(name.split(".")[3], 16) for name in library._dynamic_globals}
    return bool(
        addresses and addresses - {id(each) for each in gc.get_objects() if issubclass(type(each), Helper)}
    )


def main(folder: str, part: str, parts: str, module_name: str | None = None) -> None:
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    from attnindex.jit import compiler
    from attnindex.jit.kernels import Kernel, all_kernels

    if module_name:
        kernels = [each for each in vars(import_module(module_name)).values() if isinstance(each, Kernel)]
    else:
        kernels = all_kernels()
    library = compiler.Unoptimised(cpu_target.target_context.codegen(), "kernels")
    module, manifest = library.create_ir_module("entries"), {}
    # Kernels that share helpers have similar names, so each part is a run of the sorted list.
    start, stop = (len(kernels) * edge // int(parts) for edge in (int(part), int(part) + 1))
    for kernel in kernels[start:stop]:
        dispatcher, signature = compiler.callee(kernel), compiler.signature(kernel.parameters)
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        if _holds_addresses(compiled.library):
            sys.exit(f"{kernel.name} holds an address in this process, such as of a constant over 1 MB")
        symbol = kernel.name.replace(".", "_")
        manifest[kernel.name] = symbol, _describe(kernel.name, compiled.signature.return_type)
        with compiled.target_context.push_code_library(library):
            _add_entry(module, symbol, compiled)
        library.add_linking_library(compiled.library)
    with global_compiler_lock:
        library.add_ir_module(module)
        library.finalize()
    Path(folder, "kernels.ll").write_text(
        _REFCOUNT_FUNCTIONS.sub(r"declare void @\1(ptr)", library.get_llvm_str())
    )
    Path(folder, "kernels.txt").write_text(repr(manifest))


if __name__ == "__main__":
    main(*sys.argv[1:])
